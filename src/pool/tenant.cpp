#include "pgbraid/pool/tenant.h"

#include <bit>
#include <cmath>

#include "pgbraid/pool/pool.h"

namespace pgbraid::pool {
namespace {

// Tenants that hold less of a backend than this are equals, and are served in order of arrival.
constexpr double kFloorLoad = 0.01;
constexpr double kNoLoad = 1e-9;
constexpr Duration kLeastPrecharge = std::chrono::milliseconds(2);
constexpr Duration kMostPrecharge = Tenant::kDecayTime / 4;
// How far a tenant may run ahead of max_rate, which also absorbs late timers.
constexpr Duration kRateBurst = std::chrono::milliseconds(50);
constexpr Duration kFirstBucket = std::chrono::microseconds(32);

double in_decay_times(Duration span) {
  return static_cast<double>(span.count()) / static_cast<double>(Tenant::kDecayTime.count());
}

Duration scaled(Duration span, double factor) {
  return Duration(static_cast<Duration::rep>(static_cast<double>(span.count()) * factor));
}

}  // namespace

TenantFigures Tenant::figures() const {
  TenantFigures figures{.name = name_,
                        .paused = paused(),
                        .active = active_,
                        .waiting = waiting_,
                        .transactions = further_,
                        .refusals = refusals_,
                        .backend_time = Duration(backend_time_),
                        .wait_time = Duration(wait_time_)};
  for (std::size_t bucket = 0; bucket < waits_.size(); ++bucket) {
    figures.waits[bucket] = waits_[bucket];
    figures.transactions += figures.waits[bucket];
  }
  return figures;
}

void Tenant::set_paused(bool paused, Time now) {
  pause_.set(paused, now);
  if (!paused) wake_all();
}

void Tenant::set_rule(const TenantRule& rule) {
  weight_ = rule.weight > 0 ? rule.weight : 1;
  max_queue_ = rule.max_queue;
  wait_timeout_ = rule.wait_timeout;
  const Duration spacing = rule.max_rate > 0
                               ? scaled(std::chrono::seconds(1), 1 / std::max(rule.max_rate, 1e-6))
                               : Duration{};
  if (spacing_.exchange(spacing) != spacing) reserved_until_ = kLongAgo;
  if (max_connections_.exchange(rule.max_connections) != rule.max_connections) wake_all();
}

Duration Tenant::precharge(Time now) {
  const Duration usual = usual_hold_;
  if (usual < kLeastPrecharge) return {};
  add_load(usual, now);
  return usual;
}

void Tenant::charge(Duration held, Duration& precharged, Time now) {
  backend_time_ += held.count();
  const Duration covered = std::min(held, precharged);
  precharged -= covered;
  add_load(held - covered, now);
}

void Tenant::settle(Duration held_in_all, Duration precharged, Time now) {
  add_load(-precharged, now);
  const Duration held = std::min(held_in_all, kMostPrecharge);
  const Duration before = usual_hold_;
  usual_hold_.store(before == Duration{} ? held : (3 * before + held) / 4,
                    std::memory_order_relaxed);
}

double Tenant::load_at(Time virtual_time, Time now) {
  return virtual_time < now - 30 * kDecayTime ? 0 : std::exp(in_decay_times(virtual_time - now));
}

Duration Tenant::lead_of(double load) { return scaled(kDecayTime, std::log(std::max(load, 1.0))); }

double Tenant::increment_of(Duration held) const {
  // The start of a long hold has already decayed: this is close to 1 - exp(-span).
  const double span = in_decay_times(held);
  return std::min(span / (1 + std::abs(span) / 2), 1.0) / (kFloorLoad * weight_);
}

void Tenant::add_load(Duration held, Time now) {
  if (held == Duration{}) return;
  const double added = increment_of(held);
  Time virtual_time = virtual_time_;
  Time next;
  do {
    next =
        now + scaled(kDecayTime, std::log(std::max(load_at(virtual_time, now) + added, kNoLoad)));
  } while (!virtual_time_.compare_exchange_weak(virtual_time, next));
}

void Tenant::raise_virtual_time(Time virtual_time) {
  Time old = virtual_time_;
  while (old < virtual_time && !virtual_time_.compare_exchange_weak(old, virtual_time)) {
  }
}

void Tenant::count_grant(Duration waited, bool first) {
  std::size_t bucket = 0;
  if (waited > Duration{}) {
    wait_time_ += waited.count();
    bucket = std::bit_width(static_cast<std::uint64_t>(waited / kFirstBucket));
  }
  if (first) ++waits_[std::min(bucket, waits_.size() - 1)];
}

Time Tenant::reserve_start(Time now) {
  Time until = reserved_until_;
  while (!reserved_until_.compare_exchange_weak(until, std::max(until, now) + spacing_.load())) {
  }
  return std::max(until, now) - kRateBurst;
}

bool Tenant::has_permit() const {
  const int limit = max_connections_;
  return limit == 0 || active_ < limit;
}

bool Tenant::claim_permit() {
  const int limit = max_connections_;
  int active = active_;
  do {
    if (limit > 0 && active >= limit) return false;
  } while (!active_.compare_exchange_weak(active, active + 1));
  return true;
}

// Counts first and looks at the pause second, so whoever pauses and then reads zero is right.
bool Tenant::take_permit() {
  if (paused() || !claim_permit()) return false;
  if (!paused()) return true;
  return_permit();
  return false;
}

void Tenant::return_permit() {
  do {
    if (any_parked_ && !paused()) {
      const int limit = max_connections_;
      if ((limit == 0 || active_ <= limit) && wake_next(true)) return;
    }
    --active_;
    // A dispatcher that parked meanwhile saw this permit as taken.
  } while (any_parked_ && !paused() && claim_permit());
}

bool Tenant::park(Pool& pool, WorkerId worker, Kind kind) {
  const std::lock_guard lock(mutex_);
  const bool listed = std::any_of(parked_.begin(), parked_.end(), [&](const Parked& other) {
    return other.worker == worker && other.kind == kind && other.pool.lock().get() == &pool;
  });
  if (!listed) parked_.push_back({pool.weak_from_this(), worker, kind});
  any_parked_ = true;
  return paused() || !has_permit();
}

bool Tenant::wake_next(bool permit) {
  const std::lock_guard lock(mutex_);
  bool delivered = false;
  while (!delivered && !parked_.empty()) {
    const Parked& first = parked_.front();
    const auto pool = first.pool.lock();
    delivered = pool && pool->deliver(first.worker, {shared_from_this(), first.kind, permit});
    parked_.erase(parked_.begin());
  }
  any_parked_ = !parked_.empty();
  return delivered;
}

void Tenant::wake_all() {
  std::unique_lock lock(mutex_);
  std::size_t left = parked_.size();  // Dispatchers that are woken may park again meanwhile.
  lock.unlock();
  while (left > 0 && wake_next(false)) --left;
}

}  // namespace pgbraid::pool
