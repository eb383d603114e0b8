#include "pgbraid/engine/tenancy/client_type_ids.h"

#include <algorithm>

#include "pgbraid/engine/tenancy/home_shard.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {
namespace {

std::shared_ptr<const catalog::ShardCatalog> shard_catalog_of(LocalPool& pool) {
  pool.refresh(pool.worker.now());
  return pool.context.snapshot ? pool.context.snapshot->shard() : nullptr;
}

}  // namespace

const Target& ClientTypeIds::source(const Account& account) const {
  const auto named = std::ranges::find_if(account.targets(), [this](const Target& target) {
    return target.database().shared->name == source_;
  });
  return named != account.targets().end() ? *named : home_shard_of(account);
}

bool ClientTypeIds::differ_in(const Account& account, const LocalPool& pool) {
  if (!account.database->config().sharded()) return false;
  if (source_.empty()) source_ = home_shard_of(account).database().shared->name;
  return !pool.database->stands_for(source(account).database());
}

catalog::TypeMap ClientTypeIds::map(const RoutedClient& routed) const {
  const Target& home = source(routed.account);
  LocalPool& home_pool = *home.pools().front();
  catalog::TypeMap map{shard_catalog_of(routed.pool), shard_catalog_of(home_pool)};
  map.shard_checked = routed.pool.context.snapshot_confirmed_at >= routed.asked_at;
  map.home_settled = home_pool.context.snapshot_current;
  // Only a shard's own clients keep its snapshot up to date, and the home shard may have none.
  if (map.home && !map.home_settled) refresh_catalog_soon(home);
  return map;
}

bool ClientTypeIds::must_wait(const RoutedClient& routed, const catalog::TypeMiss& miss,
                              CatalogWait& wait) const {
  const auto awaits = [&](const Target& shard) {
    return wait.must_wait(shard, routed.client.id, routed.asked_at);
  };
  bool waits = awaits(source(routed.account));
  for (const Target& shard : routed.account.targets()) {
    if (miss.doubts_shard() && &shard.database() == routed.pool.database.get())
      waits |= awaits(shard);
  }
  return waits;
}

bool ClientTypeIds::ready(const RoutedClient& routed) const {
  const catalog::TypeMap types = map(routed);
  if (!types.home) refresh_catalog_soon(source(routed.account));
  return types.home && types.shard;
}

}  // namespace pgbraid::engine
