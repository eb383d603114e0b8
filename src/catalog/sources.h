#pragma once

#include <cstddef>
#include <string>

#include "pgbraid/catalog/contents.h"

namespace pgbraid::catalog {

// A part of one source, by the OID that its rows are indexed on. Both ends are included.
struct KeyRange {
  Oid first = 0;
  Oid last = 0;
};

// The columns of a row that read_query() returns. All are text, and may be NULL.
enum class Column : std::uint8_t {
  kOid,
  kOwner,
  kTarget,
  kXmin,
  kName,
  kTags,
  kTree,        // A pg_node_tree.
  kBody,        // A function's text.
  kWords,       // Separated by blanks.
  kReferences,  // Each is a Reference::Kind and an OID, as in "f16400 t16390".
};
inline constexpr std::size_t kColumnCount = static_cast<std::size_t>(Column::kReferences) + 1;

[[nodiscard]] KeyRange whole_range(Source source);
// How many rows can be read in a few milliseconds.
[[nodiscard]] std::size_t rows_per_chunk(Source source);

// Any role may run these queries on PostgreSQL 13 and later, after scan_preamble() in the same
// transaction. They lock none of the users' tables.
[[nodiscard]] std::string scan_preamble();

// Looks at the first rows_per_chunk() rows in the range. Returns one row: their fingerprint, which
// changes with any of them, their number, and their last key.
[[nodiscard]] std::string measure_query(Source source, KeyRange range, const ShardScope& shard);

// Returns a row for each object in the range. One more has no OID, and as its name the fingerprint.
[[nodiscard]] std::string read_query(Source source, KeyRange range, const ShardScope& shard);

// Returns one row: the server's snapshot, the next transaction id, whether it is a standby, the
// four OIDs of a Horizon, and whether oid_counter_query() may be run.
[[nodiscard]] std::string horizon_query();

// Returns the next OID that the server was to give out, as of its last checkpoint.
[[nodiscard]] std::string oid_counter_query();

// An SQL condition that the schema with this OID is no session's temporary one.
[[nodiscard]] std::string is_permanent_schema(std::string_view column);

}  // namespace pgbraid::catalog
