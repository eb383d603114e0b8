#include "successor.h"

#include <algorithm>

#include "pgbraid/log/log.h"
#include "process_state.h"

namespace pgbraid::upgrade {
namespace {

using namespace std::chrono_literals;

constexpr Duration kStartTimeout = 10s;
constexpr Duration kAnswerTimeout = 5s;  // Clients may be waiting meanwhile.
constexpr Duration kDeathTimeout = 1s;
constexpr Duration kMovingTick = 3ms;
constexpr Duration kBridgingTick = 200ms;
constexpr Duration kVacatingPeriod = 1s;  // Each keeps min_pool_size off for longer than this.

// Each client may have two sockets. Small shipments keep every worker's turns short.
constexpr std::size_t kShipmentSize = 100;
static_assert(2 * kShipmentSize <= net::MessageSocket::kMostSockets);
constexpr int kMostUnacknowledged = 2;  // Shipments, for each worker.
// A worker's first answer after some moment may have been on its way by then.
constexpr int kFreshAnswers = 2;

}  // namespace

Successor::Successor(ThisProcess& process, Child child, Events events)
    : Link(process, child.socket),
      child_(std::move(child)),
      events_(std::move(events)),
      workers_(process.workers.size()),
      ticker_(process.loop, [this] { tick(); }),
      deadline_(process.loop, [this] {
        phase_ == Phase::kFailing ? carry_on() : fail("it has not answered in time");
      }) {}

Successor::~Successor() {
  if (starting()) std::ignore = child_.kill();
}

void Successor::start() {
  deadline_.start(kStartTimeout);
  const auto started =
      socket_->start(process_.loop, [this](auto received) { on_received(std::move(received)); });
  if (!started) fail(started.error());
}

void Successor::send(const Message& message) {
  if (std::holds_alternative<ConnectRequest>(message)) report_holdings();
  Link::send(message);
}

void Successor::on_received(Result<net::MessageSocket::Message> received) {
  if (!received) {
    fail(received.error());
    if (phase_ == Phase::kFailing) carry_on();
  } else if (starting()) {
    const Result<> ready = child_.read_answer(received->bytes);
    ready ? offer_takeover() : fail(ready.error());
  } else if (auto message = decode(std::move(*received))) {
    std::visit([this](auto& each) { handle(std::move(each)); }, *message);
  } else {
    fail(message.error());
  }
}

// The gates are shut before the connections are counted, so that the count is never too low.
void Successor::offer_takeover() {
  if (process_.admin.operation_under_way()) return fail("a console command is waiting");
  phase_ = Phase::kTakingOver;
  lent_ = true;
  process_.admin.hold_consoles(true);
  process_.run_everywhere(
      [send = sender()](WorkerPart& part) { part.ask_before_connecting(send); });
  auto listeners = process_.hooks.lend_listeners();
  if (!listeners) return fail(listeners.error());
  Takeover takeover = describe_process(process_);
  takeover.listeners = std::move(*listeners);
  report_holdings();
  send(std::move(takeover));
  deadline_.start(kAnswerTimeout);
}

void Successor::handle(TookOver /*message*/) {
  if (phase_ != Phase::kTakingOver) return;
  phase_ = Phase::kMoving;
  deadline_.start(kAnswerTimeout);
  ticker_.repeat(kMovingTick);
  tick();
}

void Successor::tick() {
  // Until then a failure reaps it, and reports its exit status.
  if (phase_ >= Phase::kDraining) child_.reap_if_ended();
  for (std::size_t worker = 0; worker < workers_.size(); ++worker) ask_for_clients(worker);
  if (phase_ != Phase::kBridging) {
    close_idle_servers();
    report_holdings();
  }
  if (phase_ == Phase::kMoving) complete_if_swept();
  if (phase_ == Phase::kDraining) pass_on_consoles();
  if (phase_ == Phase::kDraining || phase_ == Phase::kBridging) finish_if_drained();
}

// A connection that is being opened for a login must last until that has used it.
void Successor::close_idle_servers() {
  const Time now = Clock::now();
  const bool first = next_vacating_ == Time{};
  const bool due = now >= next_vacating_;
  if (due) next_vacating_ = now + kVacatingPeriod;
  for (const auto& shared : process_.shared().registry.pools()) {
    pool::Pool& pool = *shared->pool;
    if (first || pool.idle() > 0 || (due && pool.connecting() == 0)) pool.vacate(now);
  }
}

void Successor::report_holdings() {
  Holdings holdings;
  for (const auto& shared : process_.shared().registry.pools()) {
    const Holdings::Count own{shared->pool->in_use(), shared->pool->dedicated()};
    if (own == Holdings::Count{}) continue;
    Holdings::Count& sum = holdings.pools[key_of(*shared)];  // A superseded pool has the same key.
    sum = {sum.pooled + own.pooled, sum.dedicated + own.dedicated};
  }
  if (holdings.pools != reported_.pools) Link::send(reported_ = std::move(holdings));
}

void Successor::ask_for_clients(std::size_t worker) {
  WorkerState& state = workers_[worker];
  if (state.asked || state.unacknowledged >= kMostUnacknowledged) return;
  state.asked = true;
  process_.post(
      worker, [this, worker, &process = process_, alive = std::weak_ptr(alive_)](WorkerPart& part) {
        Shipment shipment = part.take_clients(kShipmentSize);
        process.loop.post([this, worker, &process, alive, shipment = std::move(shipment),
                           remainder = part.remainder()]() mutable {
          if (!alive.expired() && phase_ < Phase::kFailing)
            return ship(worker, std::move(shipment), remainder);
          process.post(worker, [shipment = std::move(shipment)](WorkerPart& home) mutable {
            home.take_back(std::move(shipment));
          });
        });
      });
}

void Successor::ship(std::size_t worker, Shipment shipment, WorkerPart::Remainder remainder) {
  WorkerState& state = workers_[worker];
  const std::size_t size = shipment.clients.records.size();
  state.asked = false;
  state.remainder = remainder;
  state.fresh_answers = std::min(state.fresh_answers + 1, kFreshAnswers);
  if (size < kShipmentSize && !std::exchange(state.swept, true)) last_of_sweep_ = last_number_ + 1;
  if (size == 0) return;

  const std::uint64_t number = shipment.clients.number = ++last_number_;
  Message message = std::move(shipment.clients);
  auto encoded = encode(message);
  shipment.clients = std::get<Clients>(std::move(message));
  if (!encoded) {  // For want of descriptors. They are tried again.
    return process_.post(worker, [shipment = std::move(shipment)](WorkerPart& part) mutable {
      part.take_back(std::move(shipment));
    });
  }
  sent_.emplace(number, Sent{worker, std::move(shipment)});
  ++state.unacknowledged;
  socket_->send(std::move(*encoded));
  if (size == kShipmentSize) ask_for_clients(worker);
}

void Successor::handle(Taken taken) {
  auto acknowledged = sent_.extract(taken.number);
  if (!acknowledged) return fail("it has acknowledged clients that it was not sent");
  const std::size_t worker = acknowledged.mapped().worker;
  Clients& clients = acknowledged.mapped().shipment.clients;
  clients_taken_ += clients.records.size();
  --workers_[worker].unacknowledged;
  std::vector<FeedId> feeds;
  for (const ClientRecord& record : clients.records) {
    for (const FeedRecord& feed : record.feeds) feeds.push_back({clients.number, feed.fence});
  }
  process_.post(worker, [feeds = std::move(feeds), send = sender()](WorkerPart& part) {
    part.forward_feeds(feeds, send);
  });
  if (phase_ != Phase::kMoving) return;
  deadline_.start(kAnswerTimeout);
  if (!workers_[worker].swept) ask_for_clients(worker);
}

void Successor::complete_if_swept() {
  if (!std::ranges::all_of(workers_, &WorkerState::swept)) return;
  if (!sent_.empty() && sent_.begin()->first <= last_of_sweep_) return;
  phase_ = Phase::kCompleting;
  deadline_.stop();
  stopping_http_ = process_.admin.stop_http([this] {
    deadline_.start(kAnswerTimeout);
    send(Complete{});
  });
}

void Successor::handle(Completed /*message*/) {
  if (phase_ != Phase::kCompleting) return;
  phase_ = Phase::kDraining;
  deadline_.stop();
  process_.post(
      0, [&services = *process_.runtime.services](WorkerPart& /*part*/) { services.stop_feeds(); });
  process_.hooks.on_replaced(child_.pid());
  events_.done(child_.pid());
}

void Successor::handle(ConnectGrant grant) {
  process_.broadcast([grant](WorkerPart& part) { part.on_grant(grant.ticket); });
}

void Successor::handle(const Subscribed& subscribed) {
  process_.broadcast(
      [fence = subscribed.feed.fence](WorkerPart& part) { part.on_subscribed(fence); });
}

// A new pause needs nothing here, as the successor then grants no connect.
void Successor::handle(const Paused& paused) {
  if (!drained_) resume_all_but(process_.shared().registry, paused);
}

void Successor::pass_on_consoles() {
  for (auto& [stream, login] : process_.admin.release_consoles()) {
    auto pair = StreamExporter::prepare(*stream);
    if (!pair) continue;
    send(ConsoleClient{process_.streams.pack(std::move(stream), std::move(*pair)),
                       std::move(login)});
  }
}

void Successor::finish_if_drained() {
  WorkerPart::Remainder left{process_.admin.consoles() + sent_.size(), process_.streams.bridges()};
  for (const WorkerState& state : workers_) {
    left.sessions += state.remainder.sessions;
    left.bridges += state.remainder.bridges;
  }
  if (phase_ == Phase::kBridging) {
    if (left.bridges > 0) return;
    log::info("upgrade: nothing is left to serve, exiting");
    return process_.loop.stop();
  }
  if (events_.has_predecessor()) {
    // What the workers have said may be older than the predecessor's last client.
    for (WorkerState& state : workers_) state.fresh_answers = 0;
  }
  const auto is_fresh = [](const WorkerState& state) {
    return state.fresh_answers >= kFreshAnswers;
  };
  if (left.sessions > 0 || !std::ranges::all_of(workers_, is_fresh)) return;
  if (engine::Shared& shared = process_.shared(); !std::exchange(drained_, true)) {
    shared.registry.set_paused(true);
    shared.workers.front()->post([&shared] { shared.services->stop(); });
  }
  if (!reported_.pools.empty() || !socket_->flushed()) return;
  socket_->stop();
  phase_ = Phase::kBridging;
  ticker_.repeat(kBridgingTick);
  if (left.bridges > 0) log::info("upgrade: staying to carry {} TLS connections", left.bridges);
  finish_if_drained();
}

void Successor::fail(const std::string& why) {
  if (phase_ >= Phase::kFailing) return;
  if (phase_ >= Phase::kDraining) {
    log::warning("upgrade: exiting, as the new process has gone: {}", why);
    return process_.loop.stop();
  }
  const auto how = child_.kill();
  failure_ = fmt::format("the new process did not take over: {}{}", why,
                         how ? fmt::format(" ({})", *how) : "");
  phase_ = Phase::kFailing;
  ticker_.stop();
  stopping_http_.reset();
  sent_.empty() ? carry_on() : deadline_.start(kDeathTimeout);
}

void Successor::carry_on() {
  phase_ = Phase::kFailed;
  socket_->stop();
  deadline_.stop();
  for (auto& [number, sent] : std::exchange(sent_, {})) {
    process_.post(sent.worker, [shipment = std::move(sent.shipment)](WorkerPart& part) mutable {
      part.take_back(std::move(shipment));
    });
  }
  if (lent_) {
    process_.broadcast([](WorkerPart& part) { part.carry_on(); });
    process_.shared().registry.assume_writes();
    process_.hooks.resume_listening();
    process_.admin.start_http();
    process_.admin.hold_consoles(false);
  }
  if (clients_taken_ > 0)
    failure_ += fmt::format("; the {} clients that it had taken are lost", clients_taken_);
  events_.done(pgbraid::fail(failure_));
}

}  // namespace pgbraid::upgrade
