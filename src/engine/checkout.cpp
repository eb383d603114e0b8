#include "pgbraid/engine/checkout.h"

#include "pgbraid/base/assert.h"
#include "pgbraid/base/text.h"
#include "pgbraid/engine/batch_forming.h"
#include "pgbraid/engine/client.h"
#include "pgbraid/engine/local_cache.h"
#include "pgbraid/engine/query_recorder.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/server_fit.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/exec/read_batch.h"
#include "pgbraid/exec/type_translation.h"
#include "pgbraid/exec/write_group.h"
#include "pgbraid/session/backend_fit.h"

namespace pgbraid::engine {
namespace {

using stats::Count;

// A request that leaves a batch through no fault of its own may join another, but not for ever.
constexpr int kMostBatches = 3;

// The primary's pool, for a read that has been routed to a replica; null if it cannot go there.
const std::shared_ptr<LocalPool>* primary_instead(const RoutedClient& routed) {
  const auto& targets = routed.account.targets();
  const auto target = std::ranges::find(targets, routed.pool.database.get(),
                                        [](const Target& each) { return &each.database(); });
  const bool may_move = target != targets.end() && routed.client.first_read() == nullptr;
  return may_move ? target->primary() : nullptr;
}

}  // namespace

Router& Checkout::router() {
  if (!router_) router_ = std::make_unique<Router>();
  return *router_;
}

RoutedClient Checkout::routed() const {
  return {client_.account(),
          client_.session(),
          *pool_,
          tenant,
          to_replica_,
          client_.clock().request_start()};
}

std::string Checkout::tenant_key() const {
  return router_ ? router_->tenant(client_.account()) : client_.account().fixed_tenant();
}

std::string Checkout::current_tenant() const {
  const Account& account = client_.account();
  if (account.plain() || state_ != State::kIdle || client_.relaying()) return tenant_key();
  Router fresh;
  fresh.guard.begin(account, client_.session());
  return fresh.tenant(account);
}

Time Checkout::delayed_until(Time now) const {
  const pool::Pool& pool = *pool_->shared->pool;
  const bool failing_over = state_ == State::kParked
                                ? awaits_primary_
                                : pool_->database->layout().watches_hosts() && pool.unreachable();
  return failing_over ? now : std::min(pool.resumed_at(tenant.get()), now);
}

bool Checkout::waits_in_place() const {
  if (state_ != State::kQueued) return false;
  const Account& account = client_.account();
  if (account.plain()) return pool_ == account.targets().front().pools().front();
  return router_ && router_->still_fits(routed());
}

bool Checkout::outlasts_drain() const {
  return client_.server() == nullptr && client_.session().status == wire::Status::kInTransaction &&
         client_.clock().transaction_start() <= client_.worker().shared().draining_since.load() &&
         !pool_->shared->pool->paused();
}

void Checkout::enter(State state) {
  state_ = state;
  client_.on_state_change();
}

const request::Request& Checkout::refresh_request() {
  request_->refresh(client_.input().view(), client_.session(), pool_->context);
  return *request_;
}

bool Checkout::rightly_routed() {
  return client_.account().plain() || router().still_fits(routed());
}

void Checkout::leave_queue() {
  keyed_.reset();
  if (state_ == State::kQueued) pool_->dispatcher().remove(*this);
  if (state_ == State::kBatched)
    std::exchange(batch_server_, nullptr)->leave_batch(place_in_batch_);
}

void Checkout::withdraw() {
  if (state_ == State::kIdle) return;
  leave_queue();
  request_.reset();
  enter(State::kIdle);
}

void Checkout::fail() {
  if (request_) record_unserved(client_, *request_);
  withdraw();
}

void Checkout::begin(std::unique_ptr<request::Request> request) {
  PGBRAID_ASSERT(state_ == State::kIdle);
  request_ = std::move(request);
  state_ = State::kParked;
  awaits_primary_ = false;
  fallbacks_ = 0;
  find_server();
}

void Checkout::resume(pool::TenantRef queue, bool on_replica) {
  tenant = std::move(queue);
  to_replica_ = on_replica;
  if (client_.account().plain()) return;
  guard().begin(client_.account(), client_.session());
  guard().note_choice(client_.account(), pool_->database->layout(), tenant, false);
}

void Checkout::adopt(Server& server) {
  pool_->dispatcher().adopt(server, *this, client_.worker().now());
}

void Checkout::reroute() {
  if (!waiting()) return;
  const Time now = client_.worker().now();
  client_.clock().excuse_until(delayed_until(now));
  leave_queue();
  state_ = State::kParked;
  pool_->refresh(now);
  refresh_request();
  find_server();
  client_.proceed();
}

void Checkout::find_server() {
  if (client_.worker().shared().draining() && !outlasts_drain())
    return client_.dismiss(pooler_error("server shutting down"));
  if (!route() || awaits_listener()) return;

  choose_executor();
  if (pool_->database->layout().cache && consults_cache()) return;
  ask_pool();
}

// Returns true if the request now waits for a proof. Entries are read on the primary alone.
bool Checkout::consults_cache() {
  LocalCache& cache = *pool_->database->local_cache();
  if (resent_ || !cache.considers(*request_, routed(), choice_.costly)) return false;
  const std::shared_ptr<LocalPool>* primary = to_replica_ ? primary_instead(routed()) : &pool_;
  if (primary == nullptr || (*primary)->shared->pool->resumed_at(tenant.get()) == pool::kNever)
    return false;
  const Digest key = read_key(*request_, routed(), **primary, *(*primary)->defaults);
  if (!cache.admits(key, *request_->verdict())) return false;
  if (std::exchange(to_replica_, false)) pool_ = *primary;
  keyed_.reset(new KeyedRead{*this, key});
  cache.gate.await_proof(*keyed_);
  enter(State::kAwaitingProof);
  return true;
}

void Checkout::on_proof(bool proven) {
  PGBRAID_ASSERT(state_ == State::kAwaitingProof);
  state_ = State::kParked;
  if (!rightly_routed()) return reroute();
  pool_->refresh(client_.worker().now());
  refresh_request();
  if (proven && answer_from_cache()) return;
  pool_->database->local_cache()->note_miss(*request_->verdict());
  keyed_->fills = proven && choice_.may_share;
  batchable = batchable && !keyed_->fills;
  ask_pool();
  client_.proceed();
}

bool Checkout::answer_from_cache() {
  const auto* read = client_.session().first_read();
  const cache::EntryRef entry = pool_->database->local_cache()->find(
      keyed_->key, *request_->verdict(), read != nullptr ? read->server : Digest{});
  if (!entry) return false;
  std::string_view reply = entry->reply;
  std::string storage;
  if (client_.session().translates_types) {
    const auto translated = exec::translate_batch_reply(type_ids().map(routed()), reply, storage);
    if (!translated) return false;
    reply = *translated;
  }
  keyed_.reset();
  exec::note_read(client_.session(), entry->server, client_.worker().now());
  if (tenant && read == nullptr) tenant->count_transaction();
  const std::unique_ptr<request::Request> request = std::move(request_);
  record_answered(client_, *request, stats::Way::kCached, reply);
  enter(State::kIdle);
  client_.answer_from_batch(*request, reply);
  return true;
}

void Checkout::ask_pool() {
  const Time now = client_.worker().now();
  const bool gathers = batchable || mergeable || (keyed_ && keyed_->fills);
  pool::PooledConnection* member = gathers ? nullptr : pool_->dispatcher().try_acquire(*this, now);
  if (member == nullptr) {
    if (!keyed_ && choice_.may_share && !(tenant && tenant->rate_limited()) &&
        client_.worker().settings().batch_reads != config::Sharing::kOff &&
        exec::can_share(*request_, client_.session(), *pool_->defaults)) {
      keyed_.reset(new KeyedRead{*this, read_key(*request_, routed(), *pool_, *pool_->defaults)});
    }
    if (keyed_ && choice_.may_share) pool_->queued_reads.insert(*keyed_);
    enter(State::kQueued);
    if (!request_->runs()) client_.timeouts().check_by(now + LocalPool::kParsePatience);
    return pool_->dispatcher().enqueue(*this, now);
  }
  auto& server = static_cast<Server&>(*member);
  server.take(now);
  relay_on(server);
}

// Sets `pool_`. Returns false if the request has been refused or parked instead.
bool Checkout::route() {
  using Kind = Router::Choice::Kind;
  const Account& account = client_.account();
  const std::shared_ptr<LocalPool>* chosen = &account.targets().front().pools().front();
  if (account.plain()) {
    tenant.reset();
    to_replica_ = client_.session().translates_types = false;
    if (pool_ == *chosen) return true;
  } else {
    const pool::Tenant* const last_tenant = tenant.get();
    Router::Choice choice = router().choose(
        account, {*request_, client_.session(), *pool_, resent_, client_.clock().request_start()},
        tenant);
    const bool has_read = client_.session().first_read() != nullptr;
    if (has_read && choice.kind == Kind::kGo &&
        !pool_->database->stands_for(*(*choice.pool)->database) && tenant.get() != last_tenant)
      choice = {.kind = Kind::kRefuse, .error = change_of_shard_refused()};
    if (has_read && to_replica_ && choice.kind == Kind::kGo && !choice.replica)
      client_.session().extras->deferred.first_read->server = {};
    if (choice.kind == Kind::kRefuse) client_.fail_request(choice.error);
    if (choice.kind == Kind::kPark) {
      awaits_primary_ = std::ranges::any_of(
          account.targets(), [](const Target& target) { return target.primary() == nullptr; });
      enter(State::kParked);
    }
    if (choice.kind != Kind::kGo) return false;
    chosen = choice.pool;
    to_replica_ = choice.replica;
    client_.session().translates_types = type_ids().differ_in(account, **chosen);
  }
  if (pool_ != *chosen) {
    pool_ = *chosen;
    pool_->refresh(client_.worker().now());
  }
  request_->refresh(request_->input(), client_.session(), pool_->context);
  return true;
}

// The shared listener is reached before a server is taken, as it may need that server's slot.
// Returns true if the request has been parked for that.
bool Checkout::awaits_listener() {
  const catalog::Verdict* verdict = request_->verdict();
  const bool will_listen = verdict != nullptr && (verdict->effects & sql::effect::kListen) != 0;
  const bool listens = client_.session().listens();
  if ((!will_listen && !listens) || to_replica_) return false;
  const auto channels =
      will_listen ? session::listened_channels(*verdict) : std::vector<std::string>();
  if ((channels.empty() && !listens) || client_.subscriptions().follows(*pool_)) return false;
  awaits_primary_ = false;
  enter(State::kParked);
  client_.subscriptions().widen(pool_, channels, false, [this] { reroute(); });
  return true;
}

// Tells the queue how long the request is likely to run, and whether it may join a batch.
void Checkout::choose_executor() {
  choice_ = engine::choose_executor(*request_, routed(), resent_);
  long_running = choice_.long_running;
  batchable = choice_.kind == ExecutorChoice::Kind::kReadBatch;
  mergeable = choice_.kind == ExecutorChoice::Kind::kWriteGroup;
  if (client_.session().translates_types && (choice_.costly || choice_.may_share) &&
      !batch_can_translate()) {
    choice_.costly = choice_.may_share = false;
  }
  if (client_.session().translates_types && (batchable || mergeable) && !batch_can_translate())
    run_alone(Count::kReplayForStatement, Count::kUnmergedStatement);
  const auto* read = client_.session().first_read();
  transaction_began = read != nullptr ? read->at : pool::kNever;
}

// A read whose reply has a type that is not known yet runs again alone. A write cannot.
bool Checkout::batch_can_translate() {
  if (!exec::translates_in_batch(*request_)) return false;
  return !mergeable ||
         lower(request_->steps().front().text()).find("returning") == std::string::npos ||
         type_ids().ready(routed());
}

void Checkout::run_alone(Count read_reason, Count write_reason) {
  if (choice_.reason) choice_.reason = mergeable ? write_reason : read_reason;
  batchable = mergeable = false;
}

void Checkout::on_granted(Server& server) {
  if (!rightly_routed()) {
    server.release();
    return reroute();
  }
  if (keyed_ && choice_.may_share && lead_shared_read(std::move(keyed_), server)) return;
  if (mergeable && !server.backend().tripwire.proven(pool_->context))
    run_alone(Count::kReplayForQuiet, Count::kUnmergedCatalog);
  if ((batchable || mergeable) && lead_batch(*this, server)) return;
  refresh_request();
  relay_on(server);
  client_.proceed();
}

// Starts a relay. If the server is unfit for this client, it is released or closed instead, and the
// request is tried again or fails, or the client is disconnected.
void Checkout::relay_on(Server& server) {
  keyed_.reset();
  if (has_lost_transaction(routed(), server.backend())) {
    server.release();
    return client_.fail_request(transaction_lost());
  }
  const std::unique_ptr<request::Request> request = std::move(request_);
  state_ = State::kIdle;
  session::Backend& backend = server.backend();
  const session::ClientSession& session = client_.session();
  const catalog::Verdict* verdict = request->verdict();
  const auto arguments =
      verdict != nullptr ? request->steps().front().arguments() : session::Arguments();
  // This comes first, as it may demand a scrub, which changes what can_serve() answers.
  std::ignore = exec::prepare_handover(backend, session, request->first_verdict(), pool_->context);
  if (!session::can_serve(backend, session, request->input(), verdict, arguments, pool_->context)) {
    server.close("a client needs settings that only a new connection can take");
    resent_ = true;
    return client_.on_state_change();
  }
  if (has_lost_primary(routed(), backend)) {
    server.release();
    return client_.dismiss(
        {"57P01", "terminating connection because the server has become a standby"});
  }
  if (choice_.reason) pool_->database->counters.add(*choice_.reason);
  client_.relay_on(server, *request);
}

bool Checkout::join(Server& server, exec::Batch& batch) {
  keyed_.reset();
  const Time now = client_.worker().now();
  session::ClientSession& session = client_.session();
  refresh_request();
  const bool fits =
      mergeable ? !exec::merge_obstacle(*request_, session, *pool_->defaults, pool_->context)
                : exec::can_batch(*request_, session, *pool_->defaults);
  if (!fits || server.backend().report.demoted_since(*session.report) ||
      has_lost_transaction(routed(), server.backend()) || !rightly_routed()) {
    run_alone(Count::kReplayForRetry, Count::kUnmergedCatalog);
    pool_->dispatcher().requeue(*this, now);
    return false;
  }
  stats::Counters& counters = pool_->database->counters;
  counters.record_assignment(now - client_.clock().request_start());
  if (to_replica_) counters.add(stats::Count::kReplicaReads);
  batch_server_ = &server;
  place_in_batch_ = static_cast<std::uint16_t>(batch.add(*this, session, *request_, choice_.cost));
  enter(State::kBatched);
  return true;
}

void Checkout::on_batch_reply(std::string_view reply) {
  PGBRAID_ASSERT(state_ == State::kBatched);
  std::string storage;
  if (client_.session().translates_types) {
    const catalog::TypeMap types = type_ids().map(routed());
    const auto translated = exec::translate_batch_reply(types, reply, storage);
    if (!translated && !mergeable) return on_fall_back(Count::kFallbackChangedShape);
    if (!translated) {
      batch_server_ = nullptr;
      guard().note_merged_write(routed());
      enter(State::kIdle);
      return client_.dismiss(exec::untranslatable(translated.error(), types));
    }
    reply = *translated;
  }
  const Server& server = *std::exchange(batch_server_, nullptr);
  const std::unique_ptr<request::Request> request = std::move(request_);
  record_answered(client_, *request, mergeable ? stats::Way::kMerged : stats::Way::kBatched, reply,
                  server.last_taken(), server.batch_size());
  if (mergeable && !client_.account().plain()) guard().note_merged_write(routed());
  enter(State::kIdle);
  client_.answer_from_batch(*request, reply);
}

void Checkout::on_fall_back(stats::Count cause) {
  PGBRAID_ASSERT(state_ == State::kBatched);
  pool_->database->counters.add(cause);
  batch_server_ = nullptr;
  const bool blameless = cause == Count::kFallbackCatalog || cause == Count::kFallbackOtherWrite;
  if (!blameless || ++fallbacks_ >= kMostBatches)
    run_alone(Count::kReplayForRetry, Count::kUnmergedRetry);
  enter(State::kQueued);
  pool_->dispatcher().requeue(*this, client_.worker().now());
  if (!to_replica_ || cause != stats::Count::kFallbackLostBackend) return;
  pool_->database->counters.add(stats::Count::kReplicaRetries);
  resent_ = true;
  reroute();
}

void Checkout::on_outcome_unknown() {
  PGBRAID_ASSERT(state_ == State::kBatched);
  if (!client_.account().plain()) guard().note_merged_write(routed());
  client_.dismiss({"08007",
                   "the server connection was lost while this statement was being committed",
                   "The statement may or may not have taken effect."});
}

void Checkout::on_refused(pool::Refusal why) {
  const bool login_failed = why == pool::Refusal::kLoginFailed;
  if (to_replica_ && login_failed) {
    resent_ = true;
    return reroute();
  }
  wire::Error error = pool_->explain(why);
  if (login_failed)
    error = pooler_error("server login has been failing, cached error: " + error.message +
                         " (server_login_retry)");
  login_failed || why == pool::Refusal::kWaitTimeout ? client_.dismiss(error)
                                                     : client_.refuse(error);
}

void Checkout::on_long_wait() {
  wire::write_error(
      client_.stream().out(), wire::Severity::kNotice,
      {"00000", "No server connection available in postgres backend, client being queued"});
}

}  // namespace pgbraid::engine
