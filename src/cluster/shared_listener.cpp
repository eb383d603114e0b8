#include "pgbraid/cluster/shared_listener.h"

#include "pgbraid/engine/worker.h"
#include "pgbraid/log/log.h"

namespace pgbraid::cluster {
namespace {

// The connection stays open this long with no subscriber, as clients often listen again.
constexpr Duration kListenerLingers = std::chrono::seconds(1);
// Each handover costs the server a login.
constexpr Duration kHandoverSpacing = std::chrono::milliseconds(250);
constexpr Duration kHandoverRetry = std::chrono::seconds(10);
// Time for a backend that was closed to give up its slot on the server.
constexpr Duration kRoomWait = std::chrono::milliseconds(100);

template <typename Task>
void post_to_database(engine::Worker& worker,
                      const std::shared_ptr<engine::SharedDatabase>& database, Task task) {
  worker.post([&worker, database, task = std::move(task)] {
    if (engine::LocalDatabase* local = worker.find(database.get())) task(*local);
  });
}

}  // namespace

SharedListener::SharedListener(engine::Worker& worker,
                               std::shared_ptr<engine::SharedDatabase> database)
    : worker_(worker),
      database_(std::move(database)),
      gathered_(worker.shared().workers.size()),
      linger_(worker.loop(), [this] { close_if_unused(); }),
      handover_pause_(worker.loop(), [this] { consider_handover(); }),
      retry_(worker.loop(), [this] { log_in_again(); }) {}

SideConnection::Handlers SharedListener::handlers() {
  return {[this](const SideConnection::Failure& failure) { on_lost(failure); },
          [this](notify::Notification notification) {
            if (!handover_ || handover_->passes(notification)) gather(std::move(notification));
          }};
}

std::shared_ptr<engine::SharedPool> SharedListener::pool_as(const std::string& role) const {
  return worker_.shared().registry.pool(database_, role, pool_->host);
}

void SharedListener::serve(const engine::ListenRequest& request) {
  if (handover_ && handover_->freezes_channels()) return postponed_.push_back(request);
  std::string statements = worker_channels_.apply(request.worker, request.change);
  if (!connection_) {
    if (worker_channels_.empty()) return acknowledge({request.worker, request.ticket});
    pool_ = request.pool;
    connection_ = std::make_unique<SideConnection>(worker_.local(pool_), handlers());
  }
  if (statements.empty() && request.ticket == 0) return;
  unanswered_.push_back({request.worker, request.ticket});
  send(std::move(statements));
}

// Even an empty query makes the server send every notification committed before it.
void SharedListener::send(std::string statements) {
  connection_->query(std::move(statements),
                     [this](const SideConnection::Answer& answer) { on_answer(answer); });
}

void SharedListener::on_answer(const SideConnection::Answer& answer) {
  if (!answer) return drop(answer.error());
  last_complaint_.clear();
  post_gathered();
  acknowledge(unanswered_.front());
  unanswered_.pop_front();
  if (worker_channels_.empty()) linger_.start(kListenerLingers);
  consider_handover();
}

void SharedListener::acknowledge(Ticket ticket) {
  if (ticket.number == 0) return;
  post_to_database(
      *worker_.shared().workers[ticket.worker], database_,
      [ticket](engine::LocalDatabase& local) { local.on_listener_synced(ticket.number); });
}

void SharedListener::gather(notify::Notification notification) {
  const auto shared = std::make_shared<const notify::Notification>(std::move(notification));
  for (const unsigned worker : worker_channels_.workers_of(shared->channel))
    gathered_[worker].push_back(shared);
  if (std::exchange(posting_, true)) return;
  worker_.loop().defer([this, alive = std::weak_ptr(alive_)] {
    if (!alive.expired()) post_gathered();
  });
}

void SharedListener::post_gathered() {
  posting_ = false;
  for (std::size_t index = 0; index < gathered_.size(); ++index) {
    if (gathered_[index].empty()) continue;
    post_to_database(*worker_.shared().workers[index], database_,
                     [all = std::exchange(gathered_[index], {})](engine::LocalDatabase& local) {
                       for (const notify::NotificationRef& notification : all)
                         local.subscriber_table.publish(notification);
                     });
  }
}

// No notification is missed while a login is refused, so another subscriber's role may be tried.
void SharedListener::on_lost(const SideConnection::Failure& failure) {
  if (failure.kind != SideConnection::Failure::Kind::kRefused) return drop(failure.error);
  if (makes_room(failure.error)) return retry_.start(kRoomWait);
  refused_roles_.insert(pool_->user);
  const auto role = roles_.best(refused_roles_);
  if (!role) return drop(failure.error);
  pool_ = pool_as(*role);
  log_in_again();
}

// The pool's own idle backends may be what has filled the server, or the role's limit.
bool SharedListener::makes_room(const wire::Error& refusal) {
  const wire::Error own_limit = engine::no_room_under_caps();
  return refusal.code == own_limit.code && refusal.message != own_limit.message &&
         !std::exchange(made_room_, true) && pool_->pool->close_a_spare_connection();
}

void SharedListener::log_in_again() {
  SideConnection::discard(std::exchange(
      connection_, std::make_unique<SideConnection>(worker_.local(pool_), handlers())));
  for (std::size_t i = 0; i < unanswered_.size(); ++i)
    send(i == 0 ? worker_channels_.listen_to_all() : "");
}

void SharedListener::drop(const wire::Error& why) {
  if (!connection_) return;
  if (std::exchange(last_complaint_, why.message) != why.message)
    log::warning("lost the connection that listens on {}: {}", database_->name, why.message);
  post_gathered();
  for (const auto& worker : worker_.shared().workers) {
    post_to_database(*worker, database_, [pool = pool_, why](engine::LocalDatabase& local) {
      local.on_listener_lost(pool, why);
    });
  }
  for (const Ticket ticket : std::exchange(unanswered_, {})) acknowledge(ticket);
  for (const engine::ListenRequest& request : std::exchange(postponed_, {}))
    acknowledge({request.worker, request.ticket});
  worker_channels_ = {};
  disconnect();
}

void SharedListener::close_if_unused() {
  if (worker_channels_.empty() && unanswered_.empty() && postponed_.empty()) disconnect();
}

void SharedListener::disconnect() {
  handover_.reset();
  handover_pause_.stop();
  retry_.stop();
  made_room_ = false;
  refused_roles_.clear();
  SideConnection::discard(std::move(connection_));
  pool_.reset();
}

void SharedListener::note_subscriber(const std::string& role, std::uint64_t client, bool present) {
  present ? roles_.add(role, client) : roles_.remove(role, client);
  consider_handover();
}

// With subscribers of several roles, the safest is auth_user, without which none could log in.
std::optional<std::string> SharedListener::better_role() const {
  const config::Effective rules =
      config::effective(worker_.config(), *database_->layout().config, "");
  if (!rules.auth_user.empty() && rules.auth_dbname == database_->name) {
    if (pool_->user == rules.auth_user) return std::nullopt;
    if (roles_.size() > 1 && !refused_roles_.contains(rules.auth_user)) return rules.auth_user;
  }
  return roles_.contains(pool_->user) ? std::nullopt : roles_.best(refused_roles_);
}

void SharedListener::consider_handover() {
  if (handover_ || handover_pause_.active() || worker_channels_.empty() || !connection_ ||
      !connection_->logged_in() || (roles_.size() == 1 && roles_.contains(pool_->user))) {
    return;
  }
  const auto role = better_role();
  if (!role) {
    // Once every choice has been refused, all are tried again after a longer pause.
    if (roles_.contains(pool_->user) || refused_roles_.empty()) return;
    refused_roles_.clear();
    return handover_pause_.start(kHandoverRetry);
  }
  auto pool = pool_as(*role);
  handover_ = std::make_unique<ListenerHandover>(
      worker_.local(pool), *connection_, worker_channels_,
      [this, pool](ListenerHandover::Outcome outcome) { on_handover(pool, std::move(outcome)); });
}

void SharedListener::on_handover(const std::shared_ptr<engine::SharedPool>& pool,
                                 ListenerHandover::Outcome outcome) {
  handover_.reset();
  handover_pause_.start(kHandoverSpacing);
  if (outcome.successor) {
    SideConnection::discard(std::exchange(connection_, std::move(*outcome.successor)));
    connection_->set_handlers(handlers());
    pool_ = pool;
  } else {
    log::warning("the connection that listens on {} could not change from {} to {}: {}",
                 database_->name, pool_->user, pool->user, outcome.successor.error());
    refused_roles_.insert(pool->user);
  }
  for (notify::Notification& notification : outcome.undelivered) gather(std::move(notification));
  for (const engine::ListenRequest& request : std::exchange(postponed_, {})) serve(request);
}

}  // namespace pgbraid::cluster
