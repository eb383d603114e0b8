#include "pgbraid/login/login_query.h"

#include "pgbraid/engine/dedicated_connection.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::login {
namespace {

constexpr Duration kObstaclePeriod = std::chrono::milliseconds(250);
// The only SQLSTATE at which libpq goes on to the next host of its list.
constexpr const char* kCannotConnectNow = "57P03";

// Such a server is up, and its own code says so.
bool is_out_of_slots(const wire::Error& error) { return error.code.starts_with("53"); }

}  // namespace

std::optional<wire::Error> login_obstacle(const engine::Target& target, Time arrival) {
  const engine::LocalPool& first = *target.pools().front();
  if (first.shared->pool->paused()) return std::nullopt;
  const auto* primary = target.primary();
  if (primary == nullptr) return target.rejection(arrival);
  const pool::Pool& pool = *(*primary)->shared->pool;
  if (pool.connects().rejected_since(arrival)) return engine::unpack(pool.login_error());
  if (first.shared->host != engine::SharedPool::kAnyHost)
    return std::nullopt;  // A failover may follow.
  const Time now = first.worker.now();
  const Time outage_began = now - pool::ConnectHistory::kOutage;
  const bool waited = arrival <= outage_began;
  if (!pool.connects().stays_unreachable(arrival, now)) {
    if (!waited || !first.shared->login_check.unanswered_since(outage_began)) return std::nullopt;
    return wire::Error{kCannotConnectNow, "the server does not answer"};
  }
  wire::Error error = engine::unpack(pool.login_error());
  const bool full = is_out_of_slots(error);
  // The backends that are left may be working, and one of them may come free.
  if (pool.established() > 0 && (full || !waited)) return std::nullopt;
  if (!full) error.code = kCannotConnectNow;
  return error;
}

bool server_may_be_down(const engine::Target& target) {
  const engine::LocalPool& first = *target.pools().front();
  const pool::Pool& pool = *first.shared->pool;
  if (first.shared->host != engine::SharedPool::kAnyHost || pool.paused()) return false;
  const pool::ConnectHistory& connects = pool.connects();
  if (pool.established() == 0) return connects.failing() || pool.connecting() > 0;
  return first.shared->login_check.overdue(first.worker.now()) ||
         (connects.failing() && !connects.rejected() &&
          !is_out_of_slots(engine::unpack(pool.login_error())));
}

void retry_rejected_logins(const engine::Target& target) {
  for (const auto& pool : target.pools()) pool->shared->pool->retry_soon();
}

LoginQuery::LoginQuery(engine::Target target, std::vector<session::Question> questions,
                       engine::PooledQuery::Done done)
    : target_(std::move(target)),
      done_(std::move(done)),
      arrival_(target_.pools().front()->worker.now()),
      timer_(target_.pools().front()->worker.loop(), [this] { look_for_obstacle(); }) {
  retry_rejected_logins(target_);
  timer_.repeat(kObstaclePeriod);
  query_.emplace(target_, std::move(questions),
                 [this](session::Answers answers, session::Backend* backend) {
                   finish(std::move(answers), backend);
                 });
}

void LoginQuery::look_for_obstacle() {
  if (!query_ || query_->started()) return;
  if (auto obstacle = login_obstacle(target_, arrival_))
    finish(tl::unexpected(std::move(*obstacle)), nullptr);
}

void LoginQuery::finish(session::Answers answers, session::Backend* backend) {
  timer_.stop();
  query_.reset();
  io::call_last(done_, std::move(answers), backend);
}

}  // namespace pgbraid::login
