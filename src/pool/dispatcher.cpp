#include "pgbraid/pool/dispatcher.h"

#include "balancer.h"
#include "idle_set.h"
#include "idle_transactions.h"
#include "pin_evictor.h"
#include "supply.h"

namespace pgbraid::pool {
namespace {

// A gate also opens when light work stops coming or a connection is lost, which wakes nobody.
constexpr Duration kGateRetry = std::chrono::milliseconds(10);

}  // namespace

// Each part refers only to those above it.
struct Dispatcher::Parts {
  Parts(std::shared_ptr<Pool> owner, WorkerId worker, DispatcherHost& host)
      : pool(std::move(owner)), context{*pool, worker, host} {}

  [[nodiscard]] int own_load() const { return queue.ready() + leases.requests(); }

  const std::shared_ptr<Pool> pool;
  WorkerContext context;
  WaitQueue queue{*pool, context.worker};
  ConnectionSet connections{context};
  IdleSet idle{context, connections};
  Leases leases{context, connections};
  IdleTransactions idle_transactions{context, connections, leases};
  Scheduler scheduler{context, queue, leases};
  Balancer balancer{context, connections, scheduler};
  Supply supply{context, connections, queue};
  WaitLimits wait_limits{context, queue};
  PinEvictor pin_evictor{context, connections, wait_limits};
  Inbox inbox;  // This is empty between dispatches, and kept for its memory.
};

Dispatcher::Dispatcher(std::shared_ptr<Pool> pool, WorkerId worker, DispatcherHost& host)
    : parts_(std::make_unique<Parts>(std::move(pool), worker, host)) {
  parts_->pool->set_host(worker, &host);
}

Dispatcher::~Dispatcher() {
  parts_->pool->set_host(parts_->context.worker, nullptr);
  parts_->supply.withdraw_claims();
  read_inbox();
  parts_->scheduler.return_passes();
  parts_->balancer.publish({}, 0);
}

PooledConnection* Dispatcher::try_acquire(Waiter& waiter, Time now) {
  Parts& parts = *parts_;
  if (parts.idle.empty() || parts.queue.size() > 0 || waiter.dedicated ||
      parts.context.shared.wanting_workers > 0 || parts.idle.closing_due(now)) {
    return nullptr;
  }
  PooledConnection& connection = parts.idle.prefer_own(waiter, parts.idle.pick(now), now);
  if (parts.idle.needs_check(connection, now) ||
      !parts.scheduler.grant_at_once(waiter, connection, now)) {
    return nullptr;
  }
  parts.context.ask_dispatch();
  return &connection;
}

PooledConnection* Dispatcher::take_idle(Time now) {
  if (parts_->idle.empty() || parts_->idle.closing_due(now)) return nullptr;
  PooledConnection& connection = parts_->connections.idle().back();
  parts_->leases.begin(connection, Gate::kNone, now);
  parts_->leases.add_request(connection, nullptr, nullptr, now);
  parts_->context.ask_dispatch();
  return &connection;
}

void Dispatcher::enqueue(Waiter& waiter, Time now) {
  waiter.begin_waiting(now);
  parts_->queue.push(waiter, parts_->scheduler.observe(waiter, now), false);
  parts_->wait_limits.on_queued(waiter);
  parts_->context.ask_dispatch();
}

void Dispatcher::requeue(Waiter& waiter, Time now) {
  parts_->queue.push(waiter, parts_->scheduler.observe(waiter, now), true);
  parts_->wait_limits.on_queued(waiter);
  parts_->context.ask_dispatch();
}

void Dispatcher::remove(Waiter& waiter) {
  if (!waiter.queued()) return;
  parts_->queue.erase(waiter);
  parts_->wait_limits.on_removed(waiter);
  parts_->context.ask_dispatch();
}

Waiter* Dispatcher::take_companion() { return parts_->scheduler.take_companion(); }

int Dispatcher::load() const {
  int load = parts_->own_load();
  for (const WorkerStatus& each : parts_->context.shared.workers) {
    if (&each != &parts_->context.status) load += each.load.load(std::memory_order_relaxed);
  }
  return load;
}

// Other workers' cache lines are read only if they can change the answer.
bool Dispatcher::load_exceeds(int requests) const {
  return parts_->own_load() > requests || load() > requests;
}

int Dispatcher::capacity() const { return parts_->context.capacity(); }

bool Dispatcher::busy() const {
  const int capacity = parts_->context.capacity();
  return capacity > 0 && load_exceeds(capacity);
}

bool Dispatcher::has_idle() const {
  if (parts_->pool->paused()) return false;
  if (parts_->idle.size() > parts_->queue.ready()) return true;
  const int capacity = parts_->context.capacity();
  return capacity == 0 || !load_exceeds(capacity - 1);
}

int Dispatcher::waiting() const { return parts_->queue.size(); }

DispatcherCounts Dispatcher::counts(Time now) const {
  ConnectionSet& connections = parts_->connections;
  DispatcherCounts counts{.waiting = waiting(),
                          .checking = connections.checking(),
                          .active = connections.in_use(),
                          .pinned = connections.pinned(),
                          .opening = connections.opening()};
  parts_->queue.for_each([&](const Waiter& waiter) {
    counts.oldest_wait = std::max(counts.oldest_wait, now - waiter.waiting_since());
  });
  for (const PooledConnection& connection : connections.idle())
    ++(parts_->idle.needs_check(connection, now) ? counts.used : counts.idle);
  return counts;
}

void Dispatcher::release(PooledConnection& connection, Time now) {
  parts_->leases.end(connection, now);
  parts_->idle.add(connection, now);
}

void Dispatcher::opened(PooledConnection& connection, Time now) {
  parts_->connections.note_opened(connection, now);
  parts_->idle.add(connection, now);
}

void Dispatcher::open_failed(PooledConnection& connection, OpenFailure kind, std::string error,
                             Time now) {
  parts_->connections.note_open_failed(connection, kind, std::move(error), now);
}

void Dispatcher::lost(PooledConnection& connection, Time now) {
  if (connection.state() == PooledConnection::State::kGone) return;
  if (connection.state() == PooledConnection::State::kOpening)
    return open_failed(connection, OpenFailure::kUnreachable, parts_->pool->login_error(), now);
  parts_->leases.end(connection, now);
  parts_->connections.drop(connection, now);
}

void Dispatcher::adopt(PooledConnection& connection, Waiter& waiter, Time now) {
  waiter.begin_waiting(now);
  if (waiter.tenant) waiter.tenant->force_permit();
  parts_->connections.adopt(connection, now);
  parts_->leases.begin(connection, Gate::kNone, now);
  parts_->leases.add_request(connection, waiter.tenant, &waiter, now);
  parts_->context.ask_dispatch();
}

void Dispatcher::arrived(PooledConnection& connection, Time now) {
  PGBRAID_ASSERT(connection.state() == PooledConnection::State::kMoving);
  --parts_->context.status.incoming;
  parts_->scheduler.add_pass(Leases::exchange_gate(connection, Gate::kNone));
  parts_->idle.add(connection, now);
}

bool Dispatcher::close_needed(const PooledConnection& connection) const {
  return parts_->idle.outdated(connection);
}

void Dispatcher::pin(PooledConnection& connection, bool evictable, Time now) {
  const bool newly = connection.state() != PooledConnection::State::kPinned;
  parts_->connections.pin(connection, evictable, now);
  parts_->leases.leave_gate(connection);  // Gates divide only what is not pinned.
  if (newly && parts_->context.shared.wanting_workers > 0) parts_->pool->wake_all();
  parts_->context.ask_dispatch();
}

void Dispatcher::keep_warm(bool warm) { parts_->supply.keep_warm(warm); }

Time Dispatcher::next_deadline() const { return parts_->context.deadline; }

// With nobody waiting anywhere and nothing due, there is only this worker's status to publish.
bool Dispatcher::dispatch_if_quiet(Time now) {
  Parts& parts = *parts_;
  WorkerContext& context = parts.context;
  if (parts.queue.size() > 0 || parts.balancer.wanting() || parts.leases.any_of_tenants() ||
      now >= context.deadline || context.status.woken || context.status.has_mail ||
      parts.scheduler.has_passes() || parts.supply.has_work() || parts.idle.closing_due(now)) {
    return false;
  }
  parts.balancer.publish_connections(parts.own_load());
  if (context.shared.wanting_workers > 0) return false;
  context.dispatch_asked = false;
  if (!parts.idle.empty()) context.wake_at(parts.idle.next_ageing());
  return true;
}

void Dispatcher::dispatch(Time now) {
  if (dispatch_if_quiet(now)) return;
  Parts& parts = *parts_;
  WorkerContext& context = parts.context;
  if (context.status.woken) context.status.woken = false;
  if (context.status.has_mail) read_inbox();
  if (context.limits_version != context.shared.limits_version) {
    context.limits_version = context.shared.limits_version;
    context.limits = parts.pool->limits();
    parts.idle.on_limits_changed();
    parts.wait_limits.on_limits_changed();
  }
  parts.queue.follow_typical_load();
  context.dispatch_asked = false;
  context.deadline = kNever;

  parts.leases.charge_running(parts.queue.size() > 0, now);
  parts.wait_limits.expire(now);
  parts.queue.release_delayed(now);
  hand_out_idle(now);
  parts.wait_limits.refuse_hopeless(now);

  const Candidates all = parts.scheduler.candidates(now);
  const Candidate first = parts.scheduler.best(all);
  parts.balancer.publish(all, parts.own_load());
  // Others may have come to want what is idle here before they could see it.
  if (!parts.idle.empty() && parts.balancer.best_elsewhere({}, now)) context.ask_dispatch();
  if (first) {
    parts.supply.use_claimed_slot(now);
    // Another worker's idle connection comes sooner than one that is being opened or checked.
    const int wanted = first.count - context.status.incoming;
    const int coming = parts.balancer.borrow(wanted, now) + parts.connections.opening() +
                       parts.connections.checking();
    parts.supply.open_for_waiters(wanted - coming, first.since, now);
  } else {
    if (parts.balancer.wanting()) context.wake_at(now + kGateRetry);
    parts.supply.keep_minimum(now);
  }
  parts.idle_transactions.run(!first && parts.balancer.wanting(), now);
  parts.supply.serve_dedicated(now);
  parts.pin_evictor.run(static_cast<bool>(first), now);

  parts.wait_limits.set_deadline(now);
  parts.idle.set_deadline(now);
  parts.leases.set_deadline();
}

void Dispatcher::read_inbox() {
  Inbox& inbox = parts_->inbox;
  parts_->pool->swap_inbox(parts_->context.worker, inbox);
  parts_->supply.receive(inbox);
  for (const TenantWakeup& wakeup : inbox.wakeups) parts_->queue.unpark(wakeup);
  inbox.wakeups.clear();
}

// Gives each idle connection to a waiter here, or sends it to another worker.
void Dispatcher::hand_out_idle(Time now) {
  Parts& parts = *parts_;
  parts.idle.close_due(now);
  while (!parts.idle.empty()) {
    PooledConnection& connection = parts.idle.pick(now);
    const bool unchecked = parts.idle.needs_check(connection, now);
    Candidate here = parts.scheduler.best(parts.scheduler.candidates(now));
    if (unchecked && parts.connections.checking() >= here.count) here = {};
    // Workers may disagree on who is first, so a connection serves where it was sent if it can.
    const bool stays = here && IdleSet::just_moved(connection);
    if (const Candidate there = stays ? Candidate{} : parts.balancer.best_elsewhere(here, now)) {
      parts.balancer.send(there, connection, now);
    } else if (!here) {
      break;
    } else if (unchecked) {
      parts.connections.set_state(connection, PooledConnection::State::kChecking);
      parts.context.host.check(connection);
    } else {
      const Waiter& first = here.flow->waiters.front();
      parts.scheduler.grant(
          here, stays ? connection : parts.idle.prefer_own(first, connection, now), now);
    }
    // The host may have given something back from within the call.
    if (parts.context.dispatch_asked) parts.idle.close_due(now);
  }
  if (!parts.scheduler.has_passes()) return;
  parts.scheduler.return_passes();
  parts.context.ask_dispatch();
}

}  // namespace pgbraid::pool
