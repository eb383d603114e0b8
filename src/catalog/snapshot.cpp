#include "pgbraid/catalog/snapshot.h"

#include <algorithm>
#include <atomic>
#include <charconv>

#include "builtins.h"
#include "graph.h"
#include "snapshot_queries.h"

namespace pgbraid::catalog {
namespace {

constexpr std::size_t kRowColumns = 5;

std::optional<NameUse> aspect_from(std::string_view letter) {
  if (letter.size() != 1 || letter.find_first_of("nwicfuoae") != 0) return std::nullopt;
  return static_cast<NameUse>(letter[0]);
}

// A pg_node_tree shows a text constant as decimal bytes, the first four of which are its length.
std::optional<std::string> text_of_constant(const std::optional<std::string>& printed) {
  if (!printed) return std::nullopt;
  std::string bytes;
  const char* const end = printed->data() + printed->size();
  for (const char* at = printed->data(); at != end;) {
    int byte = 0;
    const char* const next = std::from_chars(at, end, byte).ptr;
    if (next != at) bytes += static_cast<char>(byte);
    at = next != at ? next : at + 1;
  }
  return bytes.erase(0, 4);
}

}  // namespace

struct SnapshotBuilder::Draft {
  DependencyGraph graph;
  std::vector<DependencyGraph::Id> immutable_functions;
  std::string fingerprint;
  std::string horizon;
  bool malformed = false;

  void connect(NameUse from, std::string_view one, NameUse to, std::string_view other) {
    const DependencyGraph::Id source = graph.id(from, one);
    graph.connect(source, graph.id(to, other));
  }

  void add_relation(const std::string& name, std::string_view sort) {
    DependencyGraph::Node& node = graph[graph.id(NameUse::kName, name)];
    node.exists = DependencyGraph::Exists::kRelation;
    if (sort == "foreign") node.reach.traits |= trait::kOpaque;
    if (!sort.empty()) node.reach.traits |= trait::kPrimaryOnly;
    if (sort == "sequence" || sort == "cached") node.reach.traits |= trait::kWrongOnStandby;
    if (sort == "cached") {
      node.reach.traits |= trait::kCachedSequence;
      graph.caches_sequences = true;
    }
    connect(NameUse::kInsert, name, NameUse::kWrite, name);
    connect(NameUse::kWrite, name, NameUse::kName, name);
  }

  void add_body(DependencyGraph::Id function, std::string_view body, sql::Language language) {
    const sql::Reading reading = sql::read_code(body, language);
    ReachableEffects reach = own_reach(reading);
    for (const sql::Assignment& assignment : reading.analysis.commands.front().assignments) {
      const std::string& name = assignment.name.text;
      reach.merge(name.empty() ? ReachableEffects{0, trait::kHiddenSetting}
                               : ReachableEffects{0, 0, {name}});
    }
    graph[function].reach.merge(reach);
    for_each_use(reading.references, [&](NameUse use_kind, const std::string& name) {
      graph.connect(function, graph.id(use_kind, name));
    });
    if ((reach.effects & sql::effect::kDdl) != 0) {
      graph.connect(function, graph.id(NameUse::kEvent, ""));
    }
  }

  bool add_function_fact(DependencyGraph::Id id, const std::string& name, std::string_view fact,
                         const std::string& detail) {
    if (fact == "sql" || fact == "script") {
      add_body(id, detail, fact == "sql" ? sql::Language::kSql : sql::Language::kOther);
    } else if (fact == "folds") {
      immutable_functions.push_back(id);
    } else if (fact == "builtin") {
      graph[id].reach.merge(builtin_reach(name));
    } else if (fact != "safe" && fact != "aggregate" && fact != "user") {
      return false;
    }
    if (fact == "user") graph[id].reach.merge({sql::effects_of_call(name), trait::kOpaque});
    if (detail == "added") graph[id].reach.traits |= trait::kUserFunction;
    graph[id].exists = DependencyGraph::Exists::kFunction;
    return true;
  }

  bool add_fact(NameUse use_kind, const std::string& name, std::string_view fact,
                const std::string& detail, const std::optional<std::string>& constant) {
    const DependencyGraph::Id id = graph.id(use_kind, name);
    if (use_kind == NameUse::kCall && add_function_fact(id, name, fact, detail)) return true;
    if (const auto target = aspect_from(fact)) {
      connect(use_kind, name, *target, detail);
    } else if (fact == "relation") {
      add_relation(name, detail);
    } else if (fact == "type") {
      graph[id].exists = std::max(graph[id].exists, DependencyGraph::Exists::kType);
    } else if (fact == "calls") {
      graph[id].reach.merge(builtin_call_reach(detail, text_of_constant(constant)));
    } else if (fact == "inherits") {
      graph[id].reach.traits |= trait::kPartitions;
      connect(NameUse::kName, detail, NameUse::kName, name);
      connect(NameUse::kWrite, detail, NameUse::kWrite, name);
      connect(NameUse::kName, name, NameUse::kName, detail);      // For the partition key.
      connect(NameUse::kInsert, name, NameUse::kInsert, detail);  // For an identity column.
    } else if (fact == "identity") {
      graph[id].reach.effects |= sql::effect::kNextval;
      connect(use_kind, name, NameUse::kName, detail);
    } else if (fact == "sets") {
      graph[id].reach.merge({0, 0, {detail}});
    } else if (fact == "locks") {
      graph[id].reach.traits |= trait::kOwnTransaction;
    } else if (fact == "secured") {
      graph[id].reach.traits |= trait::kRowSecurity;
    } else if (fact == "notifies") {
      graph[id].reach.effects |= sql::effect::kNotify;
    } else if (fact == "user") {
      graph[id].reach.traits |= trait::kOpaque;
    } else if (fact == "fingerprint") {
      fingerprint = detail;
    } else if (fact == "horizon") {
      horizon = detail;
    } else {
      return false;
    }
    return true;
  }
};

SnapshotBuilder::SnapshotBuilder() : draft_(std::make_shared<Draft>()) {}

std::span<const std::string_view> SnapshotBuilder::queries() { return snapshot_queries(); }

void SnapshotBuilder::add(std::size_t query, const Row& row) {
  const auto cell = [&](std::size_t column) { return row[column].value_or(""); };
  const auto use_kind =
      query < queries().size() && row.size() == kRowColumns ? aspect_from(cell(0)) : std::nullopt;
  if (!use_kind || !draft_->add_fact(*use_kind, cell(1), cell(2), cell(3), row[4])) {
    draft_->malformed = true;
  }
}

Result<std::shared_ptr<const Snapshot>> SnapshotBuilder::finish() {
  static std::atomic<std::uint64_t> versions = 0;
  const std::shared_ptr<Draft> draft = std::exchange(draft_, std::make_shared<Draft>());
  if (draft->malformed) return fail("a catalog query gave a row of an unexpected form");
  if (draft->fingerprint.empty() || draft->horizon.empty()) {
    return fail("a catalog query gave no rows");
  }
  draft->graph.close();
  auto snapshot = std::make_shared<Snapshot>();
  snapshot->version_ = ++versions;
  snapshot->fingerprint_ = std::move(draft->fingerprint);
  snapshot->horizon_ = std::move(draft->horizon);
  for (const DependencyGraph::Id function : draft->immutable_functions) {
    snapshot->folds_settings_ |= (draft->graph[function].reach.traits & trait::kReadsSetting) != 0;
  }
  snapshot->assigned_settings_ = draft->graph.assigned_settings();
  snapshot->graph_ = std::make_shared<const DependencyGraph>(std::move(draft->graph));
  return snapshot;
}

}  // namespace pgbraid::catalog
