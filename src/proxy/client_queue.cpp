// The part of Client that gets a server for the request at the front of its input.

#include "pgbraid/proxy/client.h"
#include "pgbraid/proxy/server.h"
#include "pgbraid/proxy/worker.h"
#include "pgbraid/session/backend_fit.h"

namespace pgbraid::proxy {
namespace {

using Choice = Router::Choice;

// A shorter wait is not worth a cancel to make statement_timeout exact.
constexpr Duration kNoticeableWait = std::chrono::milliseconds(20);
// How long Parses alone wait for a server: while every one is kept by a client, and at most.
constexpr Duration kParsePatience = std::chrono::milliseconds(50);
constexpr Duration kLongestParseWait = std::chrono::seconds(1);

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
    if (session_.mode != session::Mode::kSession && !found.request.runs())
      check_timeouts_by(now + kParsePatience);
    return pool_->lane().enqueue(*this, now);
  }
  auto& server = static_cast<Server&>(*member);
  server.take(now);
  if (accepts(server, found)) attach(server, found);
}

// A client that prepares a statement may be waiting for the reply on the very thread that drives
// the transactions which hold every server, as pgbench does. Then no server will ever come free.
Time Client::parse_deadline() const {
  const pool::Pool& shared = *pool_->shared->pool;
  if (session_.mode == session::Mode::kSession || session_.status == wire::Status::kFailed ||
      shared.paused() || shared.in_use() == 0 || shared.unreachable()) {
    return Time::max();
  }
  const bool stuck = std::ranges::all_of(
      pool_->servers(), [](const auto& server) { return server.first->kept_by_client(); });
  return std::max(request_start_, excused_until_) + (stuck ? kParsePatience : kLongestParseWait);
}

void Client::answer_parses() {
  leave_queue();
  enter(State::kLobby);
  lobby_.trust_parses();
  proceed();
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
  awaits_primary_ = std::ranges::any_of(
      account().targets(), [](const Target& target) { return target.primary() == nullptr; });
  enter(State::kParked);
}

void Client::plan_wait(const session::Lobby::Outcome& found, Time now) {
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
  if (const auto found = reread(); accepts(server, found)) attach(server, found);
  proceed();
}

// If not, the server is disposed of, and the client is back in the lobby or gone.
bool Client::accepts(Server& server, const session::Lobby::Outcome& found) {
  const session::Backend& backend = server.backend();
  if (!session::can_serve(backend, session_, self_.stream->in().view(), found.verdict,
                          pool_->context)) {
    server.close("a client needs settings that only a new connection can take");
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
  if (now - request_start_ >= kNoticeableWait) {
    excuse_pauses(now);
    const Duration timeout = session_timeout(&session::Conduct::statement_timeout);
    // Each statement of a longer text has a timeout of its own.
    if (timeout > Duration::zero() && lone != nullptr && lone->analysis.commands.size() == 1) {
      stay.statement_deadline = std::max(request_start_, excused_until_) + timeout;
      check_timeouts_by(stay.statement_deadline);
    }
  }
  if (to_replica_) {
    stay.transaction.begin(session_, *server.backend().defaults);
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
  if (server_->stay.replica && verdict.wrong_on_standby && !verdict.runs_code) {
    return wire::Error{"25006",
                       "this READ ONLY transaction runs on a replica, whose sequences and advisory "
                       "locks are not the primary's",
                       "Make this the transaction's first statement, or leave out READ ONLY."};
  }
  auto error = router().objection(visit(), verdict, arguments);
  if (server_->stay.replica && !error) server_->stay.transaction.note(verdict, arguments);
  return error;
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
  excuse_pauses(worker().now());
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
