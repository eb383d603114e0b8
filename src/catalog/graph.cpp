#include "graph.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "pgbraid/sql/lexer.h"

namespace pgbraid::catalog {

std::string name_key(std::string_view name) {
  const auto* const end = std::ranges::find_if_not(name, sql::is_ascii);
  std::string key(name.begin(), end);
  if (end != name.end()) key += '\x80';
  return key;
}

DependencyGraph::Id DependencyGraph::id(NameUse use, std::string_view name) {
  const auto [entry, added] =
      name_ids_.try_emplace(name_key(name), static_cast<std::uint32_t>(names_.size()));
  if (added) names_.emplace_back(Name{std::string(name), {}}).nodes.fill(kNoNode);
  return node_of(entry->second, use);
}

DependencyGraph::Id DependencyGraph::sibling(Id node, NameUse use) {
  return node_of(nodes_[node].name, use);
}

DependencyGraph::Id DependencyGraph::node_of(std::uint32_t name, NameUse use) {
  Id& node = names_[name].nodes[static_cast<std::size_t>(use)];
  if (node == kNoNode) {
    node = static_cast<Id>(nodes_.size());
    nodes_.push_back({.name = name, .use = use});
  }
  return node;
}

void DependencyGraph::connect(Id from, Id to, EdgeKind kind, std::optional<Description> via) {
  if (from == to || !known_edges_.emplace(from, to, kind).second) return;
  const auto description = static_cast<std::uint32_t>(via ? descriptions_.size() : 0);
  if (via) descriptions_.push_back((*via)());
  by_source_.push_back({from, to, description, kind});
}

void DependencyGraph::add_effects(Id node, const ReachableEffects& effects, Description why) {
  nodes_[node].reach.merge(effects);
  if (effects.dangerous() && !causes_.contains(node)) causes_[node] = why();
}

// A local setting would reach the next member of a batch if a text could make one without showing
// it. Elsewhere an exact edge lists it.
bool DependencyGraph::carries_mark(const Edge& edge) const {
  const ReachableEffects& target = nodes_[edge.to].reach;
  return target.dangerous() || (nodes_[edge.from].use == NameUse::kAnywhere &&
                                (target.effects & sql::effect::kLocalSettings) != 0);
}

// A node's effects only grow, so this ends even if the graph has cycles.
void DependencyGraph::spread(std::vector<Id> pending) {
  while (!pending.empty()) {
    const Id to = pending.back();
    pending.pop_back();
    for (const Edge& edge : std::ranges::equal_range(by_target_, to, {}, &Edge::to)) {
      const ReachableEffects& target = nodes_[to].reach;
      const ReachableEffects mark{
          0, (target.traits & trait::kUnwatched) | (carries_mark(edge) ? trait::kOpaque : 0)};
      if (nodes_[edge.from].reach.merge(edge.kind == EdgeKind::kCoarse ? mark : target))
        pending.push_back(edge.from);
    }
  }
}

void DependencyGraph::close() {
  known_edges_ = decltype(known_edges_)();
  std::ranges::stable_sort(by_source_, {}, &Edge::from);
  by_target_ = by_source_;
  std::ranges::sort(by_target_, {}, &Edge::to);
  std::vector<Id> all(nodes_.size());
  std::iota(all.begin(), all.end(), 0);
  spread(all);

  std::vector<Id> folded;
  for (const Id id : all) {
    Node& node = nodes_[id];
    identity_ += node.identity;
    if (!node.declared_immutable || !node.reach.has(trait::kMutable)) continue;
    folds_settings_ |= node.reach.has(trait::kReadsSetting);
    node.reach.traits |= trait::kFolded;
    folded.push_back(id);
  }
  spread(std::move(folded));
}

std::optional<DependencyGraph::Id> DependencyGraph::find(NameUse use, std::string_view name) const {
  const auto entry = name_ids_.find(name_key(name));
  if (entry == name_ids_.end()) return std::nullopt;
  const Id node = names_[entry->second].nodes[static_cast<std::size_t>(use)];
  return node == kNoNode ? std::nullopt : std::optional(node);
}

DependencyGraph::Exists DependencyGraph::exists(NameUse use, std::string_view name) const {
  const auto node = find(use, name);
  return node ? nodes_[*node].exists : Exists::kNothing;
}

std::vector<std::string> DependencyGraph::assigned_settings() const {
  std::set<std::string> names;
  for (const Node& node : nodes_)
    names.insert(node.reach.settings.begin(), node.reach.settings.end());
  return {names.begin(), names.end()};
}

std::optional<std::vector<DependencyGraph::Id>> DependencyGraph::reachable(
    std::span<const Id> start, std::size_t limit, bool through_foreign_keys) const {
  absl::flat_hash_set<Id> seen(start.begin(), start.end());
  std::vector<Id> found(seen.begin(), seen.end());
  for (std::size_t i = 0; i < found.size(); ++i) {
    for (const Edge& edge : std::ranges::equal_range(by_source_, found[i], {}, &Edge::from)) {
      const bool followed = edge.kind == EdgeKind::kExact ||
                            (edge.kind == EdgeKind::kForeignKey && through_foreign_keys);
      if (followed && seen.insert(edge.to).second) found.push_back(edge.to);
      if (found.size() > limit) return std::nullopt;
    }
  }
  return found;
}

void DependencyGraph::flag_dependents(std::string_view name, std::vector<bool>& flags) const {
  const auto entry = name_ids_.find(name_key(name));
  if (entry == name_ids_.end()) return;
  flags.resize(nodes_.size());
  const auto& own = names_[entry->second].nodes;
  std::vector<Id> pending(own.begin(), own.end());
  while (!pending.empty()) {
    const Id to = pending.back();
    pending.pop_back();
    if (to == kNoNode || flags[to]) continue;
    flags[to] = true;
    for (const Edge& edge : std::ranges::equal_range(by_target_, to, {}, &Edge::to))
      pending.push_back(edge.from);
  }
}

std::string DependencyGraph::describe(Id node) const {
  switch (nodes_[node].use) {
    case NameUse::kName:
      return (nodes_[node].exists == Exists::kRelation ? "relation " : "type ") + name_of(node);
    case NameUse::kWrite:
    case NameUse::kInsert:
    case NameUse::kAnyUse:
      return "relation " + name_of(node);
    case NameUse::kDomain:
      return "type " + name_of(node);
    case NameUse::kCall:
    case NameUse::kField:
    case NameUse::kUnary:
      return "function " + name_of(node);
    case NameUse::kOperator:
      return "operator " + name_of(node);
    case NameUse::kAnywhere:
      return "any statement";
    case NameUse::kEvent:
      return "any DDL";
  }
  return {};
}

std::vector<std::string> DependencyGraph::explain(const std::vector<Id>& start) const {
  absl::flat_hash_map<Id, const Edge*> arrival;  // The edge by which each node was first reached.
  std::vector<Id> queue;
  for (const Id id : start) {
    if (nodes_[id].reach.dangerous() && arrival.emplace(id, nullptr).second) queue.push_back(id);
  }
  for (std::size_t i = 0; i < queue.size(); ++i) {
    Id at = queue[i];
    const auto cause = causes_.find(at);
    if (cause == causes_.end() && nodes_[at].reach.dangerous()) {
      for (const Edge& edge : std::ranges::equal_range(by_source_, at, {}, &Edge::from)) {
        if (carries_mark(edge) && arrival.emplace(edge.to, &edge).second) queue.push_back(edge.to);
      }
      continue;
    }
    std::vector<std::string> chain{
        cause != causes_.end() ? cause->second : describe_danger(nodes_[at].reach), describe(at)};
    for (const Edge* edge = arrival[at]; edge != nullptr; edge = arrival[at]) {
      at = edge->from;
      if (edge->via != 0) chain.push_back(descriptions_[edge->via]);
      chain.push_back(describe(at));
    }
    chain.erase(std::ranges::unique(chain).begin(), chain.end());
    return {chain.rbegin(), chain.rend()};
  }
  return {};
}

bool needs_relation(sql::Uses uses) {
  // A WITH query hides a relation of its name from reads only.
  const bool hidden = (uses & sql::use::kWithQuery) != 0 && (uses & sql::use::kWrite) == 0;
  return (uses & sql::use::kRelation) != 0 && !hidden;
}

bool is_missing(const DependencyGraph& graph, const std::string& name, sql::Uses uses) {
  using Exists = DependencyGraph::Exists;
  const Exists exists = graph.exists(NameUse::kName, name);
  if (needs_relation(uses) && exists != Exists::kRelation) return true;
  return (uses & sql::use::kCall) != 0 && exists == Exists::kNothing &&
         graph.exists(NameUse::kCall, name) == Exists::kNothing;
}

}  // namespace pgbraid::catalog
