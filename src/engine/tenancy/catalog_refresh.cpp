#include "pgbraid/engine/tenancy/catalog_refresh.h"

#include <algorithm>

#include "pgbraid/engine/catalog_check.h"
#include "pgbraid/engine/client.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {
namespace {

// A check may run on any worker, and its snapshot is built off the loops, so its end is polled.
constexpr Duration kCheckPollPeriod = std::chrono::milliseconds(2);
constexpr Duration kRestBetweenChecks = std::chrono::milliseconds(10);

bool is_pointless_to_await(const Target& shard, Time since) {
  const SharedDatabase& database = *shard.database().shared;
  return database.catalog.confirmed_at() >= since || database.catalog.refused() ||
         database.paused || !shard.live();
}

}  // namespace

CatalogRefresh::CatalogRefresh(Worker& worker)
    : worker_(worker), timer_(worker.loop(), [this] { poll(); }) {
  internal = true;
}

void CatalogRefresh::demand(const Target& shard, const Demand& demand) {
  const auto same = std::ranges::find(demands_, demand.client, &Demand::client);
  if (same == demands_.end()) {
    demands_.push_back(demand);
  } else if (demand.client != 0) {
    *same = demand;
  }
  if (!shard_) shard_ = shard;
  if (!timer_.active()) timer_.repeat(kCheckPollPeriod);
}

void CatalogRefresh::poll() {
  const Time now = worker_.now();
  const Target shard = shard_.value();
  std::erase_if(demands_, [&](const Demand& demand) {
    if (now < demand.deadline && !is_pointless_to_await(shard, demand.since)) return false;
    worker_.loop().defer([&worker = worker_, id = demand.client] {
      if (Client* client = worker.client(id)) client->on_catalog_checked();
    });
    return true;
  });
  if (demands_.empty()) {
    leave_queue();
    shard_.reset();
    return timer_.stop();
  }
  const auto* primary = shard.primary();
  if (primary == nullptr || *primary == queued_at_ || now < next_attempt_ ||
      shard.database().shared->catalog.claimed()) {
    return;
  }
  leave_queue();
  queued_at_ = *primary;
  queued_at_->dispatcher().enqueue(*this, now);
}

void CatalogRefresh::leave_queue() {
  if (queued_at_) std::exchange(queued_at_, nullptr)->dispatcher().remove(*this);
}

void CatalogRefresh::on_granted(Server& server) {
  queued_at_.reset();
  next_attempt_ = worker_.now() + kRestBetweenChecks;
  const bool started = start_first_catalog_check(
      server, [&loop = worker_.loop()](io::Task build) { loop.compute(std::move(build)); });
  if (!started) server.release();
}

void refresh_catalog_soon(const Target& shard) {
  const Time now = shard.pools().front()->worker.now();
  if (!is_pointless_to_await(shard, now))
    shard.database().catalog_refresh().demand(shard, {now, now + CatalogRefresh::kPatience});
}

bool CatalogWait::must_wait(const Target& shard, std::uint64_t client, Time since) {
  if (is_pointless_to_await(shard, since)) return false;
  const Time now = shard.pools().front()->worker.now();
  if (began_ < since) began_ = now;
  const Time deadline = began_ + CatalogRefresh::kPatience;
  if (now >= deadline) return false;
  shard.database().catalog_refresh().demand(shard, {since, deadline, client});
  return true;
}

}  // namespace pgbraid::engine
