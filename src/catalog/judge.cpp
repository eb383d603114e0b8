#include "judge.h"

#include <algorithm>
#include <utility>

#include "builtins.h"
#include "pgbraid/catalog/shard_catalog.h"
#include "pgbraid/sql/quote.h"
#include "text_reach.h"

namespace pgbraid::catalog {
namespace {

// Bounds the time that listing a verdict's relations takes.
constexpr std::size_t kMostNodesListed = 2000;

// The effects that a standby refuses, or that would tie the client to that standby.
constexpr sql::Effects kPrimaryOnlyEffects =
    ~(sql::effect::kLocalSettings | sql::effect::kSettings);

bool needs_data(std::string_view name, sql::Uses uses) {
  if ((uses & sql::use::kCall) != 0 && is_data_function(name)) return true;
  return needs_relation(uses) && ((uses & sql::use::kWrite) != 0 || !is_schema_catalog(name));
}

std::vector<std::string> relations_among(const sql::References& references,
                                         const DependencyGraph& graph) {
  std::vector<std::string> relations;
  for (const auto& [name, uses] : references.names) {
    if (graph.exists(NameUse::kName, name) == DependencyGraph::Exists::kRelation)
      relations.push_back(sql::quote_identifier(name));
  }
  std::ranges::sort(relations);
  return relations;
}

std::vector<std::string> relations_read_by_code(std::vector<DependencyGraph::Id> reached,
                                                const DependencyGraph& graph) {
  std::erase_if(reached, [&graph](auto id) { return graph[id].use == NameUse::kName; });
  std::vector<std::string> names;
  // These are among the nodes that have been reached already, so they are few enough.
  for (const DependencyGraph::Id id : graph.reachable(reached, SIZE_MAX).value_or(reached)) {
    if (graph[id].exists == DependencyGraph::Exists::kRelation) names.push_back(graph.name_of(id));
  }
  return names;
}

void list_relations(const TextReach& text, const Snapshot& snapshot, Verdict& verdict) {
  const DependencyGraph& graph = snapshot.graph();
  const auto reached = graph.reachable(text.nodes, kMostNodesListed);
  verdict.sets_complete = reached && !text.all.has(trait::kOpaque | trait::kUnread);
  verdict.basis = reached ? 0 : graph.identity();
  for (const DependencyGraph::Id id : reached.value_or(text.nodes)) {
    verdict.basis += graph[id].identity;
    const std::string& name = graph.name_of(id);
    if (graph.exists(NameUse::kName, name) != DependencyGraph::Exists::kRelation) continue;
    if (graph[id].use == NameUse::kName) verdict.reads.push_back(name);
    if (graph[id].use == NameUse::kWrite) verdict.writes.push_back(name);
  }
  std::ranges::sort(verdict.reads);
  std::ranges::sort(verdict.writes);
  verdict.repeatable = verdict.batchable && verdict.sets_complete && !graph.hides_roles &&
                       !verdict.is_volatile && !verdict.uses_clock &&
                       !text.all.has(trait::kUnrepeatable | trait::kSystemColumns);
  if (verdict.repeatable && reached) verdict.read_by_code = relations_read_by_code(*reached, graph);
}

// A column may have the name of a table, so in a query a name counts only where a relation or a
// function can stand. The grammar of other statements is not known so well.
void add_reached_tables(const TextReach& text, const DependencyGraph& graph,
                        std::vector<std::string>& tables) {
  const sql::References& references = text.reading.references;
  std::vector<DependencyGraph::Id> start = text.nodes;
  if (!references.opaque) {
    std::erase_if(start, [&](DependencyGraph::Id id) {
      const auto named = references.names.find(graph.name_of(id));
      const bool as_relation = graph[id].use == NameUse::kName || graph[id].use == NameUse::kAnyUse;
      return as_relation && named != references.names.end() && !needs_relation(named->second);
    });
  }
  for (const DependencyGraph::Id id : graph.reachable(start, SIZE_MAX, false).value_or(start)) {
    if (graph[id].use == NameUse::kName && graph[id].exists == DependencyGraph::Exists::kRelation)
      tables.push_back(graph.name_of(id));
  }
}

std::vector<std::string> tables_used(const TextReach& text, const Snapshot* snapshot) {
  std::vector<std::string> tables;
  for (const auto& [name, uses] : text.reading.references.names) {
    if (needs_relation(uses)) tables.push_back(name);
  }
  if (snapshot != nullptr) add_reached_tables(text, snapshot->graph(), tables);
  std::ranges::sort(tables);
  tables.erase(std::ranges::unique(tables).begin(), tables.end());
  return tables;
}

bool assigns_builtin_setting(const Verdict& verdict) {
  const auto is_custom = [](const std::string& name) {
    return name.find('.') != std::string::npos;
  };
  const auto assigns_custom = [](const sql::Assignment& assignment) {
    return sql::is_custom_setting(assignment.name);
  };
  return verdict.reaches_hidden_setting ||
         !std::ranges::all_of(verdict.reached_settings, is_custom) ||
         !std::ranges::all_of(verdict.analysis.commands.front().assignments, assigns_custom);
}

// Members of a group share now(). Each could tell if it compared that time, before or after storing
// it, if a key made of it decided what the statement did, or if it returned it as the version of an
// updated row.
bool could_tell_shared_clock(const ReachableEffects& reach) {
  if (reach.has(trait::kObservesClock)) return true;
  return reach.has(trait::kStoresClock) &&
         (reach.has(trait::kReturnsUpdate | trait::kComparesColumns) ||
          (reach.has(trait::kTimeKey) && reach.has(trait::kHandlesConflicts)));
}

MergeObstacle merge_obstacle(const TextReach& text, const Verdict& verdict) {
  const auto& commands = verdict.analysis.commands;
  const auto is_written = [](const auto& entry) { return (entry.second & sql::use::kWrite) != 0; };
  if (commands.size() != 1 || commands.front().verb != sql::Verb::kWrite || text.use.is_merge ||
      std::ranges::none_of(text.reading.references.names, is_written)) {
    return MergeObstacle::kNotOneWrite;
  }
  if (verdict.kind != Class::kInert) return MergeObstacle::kNotInert;
  if ((verdict.effects & sql::effect::kNotify) != 0) return MergeObstacle::kNotify;
  if ((verdict.effects & sql::effect::kLastval) != 0) return MergeObstacle::kLastval;
  if (verdict.needs_own_transaction) return MergeObstacle::kOwnTransaction;
  if (text.all.has(trait::kSystemColumns)) return MergeObstacle::kSystemColumns;
  if (text.all.has(trait::kDeferred)) return MergeObstacle::kDeferred;
  if (could_tell_shared_clock(text.all)) return MergeObstacle::kClock;
  if (verdict.caches_settings || assigns_builtin_setting(verdict)) return MergeObstacle::kSettings;
  return MergeObstacle::kNone;
}

// Fills in what holds whatever the text's class.
void describe_reach(const TextReach& text, const Snapshot* snapshot, Verdict& verdict) {
  const ReachableEffects& reach = text.all;
  verdict.effects = reach.effects;
  verdict.reached_settings = reach.settings;
  verdict.reaches_hidden_setting = reach.has(trait::kHiddenSetting);
  verdict.primary_only =
      reach.has(trait::kPrimaryOnly) || (reach.effects & kPrimaryOnlyEffects) != 0;
  verdict.wrong_on_standby = reach.has(trait::kWrongOnStandby);
  verdict.names_missing =
      snapshot != nullptr && (text.reading.references.incomplete || !text.missing.empty());
  verdict.hides_tables = reach.has(trait::kOpaque | trait::kUnread);
  verdict.changes_rows = reach.has(trait::kChangesRows | trait::kMayChangeRows);
  verdict.uses_clock = reach.has(trait::kStoresClock | trait::kObservesClock);
  verdict.is_volatile = reach.has(trait::kVolatile);
  verdict.needs_own_transaction = reach.has(trait::kOwnTransaction);
  verdict.reads_partitions = reach.has(trait::kManyPartitions);
  // A function's own plans keep the first result of one that is wrongly declared IMMUTABLE.
  verdict.caches_settings = reach.has(trait::kFragileConstant | trait::kFolded);
}

// Gives a class to a text whose names are all in the snapshot.
void classify_known(const TextReach& text, bool current, Verdict& verdict) {
  const ReachableEffects& reach = text.all;
  verdict.runs_code = reach.has(trait::kOpaque);
  if ((reach.effects & sql::effect::kLasting) != 0) {
    verdict.kind = Class::kStateful;
  } else {
    verdict.kind = verdict.runs_code ? Class::kOpaque : Class::kInert;
  }
  const auto& commands = verdict.analysis.commands;
  const auto is_read = [](const sql::Command& command) { return command.verb == sql::Verb::kRead; };
  const bool pure = verdict.kind == Class::kInert && reach.effects == 0 &&
                    !reach.has(trait::kOwnTransaction | trait::kChangesRows) && !commands.empty() &&
                    std::ranges::all_of(commands, is_read);
  verdict.batchable = pure && commands.size() == 1 && !verdict.caches_settings;
  verdict.standby_safe = pure && !reach.has(trait::kPrimaryOnly | trait::kMayChangeRows);
  verdict.table_free = !text.named.has(trait::kOpaque | trait::kUserFunction) &&
                       std::ranges::none_of(text.reading.references.names, [](const auto& entry) {
                         return needs_data(entry.first, entry.second);
                       });
  if (text.depends_on_catalog && (!current || text.is_void)) {
    verdict.was_standby_safe = verdict.standby_safe;
    verdict.kind = Class::kUnknown;
    verdict.runs_code = true;
    verdict.batchable = verdict.standby_safe = false;
  }
}

}  // namespace

Verdict judge(std::string_view text, sql::Dialect dialect, const Snapshot* snapshot, bool current) {
  TextReach reach(text, dialect, snapshot);
  const sql::References& references = reach.reading.references;
  Verdict verdict{std::move(reach.reading.analysis)};
  describe_reach(reach, snapshot, verdict);
  verdict.looks_up_types = std::ranges::any_of(
      references.names, [](const auto& entry) { return shows_type_ids(entry.first); });
  if (snapshot == nullptr || (snapshot->shard() && snapshot->shard()->has_tenant_tables()))
    verdict.tables = tables_used(reach, snapshot);
  if ((verdict.effects & sql::effect::kDdl) != 0) {
    sql::Redefinitions redefinitions = sql::redefinitions_of(text, dialect);
    if (reach.reaches_ddl)
      redefinitions.add({.everything = true, .actions = sql::Redefinitions::kNeverSkipped});
    verdict.redefinitions = std::make_shared<const sql::Redefinitions>(std::move(redefinitions));
    verdict.analysis.literal_bound = true;
  }
  // A snapshot has no temporary objects, though it may have others of the same name.
  if (snapshot == nullptr ? !reach.depends_on_catalog
                          : !verdict.names_missing && !references.names_temp) {
    classify_known(reach, current, verdict);
  }
  verdict.merge_obstacle = merge_obstacle(reach, verdict);
  verdict.mergeable = verdict.merge_obstacle == MergeObstacle::kNone;
  if (verdict.kind == Class::kUnknown) return verdict;

  verdict.watched = !reach.all.has(trait::kUnwatched);
  verdict.sets_complete = true;
  if (snapshot == nullptr) return verdict;
  list_relations(reach, *snapshot, verdict);
  // The server replans after a change of role or row_security, or of any function that it inlined.
  verdict.plan_keeps =
      (verdict.batchable || verdict.mergeable) && current && !reach.all.has(trait::kFolded);
  verdict.depends_on_roles = reach.all.has(trait::kDependsOnRoles);
  if (verdict.depends_on_roles && snapshot->graph().hides_roles) verdict.plan_keeps = false;
  if (verdict.plan_keeps) verdict.relations = relations_among(references, snapshot->graph());
  return verdict;
}

}  // namespace pgbraid::catalog
