#include "pgbraid/proxy/client.h"

#include "pgbraid/proxy/server.h"
#include "pgbraid/proxy/vacate.h"
#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {
namespace {

using Phase = session::Link::Phase;
using stats::Count;

// With this much unwritten, nothing more is produced for a client until it reads.
constexpr std::size_t kMostUnread = std::size_t{256} << 10;
// When buffers run short, those who hold more than this are the ones to go.
constexpr std::size_t kModestBuffer = std::size_t{32} << 10;

bool says_goodbye(std::string_view input) {
  return input.ends_with(std::string_view("X\0\0\0\4", wire::kHeaderSize));
}

}  // namespace

Client::Client(Admitted admitted, std::shared_ptr<LocalPool> pool, session::Client session)
    : self_(std::move(admitted)),
      pool_(std::move(pool)),
      session_(std::move(session)),
      request_start_(self_.connected) {
  self_.stream->set_handler(this);
  self_.head.set_application_name(session_.report->value(session::kApplicationName));
  // A login trigger runs after the startup parameters have been applied.
  if (const session::Defaults& defaults = *pool_->defaults; defaults.base_from_triggers()) {
    std::vector<std::string_view> overridden;
    for (const session::Setting& setting : defaults.base().all()) {
      if (!session::is_identity(setting.name)) overridden.push_back(setting.name);
    }
    session_.settings = session_.settings->without(overridden);
  }
  enter(State::kLobby);
}

void Client::enter(State state) {
  state_ = state;
  using Shown = Headcount::State;
  const bool served = state_ == State::kLinked || state_ == State::kBatched || session_.pins != 0;
  const Shown unless_waiting = served ? Shown::kActive : Shown::kIdle;
  self_.head.set_state(waiting() ? Shown::kWaiting : unless_waiting);
  watch_timeouts();
}

bool Client::over_budget(std::size_t held) {
  const std::size_t limit = worker().settings().max_buffered_bytes;
  if (limit == 0 || Buffer::bytes_lent() <= limit) return false;
  // Those who are spared must not, all together, pass the limit either.
  const auto clients = static_cast<std::size_t>(std::max(worker().settings().max_client_conn, 1));
  if (held <= std::min(kModestBuffer, limit / clients)) return false;
  dismiss({"53200", "the pooler is out of buffer space (max_buffered_bytes)"});
  return true;
}

void Client::on_input() {
  if (!over_budget(self_.stream->in().size())) proceed();
}

void Client::on_drained() {
  deliver_notifications();
  proceed();
}

// What a client sent before its Terminate still runs, as it would directly. Without a Terminate,
// only a write that the server already has is left to finish.
void Client::on_closed(std::string_view /*reason*/) {
  hung_up_ = true;
  if (server_ != nullptr && state_ != State::kBatched) server_->stay.reply_size = 0;
  const bool finishing = state_ == State::kLinked;
  if (finishing || says_goodbye(self_.stream->in().view())) return on_drained();
  close("client unexpected eof", nullptr);
}

void Client::close(std::string_view why, const wire::Error* error) {
  if (state_ == State::kGone) return;
  const std::string reason(why);
  const std::optional<wire::Error> last_words =
      error == nullptr || (state_ == State::kLinked && server_->backend().mid_row() &&
                           !server_->stay.held.active())
          ? std::nullopt
          : std::optional(*error);
  leave_queue();
  enter(State::kGone);
  worker().deadlines().move(id(), next_check_, Deadlines::kNone);
  if (Server* server = std::exchange(server_, nullptr))
    server->desert(session_.mode, session_.pins);
  subscriptions_.reset();
  self_.end(reason, last_words ? &*last_words : nullptr);
}

void Client::proceed() {
  if (state_ == State::kGone) return;
  pool_->refresh(worker().now());
  while ((state_ == State::kLobby && serve_lobby()) || (state_ == State::kLinked && serve_link())) {
  }
}

void Client::await_input(std::size_t wanted) {
  if (hung_up_) return close("client unexpected eof", nullptr);
  self_.stream->set_input_limit(std::max(wanted, net::Stream::kReadSize));
}

// A request has been answered, or is about to be.
void Client::count_request(wire::Status status) {
  const Time now = worker().now();
  stats::Counters& counters = pool_->database->counters;
  counters.record_query(now - request_start_);
  if (transaction_start_ == Time{}) transaction_start_ = request_start_;
  if (status == wire::Status::kIdle)
    counters.record_transaction(now - std::exchange(transaction_start_, {}));
  request_start_ = now;
  resent_ = false;
}

// A pause holds back the next request of a pinned client too, but lets the client leave.
bool Client::held_by_pause() const {
  if (state_ != State::kLobby || server_ == nullptr) return false;
  const std::string_view input = self_.stream->in().view();
  return !input.empty() && input.front() != wire::front::kTerminate &&
         pool_->shared->pool->holds_pinned(tenant.get());
}

bool Client::serve_lobby() {
  using Next = session::Lobby::Outcome::Next;
  net::Stream& stream = *self_.stream;
  Buffer& in = stream.in();
  if (in.empty()) {
    await_input(0);
    return false;
  }
  if (stream.pending_output() >= kMostUnread || worker().shared().suspended) return false;
  if (!resent_ && !(held_by_pause() && excused_until_ >= request_start_))
    request_start_ = worker().now();
  if (held_by_pause()) {
    excuse_pauses(worker().now());
    watch_timeouts();
    return false;
  }
  if (server_ != nullptr) {
    pool_->lane().pin(*server_, false, worker().now());
    if (!account().plain()) router().resume(account(), session_);
    begin_visit();
    return true;
  }

  const bool by_setting = account().tenant_source() == TenantSource::kSetting;
  const session::Latitude latitude{
      !pool_->lane().has_idle(), by_setting || pool_->database->config().replica_reads,
      by_setting && account().database->config().sharded(), pool_->defaults->base_from_triggers()};
  const std::size_t unread = in.size();
  Buffer answer;
  session::Lobby::Outcome found = lobby_.serve(in, answer, session_, pool_->context, latitude);
  pool_->database->counters.add(Count::kBytesReceived, unread - in.size());
  if (!answer.empty()) send(answer.view());
  switch (found.next) {
    case Next::kAnswered:
      if (found.request.runs()) count_request(session_.status);
      watch_timeouts();
      if (session_.status == wire::Status::kIdle) deliver_notifications();
      return true;
    case Next::kNeedBackend:
      seek_server(found);
      return true;
    case Next::kNeedInput:
      await_input(found.wanted);
      break;
    case Next::kTerminate:
      close("client close request", nullptr);
      break;
    case Next::kMalformed:
      dismiss(session::bad_frame(wire::peek_frame(in.view()), pool_->context.options));
      break;
  }
  return false;
}

void Client::begin_visit() {
  const config::Database& entry = account().database->config();
  const bool routed =
      entry.sharded() || entry.tenant_required || !pool_->database->layout().noted_in.empty();
  // max_rate is charged for each grant, so each transaction needs its own.
  const bool lockstep = routed || (tenant && tenant->rate_limited());
  enter(State::kLinked);
  server_->link().begin(session_, pool_->context, *this, {routed, lockstep},
                        std::exchange(lobby_.memo, {}));
}

bool Client::serve_link() {
  session::Link& link = server_->link();
  Buffer& in = self_.stream->in();
  server_->throttle(self_.stream->pending_output() >= kMostUnread);
  if (!in.empty() && !link.running() && server_->stay.granted != worker().now()) {
    request_start_ = worker().now();
    watch_timeouts();
  }
  if (server_->stay.replica && move_to_primary()) return true;
  // A suspension lets a request that has begun run to its end.
  if (!worker().shared().suspended || !link.quiet()) {
    const std::size_t unread = in.size();
    server_->feed(in);
    pool_->database->counters.add(Count::kBytesReceived, unread - in.size());
  }
  if (hung_up_ && link.running() && !link.may_commit() && !says_goodbye(in.view())) {
    close("client unexpected eof", nullptr);
    return false;
  }
  switch (link.phase()) {
    case Phase::kOver:
      end_visit();
      return true;
    case Phase::kFailed:
      fail_visit();
      return true;
    case Phase::kTerminated:
      if (!link.owes_ready()) close("client close request", nullptr);
      return false;
    case Phase::kServing:
      if (!link.running() && (in.empty() || link.wanted() > 0)) {
        await_input(link.wanted());
        return false;
      }
      break;
    default:
      break;
  }
  self_.stream->set_input_limit(std::max(link.wanted(), net::Stream::kReadSize));
  return false;
}

void Client::on_replies() {
  // A COMMIT's tag can reach the client ahead of its ReadyForQuery.
  if (!account().plain() && !server_->link().quiet()) router().note_reply(visit());
  if (HeldRead& held = server_->stay.held; held.active() && !server_->link().owes_ready()) {
    held.failed() ? retry_on_primary() : held.release(*self_.stream);
  }
  // Directly, the server would by now have found that nobody is reading.
  if (hung_up_ && server_->stay.reply_size > kMostUnread)
    return close("client unexpected eof", nullptr);
  if (over_budget(self_.stream->pending_output())) return;
  // With nobody waiting for the server, the client need not wait for the bookkeeping.
  if (server_->link().phase() == Phase::kOver && pool_->lane().waiting() == 0)
    self_.stream->flush();
  proceed();
}

void Client::end_visit() {
  Server& server = *server_;
  const Time now = worker().now();
  if (const auto shape = std::exchange(server.stay.shape, {})) {
    pool_->history.ran_alone(*shape, now - server.stay.granted, server.stay.reply_size, now);
  }
  // The operator has asked for a reset after every transaction, which is to free just these.
  constexpr session::Pins kResettable =
      session::pin::kLocks | session::pin::kTemp | session::pin::kCursors;
  const config::Settings& settings = worker().settings();
  if ((session_.pins & ~kResettable) == 0 && settings.server_reset_query_always &&
      !settings.server_reset_query.empty()) {
    session_.pins = 0;
  }
  enter(State::kLobby);
  if (session_.pins == 0) {
    server_ = nullptr;
    server.release();
  } else {
    if (server.pinned_since == Time{}) {
      server.pinned_since = now;
      pool_->database->counters.add(Count::kPinsTaken);
    }
    server.link().abandon();
    server.throttle(false);
    pool_->lane().pin(server, session::evictable(session_.pins), now);
  }
  deliver_notifications();
}

void Client::fail_visit() {
  const wire::Error failure = server_->link().failure();
  const auto ended = server_->link().interrupted();
  server_->backend().spoilt = server_->backend().spoilt || !server_->link().quiet();
  if (!ended || session_.pins != 0) return dismiss(failure);
  server_->backend().spoilt = true;
  std::exchange(server_, nullptr)->desert(session_.mode, 0);
  enter(State::kLobby);
  lobby_.refuse_taken(self_.stream->out(), session_, {failure.code, failure.message}, *ended);
}

void Client::retry_on_primary() {
  pool_->database->counters.add(Count::kReplicaRetries);
  session_.report = server_->stay.held.rewind(self_.stream->in());
  server_->stay.shape.reset();
  resent_ = true;
}

// Takes a READ ONLY transaction off its replica if the next request needs the primary, and the
// transaction can be begun again there. Returns whether it did.
bool Client::move_to_primary() {
  const session::Link& link = server_->link();
  const std::string_view input = self_.stream->in().view();
  if (input.empty() || link.phase() != Phase::kServing || !link.quiet() || link.may_have_portal() ||
      session_.pins != 0 || server_->backend().status != wire::Status::kInTransaction ||
      !session::look_ahead(input, {}, nullptr, session_, pool_->context, nullptr).primary_only) {
    return false;
  }
  auto transaction = server_->stay.transaction.take();
  if (!transaction) return false;
  session_.own().deferred = std::move(*transaction);
  std::exchange(server_, nullptr)->desert(session_.mode, 0);
  resent_ = true;
  enter(State::kLobby);
  return true;
}

void Client::on_server_lost(const session::Breakdown& breakdown, bool mid_row) {
  const Phase phase = server_->link().phase();
  const bool retried = server_->stay.held.active();
  if (retried) retry_on_primary();
  server_ = nullptr;
  enter(State::kLobby);
  if (retried) return proceed();
  if (phase == Phase::kFailed || mid_row) return close(breakdown.why, nullptr);
  if (breakdown.last_words.empty()) return dismiss(pooler_error(breakdown.why));
  send(breakdown.last_words);
  close(breakdown.why, nullptr);
}

Buffer& Client::output() {
  HeldRead& held = server_->stay.held;
  return held.active() ? held.reply() : self_.stream->out();
}

void Client::send(std::string_view bytes) {
  pool_->database->counters.add(Count::kBytesSent, bytes.size());
  if (state_ == State::kLinked) {
    Stay& stay = server_->stay;
    stay.reply_size += bytes.size();
    if (stay.held.active()) {
      if (stay.held.hold(bytes)) return;
      stay.held.release(*self_.stream);
    }
  }
  self_.stream->send(bytes);
}

// Whatever must be true by the time the client knows of a commit is done here.
void Client::on_ready(const session::Ready& ready) {
  const auto& [status, failed, effects] = ready;
  count_request(status);
  watch_timeouts();
  pool_->database->counters.add(Count::kBytesSent, wire::kHeaderSize + 1);
  if (const session::Report& report = server_->backend().report; !report.same_as(*session_.report))
    self_.head.set_application_name(report.value(session::kApplicationName));
  Stay& stay = server_->stay;
  stay.statement_deadline = Time::max();
  SharedDatabase& database = *pool_->shared->database;
  if ((effects & sql::effect::kDdl) != 0) database.catalog.note_change();
  if (!account().plain()) {
    router().note_reply(visit());
    router().note_ready(ready, session_);
  }
  if (status != wire::Status::kIdle) return;
  if (tenant && !std::exchange(stay.counted, false)) tenant->count_transaction();
  if ((effects & sql::effect::kLoginDefaults) != 0) worker().shared().registry.reconnect(&database);
  // After a LISTEN or an UNLISTEN, the probe must first say which channels count.
  if (subscriptions_ && (effects & (sql::effect::kListen | sql::effect::kReleases)) == 0)
    subscriptions_->write();
}

// The server gives other sessions a few seconds to leave, so the statement need not wait here.
void Client::vacate_database(const std::string& dbname) {
  server_->stay.vacating = proxy::vacate_database(worker(), dbname, [] {});
}

bool Client::busy() const {
  return state_ == State::kBatched || self_.stream->pending_output() > 0 ||
         (state_ == State::kLinked && !server_->link().quiet());
}

void Client::describe_visit(stats::ConnectionRow& row) const {
  row.tenant = tenant_key();
  if (session_.pins == 0) return;
  row.pin_reason = session::describe_pins(session_.pins);
  row.pinned_since = server_->pinned_since;
}

void Client::describe(stats::ConnectionRow& row, Time now) const {
  self_.describe(row);
  describe_visit(row);
  row.request_time = request_start_;
  row.prepared_statements = static_cast<int>(session_.statement_count());
  if (server_ != nullptr) row.link = server_->id();
  if (waiting()) row.wait = now - request_start_;
}

}  // namespace pgbraid::proxy
