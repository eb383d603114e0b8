#include "graph.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "pgbraid/sql/lexer.h"

namespace pgbraid::catalog {
namespace {

// A client's encoding may differ from the catalog's. So names that agree up to their first
// non-ASCII byte share a node.
std::string node_key(NameUse use_kind, std::string_view name) {
  const auto* const end = std::find_if_not(name.begin(), name.end(), sql::is_ascii);
  std::string key(1, static_cast<char>(use_kind));
  key.append(name.begin(), end);
  if (end != name.end()) key += '\x80';
  return key;
}

}  // namespace

bool ReachableEffects::merge(const ReachableEffects& other) {
  bool changed = (other.effects & ~effects) != 0 || (other.traits & ~traits) != 0;
  effects |= other.effects;
  traits |= other.traits;
  if (!std::includes(settings.begin(), settings.end(), other.settings.begin(),
                     other.settings.end())) {
    std::vector<std::string> both;
    std::set_union(settings.begin(), settings.end(), other.settings.begin(), other.settings.end(),
                   std::back_inserter(both));
    settings = std::move(both);
    changed = true;
  }
  return changed;
}

DependencyGraph::Id DependencyGraph::id(NameUse use_kind, std::string_view name) {
  const auto [entry, added] =
      ids_.try_emplace(node_key(use_kind, name), static_cast<Id>(nodes_.size()));
  if (added) nodes_.emplace_back();
  return entry->second;
}

const DependencyGraph::Node& DependencyGraph::find(NameUse use_kind, std::string_view name) const {
  static const Node kEmpty;
  const auto entry = ids_.find(node_key(use_kind, name));
  return entry == ids_.end() ? kEmpty : nodes_[entry->second];
}

std::vector<std::string> DependencyGraph::assigned_settings() const {
  std::set<std::string> names;
  for (const Node& node : nodes_)
    names.insert(node.reach.settings.begin(), node.reach.settings.end());
  return {names.begin(), names.end()};
}

void DependencyGraph::close() {
  std::sort(edges_.begin(), edges_.end());
  // A node's effects only grow, so this loop ends even if the graph has cycles.
  std::vector<Id> pending;
  pending.reserve(nodes_.size());
  for (Id node = 0; node < nodes_.size(); ++node) pending.push_back(node);
  while (!pending.empty()) {
    const Id to = pending.back();
    pending.pop_back();
    auto edge = std::lower_bound(edges_.begin(), edges_.end(), std::pair<Id, Id>{to, 0});
    for (; edge != edges_.end() && edge->first == to; ++edge) {
      if (nodes_[edge->second].reach.merge(nodes_[to].reach)) pending.push_back(edge->second);
    }
  }
  edges_ = decltype(edges_)();
}

ReachableEffects own_reach(const sql::Reading& reading) {
  const sql::References& references = reading.references;
  ReachableEffects reach{reading.analysis.effects};
  if (references.opaque) reach.traits |= trait::kOpaque;
  if (references.reads_setting) reach.traits |= trait::kReadsSetting;
  if (references.reads_builtin_setting) reach.traits |= trait::kOwnTransaction;
  if ((reach.effects & sql::effect::kNextval) != 0) reach.traits |= trait::kAnySequence;
  return reach;
}

}  // namespace pgbraid::catalog
