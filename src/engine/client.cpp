#include "pgbraid/engine/client.h"

#include "pgbraid/base/assert.h"
#include "pgbraid/engine/query_recorder.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/log/log.h"
#include "pgbraid/token/authority.h"

namespace pgbraid::engine {
namespace {

using Phase = exec::Relay::Phase;
using stats::Count;

// With this much unwritten, nothing more is produced for a client until it reads.
constexpr std::size_t kMostUnread = std::size_t{256} << 10;
// When buffers run short, clients that hold more than this are the ones to go.
constexpr std::size_t kModestBuffer = std::size_t{32} << 10;

// How long what may be a write runs, after its client has gone, before it is cancelled.
constexpr Duration kOrphanGrace = std::chrono::seconds(1);
// A known write is never cancelled, so its place in the pool is freed sooner.
constexpr Duration kOrphanedWriteGrace = std::chrono::milliseconds(50);

constexpr std::string_view kUnexpectedEof = "client unexpected eof";

bool ends_with_terminate(std::string_view input) {
  return input.ends_with(std::string_view("X\0\0\0\4", wire::kHeaderSize));
}

}  // namespace

Client::Client(AuthenticatedClient admitted, std::shared_ptr<LocalPool> pool,
               session::ClientSession session)
    : self_(std::move(admitted)),
      session_(std::move(session)),
      checkout_(*this, std::move(pool)),
      clock_(self_.connected) {
  stream().set_handler(this);
  show_application_name(*session_.report);
  session_.settings = this->pool().defaults->after_login_triggers(session_.settings);
  if (account().database->config().sharded())
    session_.translates_types = checkout_.type_ids().differ_in(account(), this->pool());
  on_state_change();
}

void Client::enter(State state) {
  state_ = state;
  on_state_change();
}

void Client::on_state_change() {
  using Shown = ClientCounts::State;
  const bool served = server_ != nullptr || checkout_.served();
  const Shown unless_waiting = served ? Shown::kActive : Shown::kIdle;
  self_.counted.set_state(checkout_.waiting() ? Shown::kWaiting : unless_waiting);
  timeouts_.watch();
}

void Client::show_application_name(const session::Report& report) {
  self_.counted.set_application_name(report.value(session::kApplicationName));
}

bool Client::over_budget(std::size_t held) {
  const std::size_t limit = worker().settings().max_buffered_bytes;
  if (limit == 0 || Buffer::bytes_lent() <= limit) return false;
  // The clients that are spared must not, all together, pass the limit either.
  const auto clients = static_cast<std::size_t>(std::max(worker().settings().max_client_conn, 1));
  if (held <= std::min(kModestBuffer, limit / clients)) return false;
  dismiss({"53200", "the pooler is out of buffer space (max_buffered_bytes)"});
  return true;
}

void Client::on_input() {
  if (!over_budget(input().size())) proceed();
}

void Client::on_drained() {
  deliver_notifications();
  proceed();
}

// What a client sent before its Terminate still runs, as it would directly. Without a Terminate,
// only what the server already has, and may commit, is left to finish.
void Client::on_closed(std::string_view /*reason*/) {
  hung_up_at_ = worker().now();
  if (server_ != nullptr) server_->lease().reset_reply_size();
  if (state_ == State::kRelaying || ends_with_terminate(input().view())) return on_drained();
  close(kUnexpectedEof, nullptr);
}

void Client::close(std::string_view why, const wire::Error* error) {
  if (state_ == State::kGone) return;
  // Both may point into what is about to be given up.
  const std::string reason(why);
  const bool can_tell =
      error != nullptr && (state_ != State::kRelaying || !server_->lease().ends_mid_row());
  const std::optional<wire::Error> last_words = can_tell ? std::optional(*error) : std::nullopt;
  const std::string tenant = error != nullptr ? checkout_.current_tenant() : "";
  if (error != nullptr && !can_tell) self_.note_incident(*error, tenant);
  if (state_ == State::kRelaying) server_->lease().record_unfinished();
  state_ = State::kGone;
  checkout_.fail();
  timeouts_.stop();
  if (server_ != nullptr) std::exchange(server_, nullptr)->abandon(session_.mode, session_.pins);
  subscriptions_.reset();
  self_.end(reason, last_words ? &*last_words : nullptr, tenant);
}

bool Client::can_leave() const {
  if (state_ == State::kGone || (subscriptions_ && subscriptions_->intercepted())) return false;
  if (server_ == nullptr) return checkout_.state() == Checkout::State::kIdle || checkout_.waiting();
  if (server_->cancelling() || !server_->backend().at_rest()) return false;
  return state_ == State::kBetweenVisits || stays_between_transactions();
}

// In session mode a visit never ends.
bool Client::stays_between_transactions() const {
  return session_.mode == session::Mode::kSession &&
         server_->lease().relay().between_transactions() && !server_->lease().awaited_catalog();
}

std::unique_ptr<io::Stream> Client::leave() {
  state_ = State::kGone;
  server_ = nullptr;
  checkout_.withdraw();
  timeouts_.stop();
  subscriptions_.reset();
  stream().set_handler(nullptr);
  self_.slot.leave();
  worker().remove_connection(id());
  return std::move(self_.stream);
}

void Client::resume_on(Server& server) {
  server_ = &server;
  checkout_.adopt(server);
  enter(session_.mode == session::Mode::kSession ? State::kRelaying : State::kBetweenVisits);
  server.resume_lease(*this);
}

void Client::proceed() {
  if (state_ == State::kGone) return;
  pool().refresh(worker().now());
  try {
    while (state_ == State::kRelaying ? drive_relay() : take_request()) {
    }
  } catch (const AssertionFailure& failure) {
    const wire::Error error = report_assertion(failure, pool().database->counters);
    if (server_ != nullptr) server_->backend().reuse.require_close("an assertion failed");
    dismiss(error);
  }
}

void Client::await_input(std::size_t wanted) {
  if (hung_up_at_) return close(kUnexpectedEof, nullptr);
  stream().set_input_limit(std::max(wanted, io::Stream::kReadSize));
}

// A pause holds back the next request of a pinned client too, but lets the client leave.
bool Client::held_by_pause() const {
  if (state_ != State::kBetweenVisits || server_ == nullptr) return false;
  return !input().empty() && !input().view().starts_with(wire::front::kTerminate) &&
         pool().shared->pool->holds_pinned(checkout_.queued_as().get());
}

bool Client::act_on_token(ClientTokens::Next next) {
  if (next == ClientTokens::Next::kRefuse) fail_request(tokens_->refusal());
  if (next == ClientTokens::Next::kEnd)
    dismiss({token::kBadTokenCode, "terminating connection because its token has expired"});
  return next == ClientTokens::Next::kGo;
}

void Client::give_up_pins() {
  if (server_ != nullptr) abandon_server();
  session_.pins = 0;
}

bool Client::take_request() {
  using Next = exec::LocalReply::Next;
  if (state_ == State::kGone || checkout_.state() != Checkout::State::kIdle) return false;
  if (leaving_ && close_if_at_rest()) return false;
  if (!tokens_ && account().tenant_source() == TenantSource::kToken) adopt_token(nullptr);
  if (tokens_) {
    const ClientTokens::Next next = tokens_->before_request(local_reply_.dropping());
    if (!act_on_token(next)) return next == ClientTokens::Next::kRefuse;
  }
  Buffer& in = input();
  if (in.empty()) {
    await_input(0);
    return false;
  }
  if (stream().pending_output() >= kMostUnread || worker().shared().suspended ||
      worker().upgrading())
    return false;
  const Time now = worker().now();
  const bool held = held_by_pause();
  if (!checkout_.resent() && !(held && clock_.excused())) clock_.begin_request(now);
  if (held) {
    clock_.excuse_until(now);
    timeouts_.watch();
    return false;
  }

  auto request = std::make_unique<request::Request>();
  const std::size_t unread = in.size();
  Buffer answer;
  const exec::DeferralPolicy policy = deferral_policy(checkout_.routed(), server_ != nullptr);
  const auto served = local_reply_.serve(in, answer, session_, pool().context, policy, *request);
  if (const catalog::Verdict* first = request->first_verdict();
      first != nullptr && session::sole_verb(*first) == sql::Verb::kBegin)
    pool().sharing.note_begin(now);
  if (unread != in.size()) {
    pool().database->counters.add(Count::kBytesReceived, unread - in.size());
    pool().database->counters.add(Count::kBytesSent, answer.size());
    stream().send(answer.view());
  }
  if (served.next == Next::kCompleted || served.ran_first_step)
    record_answered(*this, *request, stats::Way::kLocal);
  switch (served.next) {
    case Next::kCompleted:
      complete({.status = session_.status, .shape = request->first_verdict()->shape});
      [[fallthrough]];
    case Next::kHandled:
      timeouts_.watch();
      deliver_notifications();
      return true;
    case Next::kNeedBackend:
      if (server_ == nullptr) {
        checkout_.begin(std::move(request));
        return true;
      }
      pool().dispatcher().pin(*server_, false, now);
      if (!account().plain()) checkout_.guard().begin(account(), session_);
      enter(State::kRelaying);
      server_->lease().begin_visit(*request);
      return true;
    case Next::kNeedInput:
      await_input(served.wanted);
      break;
    case Next::kTerminate:
      close("client close request", nullptr);
      break;
    case Next::kMalformed:
      dismiss(session::bad_frame(wire::peek_frame(in.view()), pool().context.options));
      break;
  }
  return false;
}

void Client::complete(const request::Completion& completion) {
  clock_.end_request(completion.status, worker().now(), pool().database->counters);
  if (tokens_) tokens_->on_completion(completion.status);
  checkout_.set_resent(false);
  timeouts_.watch();
}

void Client::answer_from_batch(request::Request& request, std::string_view reply) {
  request.refresh(input().view(), session_, pool().context);
  request.apply_parses(session_, pool().context);
  input().consume(request.size());
  Buffer& out = stream().out();
  const std::size_t before = out.size();
  out.append(reply);
  if (request.synced() && session_.status == wire::Status::kIdle) write_notifications();
  if (request.synced()) wire::write_ready(out, session_.status);
  pool().database->counters.add(Count::kBytesReceived, request.size());
  pool().database->counters.add(Count::kBytesSent, out.size() - before);
  complete({.status = session_.status,
            .shape = request.shape().value_or(Digest{}),
            .batchable = request.batchable()});
  proceed();
}

void Client::fail_request(const wire::Error& error) {
  const std::string tenant = checkout_.tenant_key();
  const stats::IncidentCause* cause = self_.note_incident(error, tenant);
  if (cause != nullptr && cause->kind == stats::IncidentCause::Kind::kTimeout &&
      worker().settings().log_pooler_errors)
    log::warning("{} pooler error: {}{}", self_.name(), error.message, log_tenant(tenant));
  checkout_.fail();
  local_reply_.refuse(input(), stream().out(), session_, error);
  complete({session_.status, true});
}

void Client::refuse(const wire::Error& error) {
  if (checkout_.state() == Checkout::State::kIdle || checkout_.in_write_group()) return;
  fail_request(error);
  proceed();
}

void Client::cancel(std::unique_ptr<io::Stream> requester) {
  if (state_ == State::kRelaying && server_->lease().relay().running())
    return server_->cancel(std::move(requester));
  refuse({"57014", "canceling statement due to user request"});
}

void Client::relay_on(Server& server, const request::Request& request) {
  PGBRAID_ASSERT(state_ == State::kBetweenVisits && server_ == nullptr);
  server_ = &server;
  enter(State::kRelaying);
  server.begin_lease(*this, request);
}

std::optional<Time> Client::orphan_deadline() const {
  const bool orphaned = hung_up_at_ && state_ == State::kRelaying &&
                        server_->lease().relay().running() && !ends_with_terminate(input().view());
  if (!orphaned) return std::nullopt;
  const bool writes = server_->lease().relay().will_commit() == exec::Writes::kLikely;
  return *hung_up_at_ + (writes ? kOrphanedWriteGrace : kOrphanGrace);
}

void Client::drop_orphan() {
  if (server_->lease().relay().will_commit() == exec::Writes::kLikely)
    server_->lease().forbid_cancel();
  close(kUnexpectedEof, nullptr);
}

bool Client::drive_relay() {
  Lease& lease = server_->lease();
  const exec::Relay& relay = lease.relay();
  Buffer& in = input();
  server_->throttle(stream().pending_output() >= kMostUnread || relay.holds_reply());
  if (!in.empty() && !relay.running() && lease.granted() != worker().now() &&
      !lease.awaited_catalog()) {
    clock_.begin_request(worker().now());
    timeouts_.watch();
  }
  if (relay.phase() == Phase::kDraining) return false;
  if (relay.phase() == Phase::kUndone) {
    repeat_visit();
    return true;
  }
  if (lease.defer_for_primary()) {
    abandon_server();
    return true;
  }
  if (leaving_ && close_if_at_rest()) return false;
  if (tokens_ && !act_on_token(tokens_->before_relaying())) return false;
  // A suspension lets a request that has begun run to its end.
  const bool held = (worker().shared().suspended && relay.quiet()) ||
                    (worker().upgrading() && stays_between_transactions());
  if (relay.phase() != Phase::kOver && !held) {
    const std::size_t unread = in.size();
    server_->feed(in);
    pool().database->counters.add(Count::kBytesReceived, unread - in.size());
  }

  if (const auto deadline = orphan_deadline()) {
    relay.will_commit() == exec::Writes::kNothing ? drop_orphan() : timeouts_.check_by(*deadline);
  } else if (relay.phase() == Phase::kOver || relay.phase() == Phase::kFailed) {
    relay.phase() == Phase::kOver ? end_visit() : fail_visit();
    return true;
  } else if (relay.phase() == Phase::kTerminated) {
    if (!relay.owes_ready()) close("client close request", nullptr);
  } else if (relay.phase() == Phase::kServing && !relay.running() &&
             (in.empty() || relay.wanted() > 0)) {
    await_input(relay.wanted());
  } else {
    stream().set_input_limit(std::max(relay.wanted(), io::Stream::kReadSize));
  }
  return false;
}

void Client::on_replies() {
  Lease& lease = server_->lease();
  // A COMMIT's tag can reach the client ahead of its ReadyForQuery.
  if (!account().plain() && !lease.relay().quiet())
    checkout_.guard().note_reply(checkout_.routed());
  lease.settle_held_read();
  lease.record_answered();
  // Directly, the server would by now have found that nobody is reading.
  if (hung_up_at_ && lease.reply_size() > kMostUnread) return close(kUnexpectedEof, nullptr);
  if (over_budget(stream().pending_output())) return;
  // With nobody waiting for the server, the client need not wait for the bookkeeping.
  if (lease.relay().phase() == Phase::kOver && pool().dispatcher().waiting() == 0) stream().flush();
  proceed();
}

void Client::on_catalog_checked() {
  if (parked()) return reroute();
  if (state_ != State::kRelaying) return;
  pool().refresh(worker().now());
  server_->resume_replies();
}

void Client::end_visit() {
  Server& server = *server_;
  server.lease().record_visit();
  // The pins end here if a reset query follows every transaction, and removes them all.
  const config::Settings& settings = worker().settings();
  if (settings.server_reset_query_always && session_.pins != 0 &&
      (session_.pins & ~session::pins_removed_by(settings.server_reset_query)) == 0)
    session_.pins = 0;
  if (session_.pins == 0) server_ = nullptr;
  enter(State::kBetweenVisits);
  session_.pins == 0 ? server.release() : server.lease().keep_pinned();
  deliver_notifications();
}

// If only a cancel or a timeout has hit the prefix, the client gets that error and goes on.
void Client::fail_visit() {
  const exec::Relay& relay = server_->lease().relay();
  const wire::Error failure = relay.failure();
  const auto ended = relay.interrupted();
  if (!ended || session_.pins != 0) return dismiss(failure);
  abandon_server();
  local_reply_.refuse_taken(stream().out(), session_, {failure.code, failure.message}, *ended);
  complete({session_.status, true});
}

// The backend may have had another client's state, so the request starts again on a clean one.
void Client::repeat_visit() {
  const auto cancellation = server_->lease().relay().take_back(input());
  checkout_.set_resent(true);
  abandon_server();
  if (cancellation) fail_request(*cancellation);
}

void Client::abandon_server() {
  std::exchange(server_, nullptr)->abandon(session_.mode, session_.pins);
  enter(State::kBetweenVisits);
}

void Client::on_server_lost(const session::BackendFailure& failure) {
  Lease& lease = std::exchange(server_, nullptr)->lease();
  const bool can_tell = lease.relay().phase() != Phase::kFailed && !lease.ends_mid_row();
  const bool retried = lease.take_back_held_read();
  if (!retried) lease.record_unfinished();
  lease.end();
  enter(State::kBetweenVisits);
  if (retried) return proceed();
  if (can_tell && failure.last_words.empty()) return dismiss(pooler_error(failure.why));
  if (can_tell) stream().send(failure.last_words);
  close(failure.why, nullptr);
}

Subscriptions& Client::subscriptions() {
  if (!subscriptions_) subscriptions_ = std::make_unique<Subscriptions>(*this, stream());
  return *subscriptions_;
}

void Client::on_listener_synced(bool settled) {
  if (state_ != State::kRelaying) return;
  if (settled) write_notifications();
  if (settled && !session_.listens()) subscriptions_.reset();
  server_->lease().relay().listener_ready();
  proceed();
}

std::int32_t Client::shown_pid(std::int32_t sender) const {
  return state_ == State::kRelaying && server_->pid() == sender ? self_.key.pid() : sender;
}

void Client::write_notifications() {
  if (subscriptions_) subscriptions_->write();
}

void Client::deliver_notifications() {
  if (subscriptions_ && state_ != State::kRelaying && session_.status == wire::Status::kIdle &&
      stream().pending_output() < io::Stream::kReadSize) {
    subscriptions_->write();
  }
}

void Client::acknowledge_parses() {
  checkout_.withdraw();
  local_reply_.trust_parses();
  proceed();
}

bool Client::busy() const {
  return checkout_.served() || stream().pending_output() > 0 ||
         (state_ == State::kRelaying && !server_->lease().relay().quiet());
}

bool Client::at_rest() const {
  if (session_.status != wire::Status::kIdle) return false;
  if (state_ != State::kRelaying)
    return state_ == State::kBetweenVisits && checkout_.state() == Checkout::State::kIdle;
  // In session mode, the visit never ends.
  const exec::Relay& relay = server_->lease().relay();
  return session_.mode == session::Mode::kSession && relay.quiet() && !relay.running();
}

void Client::leave_between_transactions() {
  leaving_ = true;
  close_if_at_rest();
}

// This is what PostgreSQL says when it is stopped, so drivers know to drop the connection. Some
// also retry a request that was in flight when the error came, but not after a bare close.
bool Client::close_if_at_rest() {
  if (!at_rest()) return false;
  // A closed client no longer holds up the exit, which would cut its last reply short.
  stream().flush();
  if (stream().pending_output() > 0) return true;
  // It is routine, so it is not logged as an error.
  wire::write_error(stream().out(), wire::Severity::kFatal,
                    {"57P01", "terminating connection due to administrator command"});
  close("the pooler is shutting down", nullptr);
  return true;
}

void Client::describe_visit(stats::ConnectionRow& row) const {
  row.tenant = checkout_.tenant_key();
  if (session_.pins == 0) return;
  row.pin_reason = session::describe_pins(session_.pins);
  row.pinned_since = server_->lease().pinned_since();
}

void Client::describe(stats::ConnectionRow& row, Time now) const {
  self_.describe(row);
  describe_visit(row);
  row.request_time = clock_.request_start();
  row.prepared_statements = static_cast<int>(session_.statement_count());
  if (const Server* server = server_ != nullptr ? server_ : checkout_.batch_server())
    row.link = server->id();
  if (checkout_.waiting()) row.wait = now - clock_.request_start();
}

}  // namespace pgbraid::engine
