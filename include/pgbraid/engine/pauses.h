#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "pgbraid/engine/shared_database.h"

namespace pgbraid::engine {

// The pauses of databases and tenants that the operator has asked for, and what each covers.
// A database or tenant stays paused while any pause covers it. The Registry's mutex guards this.
//
// A reload only ever adds to what a pause covers. If it let go of a shard or a tenant, a worker
// that has yet to see the new layout would serve its waiting clients by the old one.
class Pauses {
 public:
  using Names = std::set<std::string>;
  using Tenants = std::set<pool::TenantRef>;

  // These three give the databases whose state may have changed; covers() tells what it now is.
  // A sharded database is paused with its shards.
  [[nodiscard]] Names pause_database(const std::string& name, const config::Snapshot& config);
  [[nodiscard]] Result<Names> resume_database(const std::string& name);
  [[nodiscard]] Names cover_new_shards(const config::Snapshot& config);
  [[nodiscard]] bool covers(const std::string& database) const;
  // The database has been removed. Its shards stay paused, each under its own name.
  void forget_database(const std::string& name);

  // These three pause and resume the tenants themselves. `layouts` are those of all databases.
  [[nodiscard]] Result<Tenants> pause_tenant(const std::string& name,
                                             const std::vector<DatabaseLayout>& layouts,
                                             const config::Snapshot& config);
  [[nodiscard]] Result<> resume_tenant(const std::string& name,
                                       const std::vector<DatabaseLayout>& layouts);
  void cover_tenants(const DatabaseLayout& layout, const config::Snapshot& config);

  // The databases, then the tenants, as the operator has named them.
  using Listed = std::pair<std::vector<std::string>, std::vector<std::string>>;
  [[nodiscard]] Listed names() const;

  // A move's pauses are apart from the operator's: neither ends the other.
  void pause_for_move(const Tenants& tenants);
  void resume_after_move(const Tenants& tenants);

 private:
  void refresh(const pool::TenantRef& tenant) const;

  std::multiset<pool::TenantRef> moving_;
  // Both are keyed by the name that the operator gave.
  std::map<std::string, Names> of_databases_;
  std::map<std::string, Tenants> of_tenants_;
};

}  // namespace pgbraid::engine
