#include "predecessor.h"

#include <unistd.h>

#include "pgbraid/log/log.h"
#include "process_state.h"

namespace pgbraid::upgrade {
namespace {

constexpr Duration kConnectPoll = std::chrono::milliseconds(2);
constexpr Duration kPausePoll = std::chrono::milliseconds(20);

void reserve(std::vector<pool::Slot>& slots, int count, pool::Pool& pool, bool dedicated) {
  while (std::ssize(slots) > count) slots.pop_back();
  while (std::ssize(slots) < count) slots.push_back(pool.force_slot(dedicated));
}

}  // namespace

Predecessor::Predecessor(ThisProcess& process, std::shared_ptr<net::MessageSocket> socket,
                         io::Task ended)
    : Link(process, std::move(socket)),
      ended_(std::move(ended)),
      connect_timer_(process.loop, [this] { grant_connects(); }),
      pause_timer_(process.loop, [this] { report_pauses(); }) {}

Result<> Predecessor::start() {
  return socket_->start(process_.loop, [this](auto received) { on_received(std::move(received)); })
      .map([this] { socket_->send({fmt::format("{}{}", kReady, getpid())}); });
}

void Predecessor::on_received(Result<net::MessageSocket::Message> received) {
  const bool closed = !received;
  auto message = std::move(received).and_then(decode);
  if (message) return std::visit([this](auto& each) { handle(std::move(each)); }, *message);
  // A predecessor that is alive can still take back what has not been acknowledged.
  if (!closed && !completed()) phase_ = Phase::kAwaitingTakeover;
  on_gone(message.error());
}

void Predecessor::on_gone(const std::string& why) {
  socket_->stop();
  if (phase_ == Phase::kAwaitingTakeover) {
    log::error("upgrade: cannot take over from the old process: {}", why);
    return process_.loop.stop();
  }
  // A predecessor that gives up kills this process, so this one has died.
  if (!completed()) {
    process_.hooks.pass_pidfile_to(getpid());
    handle(Complete{});
  }
  log::info("upgrade: the old process has no sessions left");
  connect_timer_.stop();
  pause_timer_.stop();
  handle(Holdings{});
  process_.broadcast([](WorkerPart& part) { part.on_predecessor_gone(); });
  ended_();
}

void Predecessor::handle(const Holdings& holdings) {
  engine::Shared& shared = process_.shared();
  int pooled = 0;
  for (const auto& [key, count] : holdings.pools) {
    Reserved& reserved = reserved_[key];
    if (!reserved.pool) reserved.pool = find_pool(shared.registry, key);
    if (!reserved.pool) continue;
    reserve(reserved.pooled, count.pooled, *reserved.pool->pool, false);
    reserve(reserved.dedicated, count.dedicated, *reserved.pool->pool, true);
    pooled += count.pooled;
  }
  std::erase_if(reserved_, [&](const auto& slot) { return !holdings.pools.contains(slot.first); });
  shared.registry.assume_writes();
  shared.predecessor_servers = pooled;
}

void Predecessor::handle(Takeover takeover) {
  continue_from(process_, takeover);
  reported_pauses_ = takeover.paused;
  for (std::size_t i = 0; i < takeover.listeners.size(); ++i) {
    if (takeover.listeners[i].owns_file) socket_files_.push_back(i);
  }
  if (auto adopted = process_.hooks.adopt_listeners(std::move(takeover.listeners)); !adopted)
    return on_gone(adopted.error());
  phase_ = Phase::kTakingClients;
  send(TookOver{});
}

// The acknowledgement waits for a turn of the worker, so that clients come no faster than it can
// serve them.
void Predecessor::handle(Clients clients) {
  Shipment shipment{std::move(clients), {}};
  for (const ClientRecord& record : shipment.clients.records)
    shipment.slots.push_back(slot_for(process_.shared().registry, record));
  const auto take = later([this](Shipment taken) {
    const std::uint64_t number = taken.clients.number;
    send(Taken{number});
    process_.post(number, [taken = std::move(taken), send = sender()](WorkerPart& part) mutable {
      part.adopt(std::move(taken), send);
    });
  });
  const std::uint64_t number = shipment.clients.number;
  process_.post(number, [take, shipment = std::move(shipment)](WorkerPart& /*part*/) mutable {
    take(std::move(shipment));
  });
}

void Predecessor::handle(Complete /*message*/) {
  phase_ = Phase::kCompleted;
  for (const std::size_t listener : socket_files_) process_.hooks.own_socket_file(listener);
  process_.admin.start_http();
  // By then every worker has made the clients that it has been given.
  process_.broadcast([](WorkerPart& /*part*/) {}, later([this] {
                       send(Completed{});
                       pause_timer_.repeat(kPausePoll);
                     }));
}

void Predecessor::handle(ConsoleClient client) {
  client.login.slot = process_.shared()
                          .registry.admit_to_console(client.login.user, engine::Rights::kAdmin)
                          .value_or(nullptr);  // As an administrator, who is never refused.
  auto stream = unpack(process_.loop, std::move(client.stream));
  stream->detach();
  process_.admin.adopt(std::move(stream), std::move(client.login));
}

void Predecessor::handle(ConnectRequest request) {
  connects_.push_back(std::move(request));
  connect_timer_.repeat(kConnectPoll);
  grant_connects();
  if (connects_.empty()) return;
  const PoolKey& pool = connects_.back().pool;
  log::info("upgrade: the old process is waiting for room in {}/{}", pool.database, pool.user);
}

// A pool that is over a limit closes connections as they fall idle.
void Predecessor::grant_connects() {
  std::erase_if(connects_, [this](const ConnectRequest& request) {
    const auto found = reserved_.find(request.pool);
    const auto pool = found != reserved_.end() ? found->second.pool : nullptr;
    if (pool && (pool->pool->paused() || !pool->pool->within_limits())) return false;
    send(ConnectGrant{request.ticket});
    return true;
  });
  if (connects_.empty()) connect_timer_.stop();
}

void Predecessor::report_pauses() {
  const Paused paused = describe_pauses(process_.shared().registry);
  if (std::exchange(reported_pauses_, paused) != paused) send(paused);
}

void Predecessor::handle(Notifications notifications) {
  const std::uint64_t worker = notifications.feed.clients;
  process_.post(worker, [notifications = std::move(notifications)](WorkerPart& part) {
    part.on_forwarded(notifications);
  });
}

}  // namespace pgbraid::upgrade
