#include "budget.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace pgbraid::pool {
namespace {

using namespace std::chrono_literals;

// A pool with one connection more than a claimant keeps a connection for `busy` after opening it,
// or for `idle` after its last use. Otherwise the two pools would trade it back and forth.
struct GracePeriod {
  Duration busy;
  Duration idle;
};
constexpr GracePeriod kAgainstEmptyPool = {100ms, 10ms};
constexpr GracePeriod kAgainstSmallerPool = {1s, 60ms};
// How long an idle connection is kept from pools that already hold nearly the whole cap, provided
// that they keep finishing requests on what they have.
constexpr Duration kLinger = 1s;

}  // namespace

Slot& Slot::operator=(Slot&& other) noexcept {
  if (this != &other) {
    reset();
    pool_ = std::move(other.pool_);
    dedicated_ = other.dedicated_;
    closing_ = other.closing_;
  }
  return *this;
}

void Slot::reset() {
  if (!pool_) return;
  Budget::free(*this);
  pool_.reset();
}

void Cap::set_limit(int limit) { Budget::set_limit(*this, limit); }

std::mutex& Budget::mutex() {
  static std::mutex instance;
  return instance;
}

void Budget::note_progress(const Pool& pool, Time now) {
  for (const auto& cap : pool.state.caps)
    cap->claimant_progress_.store(now, std::memory_order_relaxed);
}

bool Budget::any_full(const Pool& pool) {
  return std::any_of(pool.state.caps.begin(), pool.state.caps.end(),
                     [](auto& cap) { return cap->full(); });
}

bool Budget::any_owed(const Pool& pool) {
  return std::ranges::any_of(pool.state.caps, [](auto& cap) { return cap->owed_ > 0; });
}

Budget::Answer Budget::acquire(Pool& pool, const Request& request) {
  const std::lock_guard lock(mutex());
  if (!request.dedicated && pool.state.slots + pool.state.claims >= request.size_allowed) return {};
  if (!request.may_claim && any_full(pool)) return {};
  if (!request.dedicated) ++pool.state.claims;
  Slot slot = advance({pool.shared_from_this(), request.worker, request.dedicated, request.now}, 0);
  settle(pool);
  const bool claimed = !slot;
  return {std::move(slot), claimed};
}

Slot Budget::force(Pool& pool, bool dedicated) {
  const std::lock_guard lock(mutex());
  if (!dedicated) ++pool.state.claims;
  for (const auto& cap : pool.state.caps) ++cap->used_;
  Slot slot = make_slot(pool, dedicated);
  settle(pool);
  pool.wake_all();
  return slot;
}

// Takes a unit of each remaining cap, or leaves the claim in line at the first that is full.
Slot Budget::advance(Cap::Claim claim, std::size_t first_cap) {
  Pool& pool = *claim.pool;
  for (std::size_t i = first_cap; i < pool.state.caps.size(); ++i) {
    Cap& cap = *pool.state.caps[i];
    if (cap.full()) {
      cap.claims_.push_back(std::move(claim));
      return {};
    }
    ++cap.used_;
  }
  return make_slot(pool, claim.dedicated);
}

Slot Budget::make_slot(Pool& pool, bool dedicated) {
  Slot slot;
  slot.pool_ = pool.shared_from_this();
  slot.dedicated_ = dedicated;
  if (dedicated) {
    ++pool.state.dedicated;
    return slot;
  }
  --pool.state.claims;
  ++pool.state.staying;
  if (pool.state.slots++ == 0) {
    for (const auto& cap : pool.state.caps) cap->holders_.push_back(&pool);
  }
  return slot;
}

bool Budget::withdraw(Pool& pool, WorkerId worker, bool dedicated) {
  const std::lock_guard lock(mutex());
  for (std::size_t i = 0; i < pool.state.caps.size(); ++i) {
    const auto removed = pool.state.caps[i]->claims_.remove_if([&](const Cap::Claim& claim) {
      return claim.pool.get() == &pool && claim.worker == worker && claim.dedicated == dedicated;
    });
    if (removed == 0) continue;
    for (std::size_t held = 0; held < i; ++held) --pool.state.caps[held]->used_;
    if (!dedicated) --pool.state.claims;
    settle(pool);
    pool.wake_all();
    return true;
  }
  return false;
}

void Budget::mark_closing(Slot& slot, Time now) {
  const std::lock_guard lock(mutex());
  if (slot && !slot.closing_) begin_closing(slot, now);
}

void Budget::begin_closing(Slot& slot, Time now) {
  Pool& pool = *slot.pool_;
  slot.closing_ = true;
  --pool.state.staying;
  for (const auto& cap : pool.state.caps) {
    ++cap->closing_;
    // The pool goes to the back of the line, or it would win back the slot it gives up.
    for (Cap::Claim& claim : cap->claims_) {
      if (claim.pool.get() == &pool && !claim.dedicated) claim.since = now;
    }
    publish(*cap);
  }
}

void Budget::free(Slot& slot) {
  const std::lock_guard lock(mutex());
  Pool& pool = *slot.pool_;
  const bool last = !slot.dedicated_ && --pool.state.slots == 0;
  if (slot.dedicated_) --pool.state.dedicated;
  if (!slot.dedicated_ && !slot.closing_) --pool.state.staying;
  for (const auto& cap : pool.state.caps) {
    --cap->used_;
    if (slot.closing_) --cap->closing_;
    if (last) std::erase(cap->holders_, &pool);
  }
  settle(pool);
  pool.wake_all();
}

void Budget::set_limit(Cap& cap, int limit) {
  const std::lock_guard lock(mutex());
  if (cap.limit_.exchange(limit) == limit) return;
  serve(cap);
  publish(cap);
}

void Budget::close_an_idle_connection(const Cap& cap) {
  const std::lock_guard lock(mutex());
  Pool* donor = nullptr;
  WorkerId donor_worker = 0;
  int most_idle = 0;
  for (Pool* pool : cap.holders_) {
    for (WorkerId worker = 0; worker < pool->state.workers.size(); ++worker) {
      const WorkerStatus& status = pool->state.workers[worker];
      const int idle = status.idle;
      if (idle <= most_idle || status.close_one_idle ||
          pool->state.staying <= pool->limits().min_size)
        continue;
      donor = pool;
      donor_worker = worker;
      most_idle = idle;
    }
  }
  if (donor == nullptr) return;
  donor->state.workers[donor_worker].close_one_idle = true;
  donor->wake(donor_worker);
}

void Budget::settle(const Pool& pool) {
  for (const auto& cap : pool.state.caps) serve(*cap);
  for (const auto& cap : pool.state.caps) publish(*cap);
}

int Budget::size_of(const Cap::Claim& claim) {
  return claim.dedicated ? 0 : claim.pool->state.staying.load();
}

void Budget::serve(Cap& cap) {
  while (!cap.full() && !cap.claims_.empty()) {
    const auto first =
        std::min_element(cap.claims_.begin(), cap.claims_.end(), [](auto& a, auto& b) {
          return std::pair(size_of(a), a.since) < std::pair(size_of(b), b.since);
        });
    const Cap::Claim claim = std::move(*first);
    cap.claims_.erase(first);
    Pool& pool = *claim.pool;
    std::size_t index = 0;
    while (pool.state.caps[index].get() != &cap) ++index;
    if (Slot slot = advance(claim, index)) {
      pool.deliver(claim.worker, std::move(slot), claim.dedicated);
    }
    for (const auto& other : pool.state.caps) {
      if (other.get() != &cap) publish(*other);
    }
  }
}

// Summarises the claims, so that dispatchers can tell without the lock whether to close a
// connection.
void Budget::publish(Cap& cap) {
  std::pair<int, Time> smallest_claimant = {0, kNever};
  int as_small = 0;
  double held = 0;
  for (const Cap::Claim& claim : cap.claims_) {
    const std::pair need(size_of(claim), claim.since);
    if (as_small == 0 || need.first < smallest_claimant.first) {
      smallest_claimant = need;
      as_small = 1;
    } else if (need.first == smallest_claimant.first) {
      smallest_claimant = std::min(smallest_claimant, need);
      ++as_small;
    }
    if (!claim.dedicated) held += static_cast<double>(need.first) / claim.pool->state.claims;
  }
  const int excess = cap.limit_ > 0 ? std::max(cap.used_ - cap.limit_, 0) : 0;
  const bool over = excess > cap.closing_;
  cap.smallest_claimant_size_ = over ? -1 : smallest_claimant.first;
  cap.smallest_claimant_since_ = smallest_claimant.second;
  cap.held_by_claimants_ = static_cast<int>(std::lround(held));
  cap.owed_ = excess + as_small - cap.closing_;
  if (cap.owed_ <= 0) return;
  for (Pool* pool : cap.holders_) {
    for (WorkerId worker = 0; worker < pool->state.workers.size(); ++worker) {
      if (pool->state.workers[worker].idle > 0) pool->wake(worker);
    }
  }
}

Time Budget::shed_time(const Pool& pool, Time opened_at, Time idle_since) {
  Time soonest = kNever;
  for (const auto& cap : pool.state.caps) {
    if (cap->owed_ <= 0) continue;
    const int smallest_claimant = cap->smallest_claimant_size_;
    const int lead = pool.state.staying - smallest_claimant;
    if (lead >= 2) return kLongAgo;
    if (lead == 1 && smallest_claimant == 0) {
      soonest = std::min(
          {soonest, opened_at + kAgainstEmptyPool.busy, idle_since + kAgainstEmptyPool.idle});
      continue;
    }
    const Time need_since = cap->smallest_claimant_since_;
    if (lead == 1 && need_since != kNever) {
      soonest = std::min(soonest, std::max(opened_at, need_since) + kAgainstSmallerPool.busy);
    }
    const int limit = cap->limit_;
    const bool linger = lead <= 0 && cap->held_by_claimants_ >= limit - headroom(limit);
    const Time from = linger ? std::max(idle_since, cap->claimant_progress_.load()) : idle_since;
    soonest = std::min({soonest, from + kAgainstSmallerPool.idle, idle_since + kLinger});
  }
  return soonest;
}

bool Budget::try_shed(Slot& slot, Time opened_at, Time idle_since, Time now) {
  const std::lock_guard lock(mutex());
  if (shed_time(*slot.pool_, opened_at, idle_since) > now) return false;
  begin_closing(slot, now);
  return true;
}

}  // namespace pgbraid::pool
