#include "pgbraid/engine/lease.h"

#include "pgbraid/base/assert.h"
#include "pgbraid/engine/client.h"
#include "pgbraid/engine/query_recorder.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/tenancy/home_shard.h"
#include "pgbraid/engine/vacate.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/request/route_hints.h"

namespace pgbraid::engine {
namespace {

// A shorter wait is not worth a cancel to make statement_timeout exact.
constexpr Duration kNoticeableWait = std::chrono::milliseconds(20);

// Why a statement may not run on a replica, where the server itself would not refuse it.
std::optional<wire::Error> replica_objection(const catalog::Verdict& verdict) {
  if ((verdict.effects & (sql::effect::kLocks | sql::effect::kListen | sql::effect::kCursors)) !=
      0) {
    return wire::Error{"25006",
                       "this READ ONLY transaction runs on a replica, which cannot keep session "
                       "locks, channels or held cursors",
                       "Run the statement outside the transaction."};
  }
  if (!verdict.wrong_on_standby) return std::nullopt;
  return wire::Error{"25006",
                     "this READ ONLY transaction runs on a replica, whose sequences and advisory "
                     "locks are not the primary's",
                     "Make this the transaction's first statement, or leave out READ ONLY."};
}

}  // namespace

void Lease::begin(Client& client, const request::Request& request) {
  PGBRAID_ASSERT(client_ == nullptr);
  client_ = &client;
  const session::ClientSession& session = client.session();
  session::RequestClock& clock = client.clock();
  LocalPool& pool = client.pool();
  granted_ = client.worker().now();
  pinned_since_ = counted_until_ = {};
  statement_deadline_ = Time::max();
  shape_ = exec::history_key(request, session);
  reply_size_ = completed_size_ = 0;
  counted_ = may_cancel_ = true;
  on_replica_ = client.checkout().routed().replica;
  pool.database->counters.record_assignment(granted_ - clock.request_start());

  const catalog::Verdict* verdict = shape_ ? request.verdict() : nullptr;
  if (granted_ - clock.request_start() >= kNoticeableWait) {
    clock.excuse_until(client.checkout().delayed_until(granted_));
    const Duration timeout = session::timeout_of(&session::EnforcedSettings::statement_timeout,
                                                 *session.settings_in_force(), *pool.defaults);
    // Each statement of a longer text has a timeout of its own.
    if (timeout > Duration::zero() && verdict != nullptr &&
        verdict->analysis.commands.size() == 1) {
      statement_deadline_ = clock.counted_from() + timeout;
      client.timeouts().check_by(statement_deadline_);
    }
  }
  if (on_replica_) {
    transaction_.begin(session, *server_.backend().defaults);
    pool.database->counters.add(stats::Count::kReplicaReads);
    if (verdict != nullptr && verdict->standby_safe && session.status == wire::Status::kIdle)
      held_.begin(request.input().substr(0, request.size()), session.report);
  }
  begin_visit(request);
}

void Lease::resume(Client& client) {
  client_ = &client;
  granted_ = client.worker().now();
  on_replica_ = client.checkout().routed().replica;
  if (on_replica_) transaction_.begin(client.session(), *server_.backend().defaults);
  if (client.session().mode != session::Mode::kSession) return keep_pinned();
  relay_.resume(client.session(), client.pool().context, *this, relay_options());
}

void Lease::begin_visit(const request::Request& request) {
  awaited_catalog_ = false;
  relay_.begin(client_->session(), client_->pool().context, *this, relay_options(), request);
}

exec::RelayOptions Lease::relay_options() const {
  LocalPool& pool = client_->pool();
  const config::Database& entry = client_->account().database->config();
  const bool guarded = entry.sharded() || entry.tenant_required || client_->tokens() != nullptr ||
                       !pool.database->layout().noted_in.empty();
  // max_rate is charged for each grant, so each transaction needs its own.
  const pool::TenantRef& tenant = client_->checkout().queued_as();
  const bool lockstep = guarded || (tenant && tenant->rate_limited());
  return {guarded, lockstep, client_->checkout().quick()};
}

void Lease::record_visit() {
  const Time now = client_->worker().now();
  if (const auto shape = std::exchange(shape_, {}))
    client_->pool().history.ran_alone(*shape, now - granted_, reply_size_, now);
}

void Lease::keep_pinned() {
  const Time now = client_->worker().now();
  if (pinned_since_ == Time{}) {
    pinned_since_ = now;
    client_->pool().database->counters.add(stats::Count::kPinsTaken);
    if (may_pin_) record_pin(*client_, *may_pin_);
  }
  relay_.end();
  server_.throttle(false);
  client_->pool().dispatcher().pin(server_, session::evictable(client_->session().pins), now);
}

void Lease::record(const exec::SentStatements::Finished& finished) {
  const Time now = client_->worker().now();
  const Time arrived = std::max(client_->clock().request_start(), counted_until_);
  const Time began = std::max(arrived, granted_);
  record_relayed(*client_, finished, now - began, began - arrived);
  counted_until_ = now;
}

void Lease::note_possible_pin(const session::VerdictRef& verdict) {
  namespace effect = sql::effect;
  constexpr sql::Effects kPins =
      effect::kLocks | effect::kTemp | effect::kCursors | effect::kSeed | effect::kImmovable;
  if (!may_pin_ || (verdict->effects & kPins) != 0) may_pin_ = verdict;
}

void Lease::record_unfinished() {
  if (relay_.running()) record(relay_.sent().take_begun());
}

Duration Lease::last_long_use(Time now) const {
  return now - long_use_ended_ < 2 * stats::kLongTransaction ? long_use_ : Duration::zero();
}

void Lease::end() {
  if (client_ != nullptr && client_->worker().now() - granted_ >= stats::kLongTransaction &&
      pinned_since_ == Time{}) {
    long_use_ended_ = client_->worker().now();
    long_use_ = long_use_ended_ - granted_;
  }
  if (may_pin_) may_pin_.reset();
  client_ = nullptr;
  relay_.end();
  held_.drop();
  vacating_.reset();
}

bool Lease::ends_mid_row() const { return server_.backend().mid_row() && !held_.active(); }

Time Lease::enforce_statement_timeout(Time now) {
  if (now < statement_deadline_) return statement_deadline_;
  relay_.blame_timeout();
  server_.cancel(nullptr);
  return statement_deadline_ = Time::max();
}

void Lease::settle_held_read() {
  if (!held_.active() || relay_.owes_ready()) return;
  if (!held_.failed() || !take_back_held_read()) held_.release(client_->stream());
}

bool Lease::take_back_held_read() {
  if (!held_.active()) return false;
  client_->pool().database->counters.add(stats::Count::kReplicaRetries);
  client_->session().report = held_.rewind(client_->input());
  client_->checkout().set_resent(true);
  shape_.reset();
  return true;
}

bool Lease::defer_for_primary() {
  session::ClientSession& session = client_->session();
  if (!on_replica_ || client_->input().empty() || relay_.phase() != exec::Relay::Phase::kServing ||
      !relay_.quiet() || relay_.may_have_portal() || session.pins != 0 ||
      server_.backend().status != wire::Status::kInTransaction) {
    return false;
  }
  session::Context& context = client_->pool().context;
  request::Request next;
  next.read(client_->input().view(), session, context);
  if (!request::read_route_hints(next, session, context).primary_only) return false;
  auto deferred = transaction_.take();
  if (!deferred) return false;
  session.ensure_extras().deferred = std::move(*deferred);
  client_->checkout().set_resent(true);
  return true;
}

Buffer& Lease::output() { return held_.active() ? held_.reply() : client_->stream().out(); }

void Lease::send(std::string_view bytes) {
  client_->pool().database->counters.add(stats::Count::kBytesSent, bytes.size());
  reply_size_ += bytes.size();
  if (held_.active()) {
    if (held_.hold(bytes)) return;
    held_.release(client_->stream());
  }
  client_->stream().send(bytes);
}

void Lease::send_notification(std::string_view body) {
  auto notification = notify::read_notification(body);
  if (!notification) return;
  notification->pid = client_->shown_pid(notification->pid);
  Buffer message;
  notify::write_notification(message, *notification);
  send(message.view());
}

// Whatever must be true by the time the client knows of a commit is done here.
void Lease::on_completion(const request::Completion& completion) {
  Client& client = *client_;
  Checkout& checkout = client.checkout();
  SharedDatabase& database = *client.pool().shared->database;
  statement_deadline_ = Time::max();
  awaited_catalog_ = false;
  if (const session::Report& report = server_.backend().report;
      !report.same_as(*client.session().report))
    client.show_application_name(report);
  if (completion.redefined != nullptr) database.catalog.note_change(*completion.redefined);
  if (!client.account().plain()) {
    checkout.guard().note_reply(checkout.routed());
    checkout.guard().note_completion(completion, client.session());
  }
  client.pool().database->counters.add(stats::Count::kBytesSent, wire::kHeaderSize + 1);
  // The read is timed, so that one which only ever runs inside transactions can qualify for
  // batches.
  const std::size_t size =
      reply_size_ - std::min(std::exchange(completed_size_, reply_size_), reply_size_);
  if (completion.batchable && !completion.failed &&
      completion.status == wire::Status::kInTransaction) {
    const Time now = client.worker().now();
    client.pool().history.ran_alone(
        completion.shape, now - std::max(client.clock().request_start(), granted_), size, now);
  }
  const auto finished = relay_.sent().take_request(completion.failed);
  // A read that has failed on a replica is about to run again.
  if (!completion.failed || !held_.active()) record(finished);
  client.complete(completion);
  if (completion.status != wire::Status::kIdle) return;
  if (checkout.queued_as() && !std::exchange(counted_, false))
    checkout.queued_as()->count_transaction();
  if ((completion.effects & sql::effect::kLoginDefaults) != 0)
    client.worker().shared().registry.reconnect(&database);
  // After a LISTEN or an UNLISTEN, the probe must first say which channels count.
  if ((completion.effects & (sql::effect::kListen | sql::effect::kReleases)) == 0)
    client.write_notifications();
}

// The subscriptions drop the callback if the client goes first.
void Lease::sync_listener(std::span<const std::string> channels, bool afresh) {
  const bool settling = relay_.phase() == exec::Relay::Phase::kWithholding;
  auto done = [client = client_, settling] { client->on_listener_synced(settling); };
  const std::shared_ptr<LocalPool>& pool = client_->checkout().pool();
  settling ? client_->subscriptions().settle(pool, done)
           : client_->subscriptions().widen(pool, channels, afresh, done);
}

// The server gives other sessions a few seconds to leave, so the statement need not wait here.
void Lease::vacate_database(const std::string& dbname) {
  vacating_ = engine::vacate_database(client_->worker(), dbname, *client_->pool().shared->database);
}

catalog::TypeMap Lease::type_map() {
  return client_->checkout().type_ids().map(client_->checkout().routed());
}

bool Lease::awaits_types(const catalog::TypeMiss& miss) {
  Checkout& checkout = client_->checkout();
  const bool waits =
      checkout.type_ids().must_wait(checkout.routed(), miss, checkout.catalog_wait());
  awaited_catalog_ |= waits;
  return waits;
}

// A table that the snapshot lacks may be a new one with tenant_column.
bool Lease::defers_objection(const catalog::Verdict& verdict) {
  const Account& account = client_->account();
  Checkout& checkout = client_->checkout();
  const bool waits = checkout.guard().works_at_home(account) &&
                     client_->pool().database.get() == &home_shard_of(account).database() &&
                     may_hide_tenant_table(account, client_->pool(), verdict) &&
                     checkout.catalog_wait().must_wait(home_shard_of(account), client_->id(),
                                                       client_->clock().request_start());
  awaited_catalog_ |= waits;
  return waits;
}

std::optional<wire::Error> Lease::objection(const catalog::Verdict& verdict, std::string_view text,
                                            session::Arguments& arguments) {
  auto error = on_replica_ ? replica_objection(verdict) : std::nullopt;
  if (!error && client_->tokens() != nullptr)
    error = client_->tokens()->objection(verdict, arguments);
  if (on_replica_) {
    for (const session::Executed& run :
         session::executed_statements(verdict, client_->session(), client_->pool().context)) {
      if (!error) error = replica_objection(*run.verdict);
    }
  }
  if (!error)
    error = client_->checkout().guard().objection(client_->checkout().routed(), verdict, text,
                                                  arguments);
  if (!error && on_replica_) transaction_.note(verdict, arguments);
  return error;
}

session::TenantChecks Lease::take_checks() { return client_->checkout().guard().take_checks(); }

std::vector<session::Setting> Lease::take_settings(const catalog::Verdict& verdict) {
  ClientTokens* tokens = client_->tokens();
  return tokens != nullptr ? tokens->take_late_settings(verdict) : std::vector<session::Setting>();
}

void Lease::on_out_of_order() { client_->checkout().guard().note_out_of_order(); }

}  // namespace pgbraid::engine
