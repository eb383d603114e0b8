#include "pgbraid/pool/pool.h"

#include <utility>

#include "budget.h"
#include "pgbraid/pool/tenant.h"

namespace pgbraid::pool {
namespace {

constexpr int kParallelConnects = 4;

}  // namespace

Pool::Pool(unsigned workers, const Limits& limits, const Caps& caps)
    : state{std::vector<WorkerStatus>(workers), std::make_shared<Tenant>("")},
      server_cap_(caps.server.get()),
      limits_(limits) {
  for (const auto* cap : {&caps.database, &caps.user, &caps.server}) {
    if (*cap) state.caps.push_back(*cap);
  }
}

void Pool::set_limits(const Limits& limits) {
  {
    const std::lock_guard lock(mutex_);
    if (limits_ == limits) return;
    limits_ = limits;
    ++state.limits_version;
  }
  wake_all();
}

Limits Pool::limits() const {
  const std::lock_guard lock(mutex_);
  return limits_;
}

void Pool::set_paused(bool paused, Time now) {
  if (pause_.set(paused, now)) wake_all();
}

Time Pool::resumed_at(const Tenant* tenant) const {
  return std::max(pause_.resumed_at(),
                  tenant != nullptr ? tenant->pause_state().resumed_at() : kLongAgo);
}

bool Pool::holds_pinned(const Tenant* tenant) const {
  return pause_.holds_pinned() || (tenant != nullptr && tenant->pause_state().holds_pinned());
}

void Pool::vacate(Time now) {
  state.vacated_at = now;
  ++state.limits_version;  // The dispatchers then look at their idle connections afresh.
  wake_all();
}

int Pool::idle() const {
  int sum = 0;
  for (const WorkerStatus& status : state.workers) sum += status.idle;
  return sum;
}

void Pool::reconnect() {
  {
    const std::lock_guard lock(mutex_);
    ++state.generation;
    outdated_connections_ += std::exchange(current_connections_, 0);
    connecting_ = 0;
    established_ = 0;
    clear_failure();
  }
  wake_all();
}

void Pool::retry_soon() {
  if (!connects_.rejected()) return;
  {
    const std::lock_guard lock(mutex_);
    if (!connects_.retry_soon()) return;
  }
  wake_all();
}

int Pool::close_needed() const {
  const std::lock_guard lock(mutex_);
  return outdated_connections_;
}

std::string Pool::login_error() const {
  const std::lock_guard lock(mutex_);
  return login_error_;
}

void Pool::note_server_full() {
  if (server_cap_ != nullptr && established_ == 0) Budget::close_an_idle_connection(*server_cap_);
}

bool Pool::close_a_spare_connection() {
  if (established_ < 2) return false;
  for (WorkerId worker = 0; worker < state.workers.size(); ++worker) {
    if (state.workers[worker].idle == 0) continue;
    state.workers[worker].close_one_idle = true;
    wake(worker);
    return true;
  }
  return false;
}

void Pool::note_silence(std::uint64_t run, std::string error, Time now) {
  const std::lock_guard lock(mutex_);
  if (run != connects_.run()) return;
  login_error_ = std::move(error);
  connects_.note_silence(now);
}

void Pool::note_check(std::uint64_t run, std::string error) {
  {
    const std::lock_guard lock(mutex_);
    if (run != connects_.run()) return;
    login_error_ = std::move(error);
    if (!login_error_.empty()) return;
    clear_failure();
  }
  wake_all();
}

Slot Pool::try_dedicated_slot() { return Budget::acquire(*this, {.dedicated = true}).slot; }

Slot Pool::force_slot(bool dedicated) { return Budget::force(*this, dedicated); }

bool Pool::within_limits() const {
  const Limits own = limits();
  return (own.size == 0 || state.slots <= own.size + own.reserve) &&
         std::ranges::none_of(state.caps, [](const auto& cap) {
           return cap->limit() > 0 && cap->used() > cap->limit();
         });
}

std::uint64_t Pool::adopt_connection() {
  const std::lock_guard lock(mutex_);
  ++current_connections_;
  ++established_;
  return state.generation;
}

void Pool::set_host(WorkerId worker, DispatcherHost* host) {
  const std::lock_guard lock(mutex_);
  state.workers[worker].host = host;
  state.workers[worker].woken = false;
}

void Pool::swap_inbox(WorkerId worker, Inbox& empty) {
  const std::lock_guard lock(mutex_);
  state.workers[worker].has_mail = false;
  std::swap(state.workers[worker].inbox, empty);
}

void Pool::wake(WorkerId worker) {
  WorkerStatus& status = state.workers[worker];
  if (status.woken.exchange(true)) return;
  const std::lock_guard lock(mutex_);
  if (status.host != nullptr) status.host->wake(worker);
}

void Pool::wake_all() {
  for (WorkerId worker = 0; worker < state.workers.size(); ++worker) wake(worker);
}

void Pool::deliver(WorkerId worker, Slot slot, bool dedicated) {
  {
    const std::lock_guard lock(mutex_);
    Inbox& inbox = state.workers[worker].inbox;
    (dedicated ? inbox.dedicated_slot : inbox.pooled_slot) = std::move(slot);
    state.workers[worker].has_mail = true;
  }
  wake(worker);
}

bool Pool::deliver(WorkerId worker, TenantWakeup wakeup) {
  {
    const std::lock_guard lock(mutex_);
    if (state.workers[worker].host == nullptr) return false;
    state.workers[worker].inbox.wakeups.push_back(std::move(wakeup));
    state.workers[worker].has_mail = true;
  }
  wake(worker);
  return true;
}

// Until a login has worked there is one attempt at a time, so a bad password is tried only once.
bool Pool::has_room_to_connect() const {
  return connecting_ < (connects_.failing() || established_ == 0 ? 1 : kParallelConnects);
}

std::optional<std::uint64_t> Pool::begin_connect(Time now) {
  const std::lock_guard lock(mutex_);
  if (paused() || now < connects_.retry_at() || !has_room_to_connect()) return std::nullopt;
  connects_.note_attempt(now);
  ++connecting_;
  ++current_connections_;
  return state.generation.load();
}

void Pool::connected(std::uint64_t generation) {
  {
    const std::lock_guard lock(mutex_);
    if (generation != state.generation) return;
    ++established_;
    --connecting_;
    clear_failure();
  }
  wake_all();
}

void Pool::connect_failed(const Opening& opening, OpenFailure kind, std::string error, Time now) {
  {
    const std::lock_guard lock(mutex_);
    if (opening.generation != state.generation) return;
    login_error_ = std::move(error);
    connects_.note_failure(kind, opening.began, now, limits_.login_retry);
    --connecting_;
  }
  wake_all();
}

void Pool::clear_failure() {
  connects_.clear();
  login_error_.clear();
}

void Pool::forget(std::uint64_t generation, bool established) {
  const std::lock_guard lock(mutex_);
  if (established && generation == state.generation) --established_;
  --(generation == state.generation ? current_connections_ : outdated_connections_);
}

}  // namespace pgbraid::pool
