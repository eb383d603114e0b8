#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pgbraid/sql/references.h"
#include "pgbraid/sql/transaction_use.h"

namespace pgbraid::catalog {

using Traits = std::uint32_t;
namespace trait {
inline constexpr Traits kOpaque = 1U << 0;
inline constexpr Traits kOwnTransaction = 1U << 1;  // Would answer differently in a batch.
inline constexpr Traits kPrimaryOnly = 1U << 2;
inline constexpr Traits kReadsSetting = 1U << 3;
inline constexpr Traits kCachedSequence = 1U << 4;
inline constexpr Traits kAnySequence = 1U << 5;  // Calls nextval on a sequence we cannot name.
inline constexpr Traits kUserFunction = 1U << 6;
inline constexpr Traits kHiddenSetting = 1U << 7;  // Assigns a setting that we cannot name.
inline constexpr Traits kManyPartitions = 1U << 8;
// A standby would not refuse it, but would give another answer than its primary.
inline constexpr Traits kWrongOnStandby = 1U << 9;
inline constexpr Traits kChangesRows = 1U << 10;    // It is seen to write or lock rows.
inline constexpr Traits kMayChangeRows = 1U << 11;  // It is VOLATILE code that we cannot read.
inline constexpr Traits kUnread = 1U << 12;         // It is code that we cannot read.
inline constexpr Traits kVolatile = 1U << 13;
inline constexpr Traits kMutable = 1U << 14;  // Its result depends on more than its arguments.
// It is declared IMMUTABLE though it is kMutable, so a plan keeps its first result.
inline constexpr Traits kFolded = 1U << 15;
inline constexpr Traits kFragileConstant = 1U << 16;  // As in sql::Routine.
inline constexpr Traits kStoresClock = 1U << 17;
inline constexpr Traits kObservesClock = 1U << 18;
inline constexpr Traits kTimeKey = 1U << 19;  // A date or time in a new row can cause a conflict.
inline constexpr Traits kHandlesConflicts = 1U << 20;
inline constexpr Traits kReturnsUpdate = 1U << 21;
inline constexpr Traits kSystemColumns = 1U << 22;
inline constexpr Traits kDeferred = 1U << 23;
inline constexpr Traits kUnwatched = 1U << 24;  // The tripwire would miss a change to it.
// Its parsing or planning depends on what a role is a member of, or may bypass.
inline constexpr Traits kDependsOnRoles = 1U << 25;
inline constexpr Traits kComparesColumns = 1U << 26;  // As in sql::TransactionUse.
// It calls a built-in function that may answer otherwise although no row or setting has changed.
inline constexpr Traits kUnrepeatable = 1U << 30;
}  // namespace trait

// An upper bound on what using an object can do, including through the code that it can run.
struct ReachableEffects {
  sql::Effects effects = 0;
  Traits traits = 0;
  std::vector<std::string> settings;  // Sorted, each once.

  [[nodiscard]] bool has(Traits any) const { return (traits & any) != 0; }
  // Whether it may leave state in a session, visibly or not.
  [[nodiscard]] bool dangerous() const {
    return has(trait::kOpaque) || (effects & sql::effect::kLasting) != 0;
  }
  // Adds the other's effects, and returns whether any were new.
  bool merge(const ReachableEffects& other);
};

[[nodiscard]] Traits traits_of(const sql::TransactionUse& use);

// Returns what a text or a function's body does by itself, leaving `settings` empty.
[[nodiscard]] ReachableEffects own_reach(const sql::References& references, sql::Effects effects,
                                         const sql::TransactionUse& use);

// Says in a few words why something is dangerous.
[[nodiscard]] std::string describe_danger(const ReachableEffects& reach);

}  // namespace pgbraid::catalog
