#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "pgbraid/base/hash.h"
#include "pgbraid/sql/redefinitions.h"

namespace pgbraid::catalog {

struct Contents;
class DependencyGraph;
class ShardCatalog;

// SQL with which a backend shows, cheaply, that a snapshot may have become stale. Both expressions
// mean the same under any search_path, role and client encoding.
struct TripwireSql {
  // An expression of type text, always NULL. A prepared statement that contains it is analysed anew
  // once a watched relation or function has changed, and that may then raise an error.
  std::string watch;
  // A boolean expression, never NULL, that is true after a change that `watch` would miss.
  std::string additions;
  Digest id;  // Of both texts.
};

// A snapshot of one database's catalog, reduced to what using each name can do to a session. It is
// immutable, so the workers share it.
class Snapshot {
 public:
  using Ref = std::shared_ptr<const Snapshot>;

  // This takes long for a large catalog. `harmless` has the patterns of harmless_functions.
  [[nodiscard]] static Ref build(const Contents& contents,
                                 std::span<const std::string> harmless = {});
  // Returns a new version in which the redefined names, and all that depend on them, are void: a
  // text that uses one is Class::kUnknown.
  [[nodiscard]] Ref after(const sql::Redefinitions& redefinitions) const;
  // False for DDL that only drops what the snapshot lacks, such as a temporary table.
  [[nodiscard]] bool is_changed_by(const sql::Redefinitions& redefinitions) const;

  // The version is unique in this process, and never 0.
  [[nodiscard]] std::uint64_t version() const { return version_; }
  // Equal for snapshots that were built from the same definitions.
  [[nodiscard]] std::uint64_t identity() const;
  // Whether an IMMUTABLE user function reads a setting, whose value a plan would then keep.
  [[nodiscard]] bool folds_settings() const;
  // The settings that any code in the database is seen to assign, sorted.
  [[nodiscard]] const std::vector<std::string>& assigned_settings() const {
    return assigned_settings_;
  }
  // Why no statement in this database is inert, as a chain of objects. It is usually empty.
  [[nodiscard]] std::vector<std::string> database_mark() const;
  [[nodiscard]] const TripwireSql& tripwire() const { return *tripwire_; }
  [[nodiscard]] const DependencyGraph& graph() const { return *graph_; }
  // Null unless the database was read as a shard.
  [[nodiscard]] const std::shared_ptr<const ShardCatalog>& shard() const { return shard_; }

  [[nodiscard]] bool is_void(const std::string& name) const;
  [[nodiscard]] bool is_void(std::uint32_t node) const {
    return all_void_ || (node < void_nodes_.size() && void_nodes_[node]);
  }

 private:
  std::uint64_t version_ = 0;
  std::shared_ptr<const DependencyGraph> graph_;
  std::shared_ptr<const TripwireSql> tripwire_;
  std::shared_ptr<const ShardCatalog> shard_;
  std::vector<std::string> assigned_settings_;
  bool all_void_ = false;
  std::set<std::string> void_names_;  // As name_key() gives them.
  std::vector<bool> void_nodes_;      // By the graph's ids.
};

}  // namespace pgbraid::catalog
