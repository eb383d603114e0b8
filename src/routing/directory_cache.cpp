#include "pgbraid/routing/directory_cache.h"

#include <algorithm>
#include <utility>

namespace pgbraid::routing {

DirectoryCache::DirectoryCache(Duration ttl, std::size_t capacity)
    : ttl_(ttl), capacity_(capacity) {}

std::optional<DirectoryCache::Hit> DirectoryCache::find(std::string_view tenant, Time now) {
  const std::lock_guard lock(mutex_);
  return find_locked(tenant, now);
}

DirectoryCache::Next DirectoryCache::wait(std::string_view tenant, Time now, Waiter waiter) {
  std::unique_lock lock(mutex_);
  // Another thread may have stored the answer since the caller's miss.
  const auto hit = find_locked(tenant, now);
  if (!hit && (flights_.size() < capacity_ || flights_.contains(tenant))) {
    const auto [flight, first] = flights_.try_emplace(std::string(tenant));
    flight->second.waiters.push_back(std::move(waiter));
    return first ? Next::kLookUp : Next::kNothing;
  }
  lock.unlock();
  waiter(hit ? Answer(hit->shard) : fail("too many tenant directory lookups are in progress"));
  return Next::kNothing;
}

DirectoryCache::Next DirectoryCache::finish(std::string_view tenant, const Answer& answer,
                                            Time now) {
  std::unique_lock lock(mutex_);
  const auto flight = flights_.find(tenant);
  if (flight == flights_.end()) return Next::kNothing;
  if (answer && std::exchange(flight->second.stale, false)) return Next::kLookUp;
  if (answer) store_locked(tenant, *answer, now);
  const auto waiters = std::move(flight->second.waiters);
  flights_.erase(flight);
  lock.unlock();
  for (const Waiter& waiter : waiters) waiter(answer);
  return Next::kNothing;
}

void DirectoryCache::invalidate(std::string_view tenant) {
  const std::lock_guard lock(mutex_);
  erase_locked(tenant);
  if (const auto flight = flights_.find(tenant); flight != flights_.end())
    flight->second.stale = true;
  generation_.fetch_add(1, std::memory_order_release);
}

void DirectoryCache::invalidate_all() {
  {
    const std::lock_guard lock(mutex_);
    for (auto& flight : flights_) flight.second.stale = true;
  }
  expire_all();
}

void DirectoryCache::expire_all() {
  const std::lock_guard lock(mutex_);
  by_use_.clear();
  entries_.clear();
  generation_.fetch_add(1, std::memory_order_release);
}

std::size_t DirectoryCache::size() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

std::optional<DirectoryCache::Hit> DirectoryCache::find_locked(std::string_view tenant, Time now) {
  const auto found = entries_.find(tenant);
  if (found == entries_.end() || now >= found->second.expires) return std::nullopt;
  const Entry& entry = found->second;
  by_use_.splice(by_use_.begin(), by_use_, entry.use);
  return Hit{entry.shard, entry.expires, generation_.load(std::memory_order_relaxed)};
}

void DirectoryCache::store_locked(std::string_view tenant, std::optional<std::size_t> shard,
                                  Time now) {
  erase_locked(tenant);
  if (tenant.size() > kLongestStoredKey) return;
  const Time expires = now + (shard ? ttl_ : std::min(ttl_, kUnknownTtl));
  const auto stored = entries_.emplace(tenant, Entry{shard, expires, {}}).first;
  stored->second.use = by_use_.insert(by_use_.begin(), &stored->first);
  if (entries_.size() > capacity_) erase_locked(*by_use_.back());
}

void DirectoryCache::erase_locked(std::string_view tenant) {
  const auto found = entries_.find(tenant);
  if (found == entries_.end()) return;
  by_use_.erase(found->second.use);
  entries_.erase(found);
}

}  // namespace pgbraid::routing
