#pragma once

#include <cstdint>
#include <string_view>

#include "pgbraid/sql/analysis.h"

namespace pgbraid::sql {

// What a text does with the time that is fixed for its transaction, such as now(). A later value
// includes the earlier ones.
enum class ClockUse : std::uint8_t {
  kNone,
  kStored,    // It only writes that time, perhaps shifted or truncated, into a column.
  kObserved,  // It may compare it, return it or compute something else from it.
};

// The parts of a text that decide whether it could tell that it shares a transaction.
struct TransactionUse {
  ClockUse clock = ClockUse::kNone;
  bool locks = false;              // It has a locking clause, or is LOCK.
  bool uses_cursor = false;        // It opens a cursor or reads from one.
  bool handles_conflicts = false;  // It has ON CONFLICT or an EXCEPTION clause, or is MERGE.
  bool catches_timeouts = false;   // It could catch a lock timeout or a read-only error.
  bool returns_update = false;     // It has RETURNING, and updates rows.
  // It orders two values that are not constants, or compares a row with its OLD or EXCLUDED
  // version. Either may be a time that has been stored.
  bool compares_columns = false;
  bool is_merge = false;

  void add(const TransactionUse& other);
};

[[nodiscard]] TransactionUse transaction_use(std::string_view text, Dialect dialect);

// Whether the built-in function of this name, called with `arguments`, reads that time.
[[nodiscard]] bool reads_clock(std::string_view function, std::size_t arguments);

// Whether the built-in function of this name only converts or truncates a time.
[[nodiscard]] bool converts_time(std::string_view function);

// Whether SQL, or values bound to it, has a word such as 'now' or 'today'. Read as a date or time,
// that depends on the start of the transaction.
[[nodiscard]] bool may_name_the_present(std::string_view text);
// The same for one string, which must also be short enough to be a time.
[[nodiscard]] bool names_relative_time(std::string_view value);

}  // namespace pgbraid::sql
