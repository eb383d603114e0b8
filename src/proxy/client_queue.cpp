// The part of Client that gets a server for the request at the front of its input.

#include "pgbraid/proxy/client.h"
#include "pgbraid/proxy/server.h"
#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {
namespace {

using Choice = Router::Choice;

// A shorter wait is not worth a cancel to make statement_timeout exact.
constexpr Duration kNoticeableWait = std::chrono::milliseconds(20);
constexpr std::string_view kTempBuffers = "temp_buffers";

// Under which the pool's history knows a visit. A transaction is known by its first statement.
std::optional<Digest> visit_shape(const session::Lobby::Outcome& found,
                                  const std::optional<batch::Pipeline>& pipeline,
                                  const session::Client& client) {
  if (pipeline) return pipeline->shape;
  if (found.verdict == nullptr || !found.request.runs() ||
      session::sole_verb(*found.verdict) == sql::Verb::kBegin) {
    return std::nullopt;
  }
  const Digest shape = found.verdict->shape;
  return client.status == wire::Status::kIdle ? shape : Digest{shape.high, shape.low};
}

}  // namespace

session::Lobby::Outcome Client::reread() {
  session::Lobby::Outcome found;
  if (session_.mode == session::Mode::kSession) return found;
  found.request = session::read_request(self_.stream->in().view());
  found.verdict = session::classify(found.request, lobby_.memo, session_, pool_->context);
  return found;
}

void Client::seek_server(session::Lobby::Outcome& found) {
  if (worker().shared().draining) return dismiss(pooler_error("server shutting down"));
  if (!route(found) || awaits_listener(found.verdict)) return;

  const Time now = worker().now();
  plan_wait(found, now);
  pool::Member* member = batchable ? nullptr : pool_->lane().try_acquire(*this, now);
  if (member == nullptr) {
    enter(State::kQueued);
    return pool_->lane().enqueue(*this, now);
  }
  auto& server = static_cast<Server&>(*member);
  server.take(now);
  if (accepts(server)) attach(server, found);
}

// Sets `pool_`. Returns false if the request has been refused or parked instead.
bool Client::route(session::Lobby::Outcome& found) {
  const std::shared_ptr<LocalPool>* chosen = &account().targets().front().pools().front();
  if (account().plain()) {
    tenant.reset();
    to_replica_ = false;
  } else {
    const Choice choice = router().choose(
        account(), {self_.stream->in().view(), found, lobby_.memo, session_, *pool_, resent_},
        *this);
    if (choice.kind != Choice::Kind::kGo) {
      park();
      if (choice.kind == Choice::Kind::kRefuse) fail_request(choice.error);
      return false;
    }
    chosen = choice.pool;
    to_replica_ = choice.replica;
  }
  if (pool_ != *chosen) {
    pool_ = *chosen;
    pool_->refresh(worker().now());
    if (found.verdict != nullptr)
      found.verdict = session::classify(found.request, lobby_.memo, session_, pool_->context);
  }
  return true;
}

void Client::park() {
  enter(State::kParked);
  worker().watch_timeouts(id());
}

void Client::plan_wait(const session::Lobby::Outcome& found, Time now) {
  const Duration timeout = session_timeout(&session::Conduct::statement_timeout);
  deadline = timeout > Duration::zero() ? request_start_ + timeout : pool::kNever;
  const auto pipeline = find_pipeline(found);
  const auto shape = visit_shape(found, pipeline, session_);
  const auto forecast = shape ? pool_->history.forecast(*shape, now) : batch::History::Forecast{};
  long_running = forecast.long_running;
  batchable = false;
  if (!shape || (!pipeline && !found.verdict->batchable)) return;
  if (!resent_)
    pool_->database->counters.add(stats::Count::kReads, pipeline ? pipeline->reads.size() : 1);
  cost_ = forecast.cost.value_or(Duration::zero());
  const bool forced =
      worker().settings().batch_reads == config::BatchReads::kAlways && !forecast.barred;
  batchable =
      (forecast.cost || forced) && !resent_ && pool_->batches(now) &&
      (pipeline ? batch::may_ride(*pipeline, session_, *pool_->defaults)
                : batch::may_ride(found.request, *found.verdict, session_, *pool_->defaults));
}

void Client::on_granted(Server& server) {
  const bool moved = !account().plain() && !router().still_fits(visit());
  if (moved) {
    server.release();
    return reroute();
  }
  if (batchable && lead_batch(server)) return;
  enter(State::kLobby);
  if (accepts(server)) attach(server, reread());
  proceed();
}

// If not, the server is disposed of, and the client is back in the lobby or gone.
bool Client::accepts(Server& server) {
  const session::Backend& backend = server.backend();
  // Once a backend has used a temp table, that setting cannot be changed on it.
  if (backend.residue.used_temp &&
      (session_.settings->find(kTempBuffers) != nullptr ||
       self_.stream->in().view().substr(0, 1024).find(kTempBuffers) != std::string_view::npos)) {
    server.close("a client needs to set temp_buffers");
    resent_ = true;
    return false;
  }
  // Directly, the connection would have broken, and the driver would look for the new primary.
  if (backend.report.demoted_since(*session_.report) &&
      pool_->database->config().endpoints.size() == 1 && !account().database->config().sharded()) {
    server.release();
    dismiss({"57P01", "terminating connection because the server has become a standby"});
    return false;
  }
  return true;
}

void Client::attach(Server& server, const session::Lobby::Outcome& found) {
  const Time now = worker().now();
  pool_->database->counters.record_assignment(now - request_start_);
  server_ = &server;
  server.attach(*this);
  Stay& stay = server.stay;
  stay.granted = now;
  stay.shape = visit_shape(found, find_pipeline(found), session_);
  const catalog::Verdict* lone = stay.shape ? found.verdict : nullptr;
  stay.reply_size = 0;
  stay.counted = true;
  stay.replica = to_replica_;
  stay.statement_deadline = Time::max();
  // Each statement of a longer text has a timeout of its own.
  if (deadline != pool::kNever && now - request_start_ >= kNoticeableWait && lone != nullptr &&
      lone->analysis.commands.size() == 1) {
    stay.statement_deadline = deadline;
    worker().watch_timeouts(id());
  }
  if (to_replica_) {
    pool_->database->counters.add(stats::Count::kReplicaReads);
    if (lone != nullptr && lone->standby_safe && session_.status == wire::Status::kIdle) {
      stay.held.begin(self_.stream->in().view().substr(0, found.request.size), session_.report);
    }
  }
  begin_visit();
}

std::optional<wire::Error> Client::objection(const catalog::Verdict& verdict,
                                             session::Arguments& arguments) {
  if (server_->stay.replica && (verdict.effects & (sql::effect::kLocks | sql::effect::kListen |
                                                   sql::effect::kCursors)) != 0) {
    return wire::Error{"25006",
                       "this READ ONLY transaction runs on a replica, which cannot keep session "
                       "locks, channels or held cursors",
                       "Run the statement outside the transaction."};
  }
  return router().objection(visit(), verdict, arguments);
}

void Client::leave_queue() {
  if (state_ == State::kQueued) pool_->lane().remove(*this);
  if (state_ == State::kBatched) std::exchange(server_, nullptr)->leave_batch(seat_);
}

bool Client::waits_in_place() const {
  if (state_ != State::kQueued) return false;
  if (account().plain()) return pool_ == account().targets().front().pools().front();
  return router_ && router_->still_fits(visit());
}

void Client::reroute() {
  if (!waiting()) return;
  leave_queue();
  enter(State::kLobby);
  pool_->refresh(worker().now());
  auto found = reread();
  seek_server(found);
  proceed();
}

void Client::fail_request(const wire::Error& error) {
  leave_queue();
  enter(State::kLobby);
  lobby_.refuse(self_.stream->in(), self_.stream->out(), session_, error);
  count_request(session_.status);
}

void Client::refuse(const wire::Error& error) {
  if (!waiting() && state_ != State::kBatched) return;
  fail_request(error);
  proceed();
}

void Client::on_refused(pool::Refusal why) {
  if (to_replica_ && why == pool::Refusal::kLoginFailed) {
    resent_ = true;
    return reroute();
  }
  wire::Error error = pool_->explain(why);
  if (why == pool::Refusal::kLoginFailed) {
    error = pooler_error("server login has been failing, cached error: " + error.message +
                         " (server_login_retry)");
  }
  why == pool::Refusal::kWaitTimeout || why == pool::Refusal::kLoginFailed ? dismiss(error)
                                                                           : refuse(error);
}

void Client::on_long_wait() {
  wire::write_error(
      self_.stream->out(), wire::Severity::kNotice,
      {"00000", "No server connection available in postgres backend, client being queued"});
}

void Client::cancel(std::unique_ptr<net::Stream> requester) {
  if (state_ == State::kLinked && server_->link().running())
    return server_->cancel(std::move(requester));
  refuse({"57014", "canceling statement due to user request"});
}

}  // namespace pgbraid::proxy
