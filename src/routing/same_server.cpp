#include "pgbraid/routing/same_server.h"

#include <algorithm>

#include "pgbraid/base/text.h"

namespace pgbraid::routing {
namespace {

std::string canonical_host(const config::Endpoint& endpoint) {
  std::string host = lower(endpoint.host);
  if (host.ends_with('.')) host.pop_back();
  return endpoint.is_unix() || host == "127.0.0.1" || host == "::1" ? "localhost" : host;
}

}  // namespace

bool may_be_same_server(const config::Endpoint& one, const config::Endpoint& other) {
  return one.port == other.port && canonical_host(one) == canonical_host(other);
}

bool became_home_shard(const config::Database& before, const config::Database& after,
                       const config::Snapshot& config_after) {
  if (before.sharded() || !after.sharded()) return false;
  const config::DatabasePtr home = config_after.database(after.shards[after.home()].name);
  return home && home->dbname == before.dbname &&
         std::ranges::is_permutation(home->endpoints, before.endpoints, may_be_same_server);
}

}  // namespace pgbraid::routing
