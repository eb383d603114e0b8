#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/hash.h"
#include "pgbraid/catalog/stored_expression.h"
#include "pgbraid/sql/routine.h"

namespace pgbraid::catalog {

// The kinds of object that are read from a catalog. src/catalog/sources.cpp has the query for each,
// which says what an Object's fields mean there.
enum class Source : std::uint8_t {
  kSchemas,
  kRelations,
  kSequences,
  kTypes,
  kBuiltinFunctions,
  kFunctions,
  kRules,
  kPolicies,
  kDefaults,
  kConstraints,
  kTriggers,
  kIndexes,
  kStatistics,
  kInheritance,
  kTypedColumns,
  kOperators,
  kCasts,
  kEventTriggers,
  kOtherCallers,
  // The rest are read only on a shard.
  kWrapperTypes,
  kTenantColumns,
};
inline constexpr std::size_t kSourceCount = static_cast<std::size_t>(Source::kTenantColumns) + 1;

// What is read of a database because it is a shard.
struct ShardScope {
  std::vector<std::string> tenant_columns;  // Of the sharded databases that it belongs to.

  bool operator==(const ShardScope&) const = default;
};

// The part of an object that mentions no OID of a user's. Its copies in many schemas share one.
struct Definition {
  [[nodiscard]] bool is(std::string_view tag) const { return sql::is_among(tag, tags); }

  std::string name;
  std::string tags;  // Words that describe it, separated by blanks.
  StoredExpression expression;
  std::shared_ptr<const sql::Routine> routine;  // Null unless it is a function with a text.
  // The settings in a function's SET clauses, or the transition tables of a trigger.
  std::vector<std::string> words;
  Digest digest;  // Of all the above.
};

// One row of the catalog, reduced to what matters here.
struct Object {
  Oid oid = 0;
  Oid owner = 0;   // What it belongs to, such as its table or schema.
  Oid target = 0;  // What it points at, such as a trigger's function.
  Oid xmin = 0;    // Only where the other fields might not show a change.
  std::shared_ptr<const Definition> definition;
  std::vector<Reference> references;

  // Changes with any field.
  [[nodiscard]] std::uint64_t identity() const;
};

// What is needed to notice objects that were created after a scan began.
struct Horizon {
  // The highest OIDs of permanent objects at that moment.
  Oid function = 0;
  Oid type = 0;
  Oid cast = 0;
  Oid constraint = 0;
  // The transactions that may hold lower OIDs, and had not yet ended.
  std::vector<std::uint64_t> pending;
  // Whether new objects may get lower OIDs than those, because the counter has wrapped around.
  bool wrapped = false;

  bool operator==(const Horizon&) const = default;
};

// A copy of one database's catalog. Temporary objects are left out, though what hangs on them, such
// as a default, may be here without its owner.
struct Contents {
  using Chunk = std::shared_ptr<const std::vector<Object>>;

  template <typename Visit>
  void for_each(Source source, Visit visit) const {
    for (const Chunk& chunk : chunks[static_cast<std::size_t>(source)]) {
      for (const Object& object : *chunk) visit(object);
    }
  }

  std::array<std::vector<Chunk>, kSourceCount> chunks;
  Horizon horizon;
  std::optional<ShardScope> shard;
};

}  // namespace pgbraid::catalog
