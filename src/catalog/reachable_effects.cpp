#include "reachable_effects.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace pgbraid::catalog {

bool ReachableEffects::merge(const ReachableEffects& other) {
  bool changed = (other.effects & ~effects) != 0 || (other.traits & ~traits) != 0;
  effects |= other.effects;
  traits |= other.traits;
  if (!std::ranges::includes(settings, other.settings)) {
    std::vector<std::string> both;
    std::ranges::set_union(settings, other.settings, std::back_inserter(both));
    settings = std::move(both);
    changed = true;
  }
  return changed;
}

Traits traits_of(const sql::TransactionUse& use) {
  Traits traits = 0;
  if (use.clock == sql::ClockUse::kStored) traits |= trait::kStoresClock | trait::kMutable;
  if (use.clock == sql::ClockUse::kObserved) traits |= trait::kObservesClock | trait::kMutable;
  if (use.locks) traits |= trait::kOwnTransaction | trait::kChangesRows;
  if (use.uses_cursor || use.catches_timeouts) traits |= trait::kOwnTransaction;
  if (use.handles_conflicts) traits |= trait::kHandlesConflicts;
  if (use.returns_update) traits |= trait::kReturnsUpdate;
  if (use.compares_columns) traits |= trait::kComparesColumns;
  return traits;
}

ReachableEffects own_reach(const sql::References& references, sql::Effects effects,
                           const sql::TransactionUse& use) {
  ReachableEffects reach{effects, traits_of(use)};
  if (references.opaque) reach.traits |= trait::kOpaque;
  if (references.reads_setting) reach.traits |= trait::kReadsSetting | trait::kMutable;
  if (references.reads_role) reach.traits |= trait::kMutable;
  if (references.reads_builtin_setting) reach.traits |= trait::kOwnTransaction;
  if ((effects & sql::effect::kNextval) != 0) reach.traits |= trait::kAnySequence;
  for (const auto& [name, uses] : references.names) {
    if ((uses & sql::use::kWrite) != 0) reach.traits |= trait::kChangesRows;
    if (name.size() == 4 && sql::is_among(name, "xmin xmax cmin cmax"))
      reach.traits |= trait::kSystemColumns;
  }
  return reach;
}

std::string describe_danger(const ReachableEffects& reach) {
  using namespace sql::effect;
  constexpr std::pair<sql::Effects, const char*> kDangers[] = {
      {kDdl, "is DDL"},
      {kSettings | kAnySetting, "changes a setting for the session"},
      {kLocks, "takes a session lock"},
      {kTemp, "may make a temporary object"},
      {kCursors, "opens a held cursor"},
      {kListen, "listens on a channel"},
      {kPrepared, "prepares or deallocates a statement"},
      {kSeed | kImmovable, "leaves state that cannot be undone"},
      {kReleases, "releases session state"},
  };
  for (const auto& [effects, words] : kDangers) {
    if ((reach.effects & effects) != 0) return words;
  }
  return reach.has(trait::kOpaque) ? "runs code that cannot be read"
                                   : "changes a setting for the transaction";
}

}  // namespace pgbraid::catalog
