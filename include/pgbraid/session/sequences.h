#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "pgbraid/sql/analysis.h"

// lastval() and currval() cannot be set, so they cannot be replayed. They are read back after a
// transaction that may have changed them, and written into the text of a statement that asks.
namespace pgbraid::session {

// What currval() gives for each sequence's OID, and lastval() under kLastvalKey.
using SequenceValues = std::map<std::uint32_t, std::int64_t>;
inline constexpr std::uint32_t kLastvalKey = 0;
// Present in an answer if the database has a sequence with CACHE over 1.
inline constexpr std::uint32_t kCachesKey = 1;

// A statement that reports the values in a notice and raises no error for those that are unset.
// It looks at `sequences`, and at the first `scan` sequences of the database.
[[nodiscard]] std::string read_sequences_sql(std::span<const std::uint32_t> sequences, int scan,
                                             bool ask_caches);
// Nothing if the notice is not that statement's.
[[nodiscard]] std::optional<SequenceValues> parse_sequence_notice(std::string_view message);

// `text` with each of `reads` answered from `saved` where it has the value.
[[nodiscard]] std::string with_saved_values(std::string_view text,
                                            std::span<const sql::SequenceRead> reads,
                                            const SequenceValues& saved);

}  // namespace pgbraid::session
