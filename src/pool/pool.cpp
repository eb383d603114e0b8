#include "pgbraid/pool/pool.h"

#include <utility>

#include "budget.h"
#include "pgbraid/pool/tenant.h"

namespace pgbraid::pool {
namespace {

constexpr int kParallelConnects = 4;

}  // namespace

Pool::Pool(unsigned workers, const Limits& limits, const Caps& caps)
    : posts_(workers),
      server_cap_(caps.server.get()),
      nobody_(std::make_shared<Tenant>("")),
      limits_(limits) {
  for (const auto* cap : {&caps.database, &caps.user, &caps.server}) {
    if (*cap) caps_.push_back(*cap);
  }
}

void Pool::set_limits(const Limits& limits) {
  {
    const std::lock_guard lock(mutex_);
    if (limits_ == limits) return;
    limits_ = limits;
    ++limits_version_;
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
  return std::max(pause_.resumed_at(), tenant != nullptr ? tenant->pause_.resumed_at() : kLongAgo);
}

bool Pool::holds_pinned(const Tenant* tenant) const {
  return pause_.holds_pinned() || (tenant != nullptr && tenant->pause_.holds_pinned());
}

void Pool::vacate(Time now) {
  vacated_at_ = now;
  ++limits_version_;  // The lanes then look at their idle members afresh.
  wake_all();
}

int Pool::idle() const {
  int sum = 0;
  for (const Post& post : posts_) sum += post.idle;
  return sum;
}

void Pool::reconnect() {
  {
    const std::lock_guard lock(mutex_);
    ++generation_;
    outdated_members_ += std::exchange(current_members_, 0);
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
  return outdated_members_;
}

std::string Pool::login_error() const {
  const std::lock_guard lock(mutex_);
  return login_error_;
}

void Pool::note_server_full() {
  if (server_cap_ != nullptr && established_ == 0) Budget::close_an_idle_member(*server_cap_);
}

Slot Pool::try_dedicated_slot() { return Budget::acquire(*this, {.dedicated = true}).slot; }

void Pool::wake(WorkerId worker) {
  Post& post = posts_[worker];
  if (post.woken.exchange(true)) return;
  const std::lock_guard lock(mutex_);
  if (post.host != nullptr) post.host->wake(worker);
}

void Pool::wake_all() {
  for (WorkerId worker = 0; worker < posts_.size(); ++worker) wake(worker);
}

void Pool::deliver(WorkerId worker, Slot slot, bool dedicated) {
  {
    const std::lock_guard lock(mutex_);
    posts_[worker].slots[dedicated ? 1 : 0] = std::move(slot);
    posts_[worker].has_mail = true;
  }
  wake(worker);
}

bool Pool::deliver(WorkerId worker, Admission admission) {
  {
    const std::lock_guard lock(mutex_);
    if (posts_[worker].host == nullptr) return false;
    posts_[worker].admissions.push_back(std::move(admission));
    posts_[worker].has_mail = true;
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
  ++current_members_;
  return generation_.load();
}

void Pool::connected(std::uint64_t generation) {
  {
    const std::lock_guard lock(mutex_);
    if (generation != generation_) return;
    ++established_;
    --connecting_;
    clear_failure();
  }
  wake_all();
}

void Pool::connect_failed(std::uint64_t generation, Time began, OpenFailure kind, std::string error,
                          Time now) {
  {
    const std::lock_guard lock(mutex_);
    if (generation != generation_) return;
    login_error_ = std::move(error);
    connects_.note_failure(kind, began, now, limits_.login_retry);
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
  if (established && generation == generation_) --established_;
  --(generation == generation_ ? current_members_ : outdated_members_);
}

}  // namespace pgbraid::pool
