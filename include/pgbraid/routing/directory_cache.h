#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/clock.h"
#include "pgbraid/base/result.h"
#include "pgbraid/config/snapshot.h"

namespace pgbraid::routing {

// Remembers what a tenant directory answered. Thread-safe; the caller runs the queries.
// Shards are indexes into one ShardMap: make a new cache when the map's shards change.
//
// Invariant: no answer is stored or delivered if its tenant was invalidated after its lookup began.
class DirectoryCache {
 public:
  // A shard, nothing for a tenant that the directory lacks, or why the lookup failed.
  using Answer = Result<std::optional<std::size_t>>;
  // Called once, with no lock held, on the thread that has the answer.
  using Waiter = std::function<void(const Answer&)>;
  enum class Next : std::uint8_t { kNothing, kLookUp };

  struct Hit {
    std::optional<std::size_t> shard;
    Time expires;
    std::uint64_t generation = 0;
  };

  static constexpr std::size_t kDefaultCapacity = 200'000;
  // Clients choose the keys, so longer ones are looked up each time and cost no memory.
  static constexpr std::size_t kLongestStoredKey = 512;
  // An unknown tenant may be signing up right now, so that answer is kept only this long.
  static constexpr Duration kUnknownTtl = std::chrono::seconds(1);

  // `capacity` bounds the stored answers and, separately, the lookups in flight.
  explicit DirectoryCache(Duration ttl, std::size_t capacity = kDefaultCapacity);

  [[nodiscard]] std::optional<Hit> find(std::string_view tenant, Time now);
  // Whether a hit that the caller kept still holds. Takes no lock.
  [[nodiscard]] bool still_good(const Hit& hit, Time now) const {
    return now < hit.expires && hit.generation == generation_.load(std::memory_order_acquire);
  }

  // After a miss. kLookUp goes to one caller, who must run the query and then call finish(),
  // even if its own client has gone.
  [[nodiscard]] Next wait(std::string_view tenant, Time now, Waiter waiter);
  // Tells the waiters, or returns kLookUp if the answer may be stale: run the query again.
  [[nodiscard]] Next finish(std::string_view tenant, const Answer& answer, Time now);

  // `tenant` is spelt as TenantKey::text().
  void invalidate(std::string_view tenant);
  // Also call this whenever notifications may have been missed.
  void invalidate_all();
  // Drops the stored answers, as if they had aged. Lookups that are under way still count.
  void expire_all();

  [[nodiscard]] std::size_t size() const;

 private:
  struct Entry {
    std::optional<std::size_t> shard;
    Time expires;
    std::list<const std::string*>::iterator use;
  };
  struct Flight {
    std::vector<Waiter> waiters;
    bool stale = false;
  };

  std::optional<Hit> find_locked(std::string_view tenant, Time now);
  void store_locked(std::string_view tenant, std::optional<std::size_t> shard, Time now);
  void erase_locked(std::string_view tenant);

  const Duration ttl_;
  const std::size_t capacity_;
  std::atomic<std::uint64_t> generation_{0};  // Written under mutex_.
  mutable std::mutex mutex_;                  // Guards everything below.
  config::NameMap<Entry> entries_;
  std::list<const std::string*> by_use_;  // Keys of entries_, most recently used first.
  config::NameMap<Flight> flights_;
};

}  // namespace pgbraid::routing
