#include "pgbraid/engine/server.h"

#include "pgbraid/engine/catalog_check.h"
#include "pgbraid/engine/client.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/log/log.h"
#include "pgbraid/session/backend_fit.h"

namespace pgbraid::engine {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostUnwritten = std::size_t{256} << 10;
// A batch's own timeouts end it long before this, unless the server has fallen silent.
constexpr Duration kBatchLimit = 30s;
constexpr Duration kDefaultSilenceLimit = 45s;
// How long a closing connection keeps its slot while the backend exits.
constexpr Duration kExitPatience = 3s;
constexpr Duration kOrphanExitPatience = 10ms;

}  // namespace

Server::Server(LocalPool& pool, pool::Opening opening)
    : PooledConnection(std::move(opening)),
      pool_(&pool),
      id_(pool.worker.shared().next_id()),
      connected_(pool.worker.now()),
      setup_(std::make_unique<ServerSetup>(*this)) {}

Server::Server(LocalPool& pool, pool::Opening opening, ServerSession session)
    : PooledConnection(std::move(opening)),
      pool_(&pool),
      id_(pool.worker.shared().next_id()),
      session_(std::move(session)),
      connected_(pool.worker.now()),
      last_taken_(connected_) {
  session_.stream->set_handler(this);
  session_.stream->set_input_limit(SIZE_MAX);
}

ServerSession Server::leave() {
  lease_.end();
  ServerSession session = std::exchange(session_, {});
  session.stream->set_handler(nullptr);
  close("upgrade", false);
  return session;
}

void Server::resume_lease(Client& client) {
  use_ = Use::kLease;
  visited_ = true;
  lease_.resume(client);
}

void Server::adopt(ServerSession session) {
  session_ = std::move(session);
  session_.stream->set_handler(this);
  session_.stream->set_input_limit(SIZE_MAX);
  for (const wire::Parameter& parameter : std::exchange(session_.parameters, {}))
    backend_.report.set(parameter.name, parameter.value);
  if (pool_->worker.settings().log_connections)
    log::info("{} new connection to server (from {})", name(), session_.stream->local().text());
  catalog_changes_ = pool_->shared->database->catalog.changes();
}

void Server::finish_opening(Duration round_trip) {
  round_trip_ = round_trip;
  pool_->history.note_round_trip(round_trip);
  use_ = Use::kIdle;
  pool_->worker.loop().destroy_later(std::move(setup_));
  pool_->dispatcher().opened(*this, pool_->worker.now());
}

void Server::fail_to_open(pool::OpenFailure kind, const wire::Error& error) {
  Worker& worker = pool_->worker;
  std::string packed = pack(error);
  const bool news = packed != pool_->shared->pool->login_error();
  log::print(news ? log::Level::kWarning : log::Level::kDebug, "{} server login failed: {}", name(),
             error.message);
  pool_->database->counters.add(stats::Count::kServerConnectFailures);
  query_done_ = nullptr;
  pool_->dispatcher().open_failed(*this, kind, std::move(packed), worker.now());
  close(error.message, news);
  // Requests that any shard could answer may be waiting here.
  if (news) worker.shared().broadcast([](Worker& each) { each.reroute(); });
}

std::string Server::name() const {
  return log_name('S', id_, session_.stream.get(), pool_->shared->database->name,
                  pool_->shared->user);
}

void Server::take(Time now) {
  last_taken_ = now;
  // Its last users' statements were judged by a snapshot that has since proved wrong.
  const std::uint64_t changes = pool_->shared->database->catalog.changes();
  if (std::exchange(catalog_changes_, changes) != changes) backend_.reuse.require_scrub();
}

bool Server::fits(const session::Settings& settings) const {
  return session::can_take_settings(backend_, settings);
}

void Server::begin_lease(Client& client, const request::Request& request) {
  PGBRAID_ASSERT(use_ == Use::kIdle && !backend_.reuse.must_close());
  use_ = Use::kLease;
  visited_ = true;
  lease_.begin(client, request);
}

void Server::feed(Buffer& in) {
  while (session_.stream->pending_output() < kMostUnwritten) {
    const std::size_t before = in.size();
    lease_.relay().feed(in);
    flush();
    if (in.empty() || in.size() == before) break;
  }
}

void Server::flush() {
  if (backend_.outbox.empty()) return;
  Buffer& out = session_.stream->out();
  if (out.empty()) return out.swap(backend_.outbox);
  out.append(backend_.outbox.view());
  backend_.outbox.clear();
}

void Server::throttle(bool stopped) {
  if (std::exchange(throttled_, stopped) != stopped)
    session_.stream->set_input_limit(stopped ? 0 : SIZE_MAX);
}

void Server::release() {
  throttle(false);
  lease_.end();
  const config::Settings& settings = pool_->worker.settings();
  if (!settings.server_reset_query_always || !visited_ || backend_.reuse.must_close())
    return prepare_for_reuse();
  query_.reset(settings.server_reset_query, pool_->context);
  run_internal_query(nullptr);
}

void Server::abandon(session::Mode mode, session::Pins pins) {
  const bool running = lease_.relay().running();
  const bool clean = lease_.relay().phase() == exec::Relay::Phase::kOver && pins == 0;
  throttle(false);
  lease_.end();
  if (!session::scrub_removes(pins, backend_.defaults->support()))
    backend_.reuse.require_close("its client left state that cannot be undone");
  if (backend_.reuse.must_close()) {
    if (running && lease_.may_cancel()) cancel(nullptr);
    close(backend_.reuse.close_reason());
    // A write that is left to finish may be blocked for long, and must not keep others waiting.
    if (running && !lease_.may_cancel() && session_.stream) arm(kOrphanExitPatience);
    return;
  }
  visited_ = visited_ && mode != session::Mode::kSession;  // Sessions need no catalog snapshot.
  if (clean) return prepare_for_reuse();
  // A cancel that is on its way would make the cleaning fail, and the connection is then closed.
  mode == session::Mode::kSession
      ? query_.reset(pool_->worker.settings().server_reset_query, pool_->context)
      : query_.clean_up(pool_->context);
  run_internal_query(nullptr);
}

// Takes the next step from a finished use towards the pool. Each internal query comes back here.
void Server::prepare_for_reuse() {
  if (!backend_.at_rest()) backend_.reuse.require_close("it was left in a transaction");
  if (backend_.reuse.must_close()) return close(backend_.reuse.close_reason());
  if (cancelling()) {
    use_ = Use::kAwaitingCancel;
    return;
  }
  if (backend_.reuse.needs_deallocation()) {
    query_.deallocate();
    return run_internal_query(nullptr);
  }
  if (query_.disarm(pool_->context)) return run_internal_query(nullptr);
  if (visited_ && backend_.tripwire.wants_arming(pool_->context)) return arm_tripwire();
  if (std::exchange(pool_->context.tripwire_needs_check, false))
    pool_->shared->database->catalog.request_check();
  if (std::exchange(visited_, false) && start_catalog_check(*this)) return;
  use_ = Use::kIdle;
  pool_->dispatcher().release(*this, pool_->worker.now());
}

// A failure only leaves it unarmed.
void Server::arm_tripwire() {
  query_.arm_tripwire(pool_->context);
  run_internal_query([this](const session::Answers& /*answers*/) {
    backend_.tripwire.finish_arming(Clock::now(), pool_->context);
  });
}

void Server::ask(const std::vector<session::Question>& questions,
                 const session::SettingsRef& settings, io::Callback<session::Answers> done) {
  query_.ask(questions, settings, pool_->context);
  run_internal_query(std::move(done));
}

void Server::check() {
  const config::Settings& settings = pool_->worker.settings();
  query_.check(settings.server_check_query == "<empty>" ? "" : settings.server_check_query);
  run_internal_query(nullptr, settings.server_connect_timeout);
}

void Server::run_internal_query(io::Callback<session::Answers> done, Duration timeout) {
  use_ = Use::kInternalQuery;
  query_done_ = std::move(done);
  arm(timeout > Duration::zero() ? timeout : silence_limit(pool_->worker.settings()));
  flush();
}

void Server::finish_internal_query() {
  timer_->stop();
  if (const auto warning = query_.take_warning())
    log::warning("{} connect_query or server_reset_query failed: {}", name(), warning->message);
  session::Answers answers = query_.take_answers();
  if (setup_) use_ = Use::kOpening;
  if (query_done_) {
    io::call_last(query_done_, std::move(answers));
  } else if (!answers) {
    return close("cleaning or checking failed: " + answers.error().message);
  }
  // The callback may have started another query, or closed the server.
  if (use_ == Use::kInternalQuery && query_.done()) prepare_for_reuse();
}

void Server::cancel(std::unique_ptr<io::Stream> requester) {
  constexpr std::size_t kMostCancels = 4;  // More add nothing, and each costs the server a process.
  if (cancels_.size() >= kMostCancels) return;
  const auto entry = cancels_.insert(cancels_.end(), {std::move(requester)});
  entry->sending = pool_->worker.network().cancel(
      session_, pool_->worker.settings().cancel_wait_timeout,
      [this, entry](const Result<>& outcome) {
        Server& server = *this;
        const bool delivered = outcome.has_value();
        if (!delivered) log::warning("{} cancel failed: {}", name(), outcome.error());
        server.cancels_.erase(std::list<Cancel>::iterator(entry));
        server.on_cancelled(delivered);
      });
}

void Server::on_cancelled(bool delivered) {
  if (!delivered)
    backend_.reuse.require_close("a cancel that failed may yet arrive, and hit anyone");
  if (cancelling()) return;
  if (use_ == Use::kAwaitingCancel) prepare_for_reuse();
  if (use_ == Use::kClosing && !session_.stream) finish_closing();
}

exec::Batch& Server::begin_batch(exec::Batch& batch) {
  batch_ = &batch;
  batch.begin(pool_->context, pool_->history);
  return batch;
}

exec::SharedRead& Server::begin_shared_read() {
  std::ignore = begin_batch(shared_read_);
  return shared_read_;
}

void Server::leave_batch(std::size_t place) {
  batch_->leave(place);
  cancel_abandoned_read();
}

void Server::cancel_abandoned_read() {
  if (!shared_read_.take_abandoned() || use_ != Use::kBatch || backend_.ledger.empty()) return;
  cancel(nullptr);
  batch_overdue_ = true;
  arm(std::min(silence_limit(pool_->worker.settings()), kBatchLimit));
}

void Server::send_batch() {
  use_ = Use::kBatch;
  visited_ = true;
  batch_overdue_ = false;
  arm(batch_->finish_sending());
  flush();
}

void Server::arm(Duration delay) {
  if (!timer_) timer_ = std::make_unique<io::Timer>(pool_->worker.loop(), [this] { on_timer(); });
  timer_->start(delay);
}

Duration silence_limit(const config::Settings& settings) {
  if (settings.query_timeout == Duration::zero()) return kDefaultSilenceLimit;
  return settings.query_timeout + settings.server_connect_timeout;
}

wire::Error report_assertion(const AssertionFailure& failure, stats::Counters& counters) {
  counters.add(stats::Count::kAssertionFailures);
  log::error("closing the connections concerned: {}", failure.what());
  return {"XX000", "the pooler has met an internal error"};
}

void Server::on_timer() {
  if (use_ == Use::kClosing) return on_closed("");
  if (use_ != Use::kBatch || batch_overdue_) return fail({"the server did not answer in time"});
  batch_overdue_ = true;
  pool_->history.note_stall(pool_->worker.now());
  arm(std::min(silence_limit(pool_->worker.settings()), kBatchLimit));
  batch_->give_up(stats::Count::kFallbackTimeout);
}

void Server::on_input() {
  Buffer& in = session_.stream->in();
  if (use_ == Use::kClosing) return in.clear();
  try {
    read_replies(in);
  } catch (const AssertionFailure& failure) {
    kill(report_assertion(failure, pool_->database->counters).message);
  }
}

// With no lease or batch under way, replies go to the internal query even if none is running: the
// server may send a notice at any time, and that reader discards them.
void Server::read_replies(Buffer& in) {
  const bool relaying = use_ == Use::kLease && lease_.relay().phase() != exec::Relay::Phase::kOver;
  const Use use = use_;
  const auto read = relaying             ? lease_.relay().read_replies(in)
                    : use == Use::kBatch ? batch_->read_replies(in, pool_->worker.now())
                                         : query_.read_replies(in);
  if (use_ == Use::kClosing) return;
  if (!read) {
    backend_.reuse.require_close(kUnusableReply);
    return fail(read.error());
  }
  flush();
  if (relaying) return client()->on_replies();
  if (use == Use::kInternalQuery && query_.done()) return finish_internal_query();
  if (use != Use::kBatch) return;
  cancel_abandoned_read();
  // As on a direct connection, a commit may wait for a synchronous standby without end.
  if (batch_->committing() || backend_.ledger.empty()) timer_->stop();
  if (backend_.ledger.empty()) prepare_for_reuse();
}

void Server::on_drained() {
  if (use_ == Use::kLease) client()->proceed();
}

void Server::on_closed(std::string_view /*reason*/) {
  if (use_ != Use::kClosing) fail({"server conn crashed?"});
  session_.stream.reset();
  finish_closing();
}

// Tells whoever is using it, then closes.
void Server::fail(const session::BackendFailure& failure) {
  const Use use = use_;
  const wire::Error error = failure.last_words.empty()
                                ? pooler_error(failure.why)
                                : wire::read_error(failure.last_words.substr(wire::kHeaderSize));
  if (state() == State::kOpening) return fail_to_open(pool::OpenFailure::kUnreachable, error);
  close(failure.why);
  if (use == Use::kBatch) batch_->give_up(stats::Count::kFallbackLostBackend);
  if (query_done_) io::call_last(query_done_, tl::unexpected(error));
  if (client() != nullptr) client()->on_server_lost(failure);
}

void Server::kill(std::string_view why) {
  if (use_ == Use::kLease && lease_.relay().running()) cancel(nullptr);
  if (use_ != Use::kClosing) fail({std::string(why)});
}

// The slot is kept until the server has closed its side, so that no limit is ever exceeded there.
void Server::close(std::string_view why, bool news) {
  if (use_ == Use::kClosing) return;
  const Time now = pool_->worker.now();
  if (state() != State::kGone) pool_->dispatcher().lost(*this, now);
  use_ = Use::kClosing;
  setup_.reset();
  if (news && pool_->worker.settings().log_disconnections) {
    log::info("{} closing because: {} (age={}s)", name(), why,
              std::chrono::duration_cast<std::chrono::seconds>(now - connected_).count());
  }
  if (!session_.stream) return finish_closing();
  io::Stream& stream = *session_.stream;
  if (backend_.ledger.empty() && lease_.relay().quiet())
    wire::write_empty(stream.out(), wire::front::kTerminate);
  stream.end_output();
  stream.set_input_limit(SIZE_MAX);
  arm(kExitPatience);
}

void Server::finish_closing() {
  timer_.reset();
  if (!cancelling()) pool_->discard(*this);
}

void Server::depart() {
  timer_.reset();
  session_.stream->detach();
}

void Server::arrive(LocalPool& pool) {
  pool_ = &pool;
  pool.defaults = backend_.defaults;
  pool.history.note_round_trip(round_trip_);
  session_.stream->attach(pool.worker.loop());
  pool.dispatcher().arrived(*this, pool.worker.now());
}

const char* Server::activity() const {
  if (state() == State::kOpening) return "connecting";
  if (use_ == Use::kBatch) return batch_ == &writes_ ? "merged writes" : "batched reads";
  if (use_ == Use::kInternalQuery) return "pooler query";
  if (use_ == Use::kAwaitingCancel) return "canceling";
  if (use_ != Use::kLease) return "idle";
  if (lease_.relay().running()) return "running";
  if (backend_.status == wire::Status::kFailed) return "idle in transaction (aborted)";
  if (backend_.status == wire::Status::kInTransaction) return "idle in transaction";
  if (!lease_.relay().quiet()) return "running";
  return client()->session().pins != 0 ? "pinned" : "idle in session";
}

void Server::describe(stats::ConnectionRow& row, Time now) const {
  row.id = id_;
  row.database = pool_->shared->database->name;
  row.user = pool_->shared->user;
  if (session_.stream) describe_stream(*session_.stream, row);
  row.connect_time = connected_;
  row.request_time = std::max(connected_, last_taken_);
  row.close_needed = backend_.reuse.must_close() || pool_->dispatcher().close_needed(*this);
  row.remote_pid = session_.pid;
  row.application_name = backend_.report.value("application_name");
  row.prepared_statements = static_cast<int>(backend_.copies.size());
  row.state = "active";
  if (use_ == Use::kIdle) row.state = "idle";
  if (use_ == Use::kInternalQuery) row.state = "tested";
  if (use_ == Use::kAwaitingCancel) row.state = "being_canceled";
  if (state() == State::kOpening) row.state = "new";
  row.activity = activity();
  row.host = pool_->host_name();
  row.last_long_use = lease_.last_long_use(now);
  if (client() == nullptr) return;
  client()->describe_visit(row);
  row.link = client()->id();
  row.client_addr = client()->stream().peer().text();
  // The backend reports a new name only when its first request ends.
  row.application_name = client()->session().report->value(session::kApplicationName);
  if (const catalog::Verdict* statement = lease_.relay().sent().current()) {
    row.query_id = statement->query_id;
    row.query = statement->shape_text;
  }
  if (backend_.status != wire::Status::kIdle || lease_.relay().running())
    row.transaction_age = now - std::max(last_taken_, client()->clock().transaction_start());
  row.idle_in_transaction = backend_.status != wire::Status::kIdle && !lease_.relay().running();
}

}  // namespace pgbraid::engine
