// What the result cache reads from a server: its change feed, and its plans.

#include <memory>

#include "fuzz.h"
#include "pgbraid/cache/change_tracker.h"
#include "pgbraid/cache/plan.h"

namespace pgbraid::fuzz {

// Messages are separated by "|". Each gets the header of a piece of WAL, unless it is a keepalive.
void pgoutput(std::string_view input) {
  static const auto kLog = std::make_unique<cache::ChangeLog>();
  cache::ChangeTracker tracker(*kLog, "t");
  while (!input.empty()) {
    std::string bytes = take_field(input, '|');
    if (const auto snapshot = cache::TransactionSnapshot::read(bytes))
      tracker.note_sample(*snapshot);
    if (!bytes.starts_with('k')) bytes.insert(0, "w" + std::string(24, '\0'));
    const auto message = cache::pgoutput::read(bytes);
    if (!message) continue;
    const cache::Lsn before = tracker.position();
    if (!tracker.take(*message)) return;
    check(tracker.position() >= before, "the feed never goes back");
    if (const auto* change = std::get_if<cache::pgoutput::RowChange>(&*message)) {
      const cache::Scope scopes[] = {cache::all_rows(change->relation)};
      check(!kLog->unchanged_since(kLog->latest() - 1, scopes), "a change voids older results");
    }
  }
}

// The input is a plan, or the condition of a scan.
void plan(std::string_view input) {
  static const std::string kRows[] = {R"([20000, "s", "e", "-", "bigint"])"};
  static const cache::Tables kTables = cache::Tables::read(kRows, "t").value();
  const auto setting = [](std::string_view /*name*/) {
    return std::optional<std::string_view>("7");
  };
  const std::string scan =
      R"([{"Plan": {"Node Type": "Seq Scan", "Schema": "s", "Relation Name": "e", "Alias": "e",)"
      R"( "Filter": ")" +
      std::string(input) + "\"}}]";
  const auto found =
      cache::find_dependencies(input.starts_with('[') ? input : scan, {}, kTables, setting);
  check(!found || !found->scopes.empty(), "a cached result depends on something");
}

}  // namespace pgbraid::fuzz
