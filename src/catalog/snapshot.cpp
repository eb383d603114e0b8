#include "pgbraid/catalog/snapshot.h"

#include <algorithm>
#include <atomic>

#include "graph_builder.h"
#include "pgbraid/catalog/shard_catalog.h"
#include "tripwire.h"

namespace pgbraid::catalog {
namespace {

// Each change copies the void names, so there must not be very many.
constexpr std::size_t kMostVoidNames = 2000;

std::uint64_t next_version() {
  static std::atomic<std::uint64_t> versions = 0;
  return ++versions;
}

}  // namespace

Snapshot::Ref Snapshot::build(const Contents& contents, std::span<const std::string> harmless) {
  const ObjectIndex index(contents);
  DependencyGraph graph = build_graph(contents, index, harmless);
  auto snapshot = std::make_shared<Snapshot>();
  snapshot->tripwire_ = std::make_shared<const TripwireSql>(lay_tripwire(contents, index, graph));
  graph.close();
  snapshot->version_ = next_version();
  snapshot->assigned_settings_ = graph.assigned_settings();
  snapshot->graph_ = std::make_shared<const DependencyGraph>(std::move(graph));
  if (contents.shard) snapshot->shard_ = std::make_shared<const ShardCatalog>(contents);
  return snapshot;
}

Snapshot::Ref Snapshot::after(const sql::Redefinitions& redefinitions) const {
  auto next = std::make_shared<Snapshot>(*this);
  next->version_ = next_version();
  next->assigned_settings_.clear();
  std::ranges::set_union(assigned_settings_, redefinitions.settings,
                         std::back_inserter(next->assigned_settings_));
  next->all_void_ |= redefinitions.everything || void_names_.size() > kMostVoidNames;
  if (next->all_void_) return next;
  for (const auto* names : {&redefinitions.names, &redefinitions.dropped}) {
    for (const std::string& name : *names) {
      if (next->void_names_.insert(name_key(name)).second)
        graph_->flag_dependents(name, next->void_nodes_);
    }
  }
  return next;
}

bool Snapshot::is_changed_by(const sql::Redefinitions& redefinitions) const {
  const auto exists = [this](const std::string& name) {
    return graph_->exists(NameUse::kName, name) != DependencyGraph::Exists::kNothing ||
           graph_->exists(NameUse::kCall, name) != DependencyGraph::Exists::kNothing;
  };
  return redefinitions.everything || redefinitions.codeless || !redefinitions.names.empty() ||
         std::ranges::any_of(redefinitions.dropped, exists);
}

std::uint64_t Snapshot::identity() const {
  return graph_->identity() + (shard_ ? shard_->identity() : 0);
}

bool Snapshot::folds_settings() const { return graph_->folds_settings(); }

std::vector<std::string> Snapshot::database_mark() const {
  const auto anywhere = graph_->find(NameUse::kAnywhere, "");
  return anywhere ? graph_->explain({*anywhere}) : std::vector<std::string>();
}

bool Snapshot::is_void(const std::string& name) const {
  return all_void_ || (!void_names_.empty() && void_names_.contains(name_key(name)));
}

}  // namespace pgbraid::catalog
