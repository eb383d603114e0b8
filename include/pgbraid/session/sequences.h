#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "pgbraid/base/hash.h"
#include "pgbraid/sql/analysis.h"

// lastval() and currval() cannot be set, so they cannot be replayed. They are read back after a
// transaction that may have changed them, and written into the text of a statement that asks.
namespace pgbraid::session {

// What currval() gives for each sequence's OID, and lastval() under kLastvalKey.
using SequenceValues = std::map<std::uint32_t, std::int64_t>;
inline constexpr std::uint32_t kLastvalKey = 0;
// Present in an answer if the database has a sequence with CACHE over 1.
inline constexpr std::uint32_t kCachesKey = 1;

// A client's values, as they were read back.
struct SavedSequences {
  SequenceValues values;
  Digest database;                  // The Backend::database whose OIDs these are.
  std::uint32_t last_sequence = 0;  // The one that lastval() is of, if that is known.
};

// What a backend has reported.
struct SequenceReport {
  SequenceValues values;
  // Keys whose value may be set, but could not be read: the sequence is locked, or forbidden.
  std::vector<std::uint32_t> unread;
};

// A statement that reports the values in a notice and raises no error for those that are unset.
// It looks at `sequences`, and at the first `scan` sequences of the database.
[[nodiscard]] std::string read_sequences_sql(std::span<const std::uint32_t> sequences, int scan,
                                             bool ask_caches);

// Nothing if the notice is not that statement's.
[[nodiscard]] std::optional<SequenceReport> parse_sequence_notice(std::string_view message);

// What the open transaction may have done to sequences by the time that a call is evaluated.
enum class Draws : std::uint8_t {
  kNone,
  kPossible,
  kLikely,  // An earlier statement has drawn, so lastval() is left to the server.
};

// `text` with each of `reads` answered from `saved` where it has the value, for a backend of that
// database. Unless `draws` is kNone, a call uses its saved value only for as long as the
// transaction has not touched the sequence; the text must then allow subqueries.
[[nodiscard]] std::string with_saved_values(std::string_view text,
                                            std::span<const sql::SequenceRead> reads,
                                            const SavedSequences& saved, Digest database,
                                            Draws draws);

}  // namespace pgbraid::session
