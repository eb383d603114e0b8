#include "pgbraid/catalog/explain.h"

#include <fmt/format.h>

#include "judge.h"
#include "text_reach.h"

namespace pgbraid::catalog {
namespace {

std::string_view name_of(Class kind) {
  constexpr std::string_view kNames[] = {"inert", "opaque", "stateful", "unknown"};
  return kNames[static_cast<std::size_t>(kind)];
}

std::string_view describe_obstacle(MergeObstacle obstacle) {
  switch (obstacle) {
    case MergeObstacle::kNone:
      return "yes";
    case MergeObstacle::kNotOneWrite:
      return "no: it is not one INSERT, UPDATE or DELETE";
    case MergeObstacle::kNotInert:
      return "no: it is not inert";
    case MergeObstacle::kOwnTransaction:
      return "no: it needs a transaction of its own";
    case MergeObstacle::kSystemColumns:
      return "no: it reads a system column";
    case MergeObstacle::kNotify:
      return "no: it sends a notification";
    case MergeObstacle::kLastval:
      return "no: it reads lastval() or currval()";
    case MergeObstacle::kClock:
      return "no: it does more with the transaction's clock than store it";
    case MergeObstacle::kDeferred:
      return "no: a constraint or trigger is deferred";
    case MergeObstacle::kSettings:
      return "no: it changes or caches a built-in setting";
  }
  return {};
}

std::string list_traits(const Verdict& verdict) {
  const std::pair<bool, std::string_view> traits[] = {
      {verdict.uses_clock, "uses_clock"},
      {verdict.is_volatile, "volatile"},
      {verdict.needs_own_transaction, "needs_own_transaction"},
      {verdict.caches_settings, "caches_settings"},
      {verdict.plan_keeps, "keeps_plan"},
      {verdict.standby_safe, "standby_safe"},
      {verdict.watched, "watched"}};
  std::vector<std::string_view> present;
  for (const auto& [has, name] : traits) {
    if (has) present.push_back(name);
  }
  return fmt::to_string(fmt::join(present, ", "));
}

std::vector<std::string> reasons(std::string_view text, const Snapshot* snapshot) {
  if (snapshot == nullptr) return {"the catalog has not been read"};
  const TextReach text_reach(text, {}, snapshot);
  if (!text_reach.missing.empty()) return {text_reach.missing + " is not in the catalog snapshot"};
  if (text_reach.reading.references.names_temp) return {"it names a temporary object"};
  if (text_reach.is_void) return {"DDL has changed something that it uses since the last check"};
  if (text_reach.own.dangerous()) return {"the statement " + describe_danger(text_reach.own)};
  return snapshot->graph().explain(text_reach.nodes);
}

}  // namespace

Explanation explain(std::string_view text, const Snapshot* snapshot) {
  const Verdict verdict = judge(text, {}, snapshot, true);
  const auto list = [&verdict](std::vector<std::string> names) {
    if (!verdict.sets_complete) names.emplace_back("...");
    return fmt::to_string(fmt::join(names, ", "));
  };
  Explanation lines{{"class", std::string(name_of(verdict.kind))}};
  if (verdict.kind != Class::kInert) {
    for (std::string& reason : reasons(text, snapshot))
      lines.emplace_back("because", std::move(reason));
  }
  lines.emplace_back("reads", list(verdict.reads));
  lines.emplace_back("writes", list(verdict.writes));
  lines.emplace_back("traits", list_traits(verdict));
  lines.emplace_back("batchable", verdict.batchable ? "yes" : "no");
  lines.emplace_back("mergeable", describe_obstacle(verdict.merge_obstacle));
  return lines;
}

}  // namespace pgbraid::catalog
