#include "pgbraid/proxy/shared_listener.h"

#include "pgbraid/net/log.h"
#include "pgbraid/proxy/server.h"
#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {
namespace {

// Clients often stop listening only to start again.
constexpr Duration kListenerLingers = std::chrono::seconds(1);

template <typename Task>
void post_to_database(Worker& worker, const std::shared_ptr<SharedDatabase>& database, Task task) {
  worker.post([&worker, database, task = std::move(task)] {
    if (LocalDatabase* local = worker.find(database.get())) task(*local);
  });
}

}  // namespace

SharedListener::SharedListener(Worker& worker, std::shared_ptr<SharedDatabase> database)
    : worker_(worker),
      database_(std::move(database)),
      gathered_(worker.shared().workers.size()),
      linger_(worker.loop(),
              [this] {
                if (interests_.empty() && unanswered_.empty()) connection_.reset();
              }),
      silence_(worker.loop(), [this] { on_lost("the server did not answer in time"); }) {}

void SharedListener::serve(const Request& request) {
  const std::string statements = interests_.apply(request.worker, request.change);
  if (!connection_) {
    if (interests_.empty()) return acknowledge(request.worker, request.ticket);
    pool_ = request.pool;
    connection_ =
        std::make_unique<SideConnection>(worker_.local(pool_), static_cast<Owner&>(*this));
  }
  if (statements.empty() && request.ticket == 0) return;
  // Even an empty query makes the server send every notification committed before it.
  connection_->query(statements);
  unanswered_.emplace_back(request.worker, request.ticket);
  if (unanswered_.size() == 1) await_answer();
}

// Gives the oldest unanswered query its time.
void SharedListener::await_answer() {
  const Duration limit = silence_limit(worker_.settings());
  unanswered_.empty() || limit == Duration::zero() ? silence_.stop() : silence_.start(limit);
}

void SharedListener::on_message(const wire::Frame& message) {
  auto read = notify::read_notification(message.body());
  if (!read) return;
  const auto notification = std::make_shared<const notify::Notification>(std::move(*read));
  for (const unsigned worker : interests_.workers_of(notification->channel))
    gathered_[worker].push_back(notification);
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
                     [all = std::exchange(gathered_[index], {})](LocalDatabase& local) {
                       for (const notify::NotificationRef& notification : all)
                         local.board.publish(notification);
                     });
  }
}

void SharedListener::on_answered() {
  post_gathered();
  acknowledge(unanswered_.front().first, unanswered_.front().second);
  unanswered_.pop_front();
  await_answer();
  if (interests_.empty()) linger_.start(kListenerLingers);
}

void SharedListener::acknowledge(unsigned worker, std::uint64_t ticket) {
  if (ticket == 0) return;
  post_to_database(*worker_.shared().workers[worker], database_,
                   [ticket](LocalDatabase& local) { local.on_listener_synced(ticket); });
}

void SharedListener::on_lost(const std::string& why) {
  if (!connection_) return;
  net::log::warning("lost the connection that listens on {}: {}", database_->name, why);
  post_gathered();
  for (const auto& worker : worker_.shared().workers) {
    post_to_database(*worker, database_, [pool = pool_, why](LocalDatabase& local) {
      local.on_listener_lost(pool, why);
    });
  }
  for (const auto& [worker, ticket] : std::exchange(unanswered_, {})) acknowledge(worker, ticket);
  interests_ = {};
  silence_.stop();
  connection_.reset();
}

}  // namespace pgbraid::proxy
