#include "pgbraid/engine/executor_choice.h"

#include "pgbraid/engine/account.h"
#include "pgbraid/engine/local_pool.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/exec/read_batch.h"
#include "pgbraid/exec/write_group.h"

namespace pgbraid::engine {
namespace {

using config::Sharing;
using Forecast = exec::ShapeHistory::Forecast;
using stats::Count;

bool has_earned_a_place(const Forecast& forecast, Sharing when) {
  return forecast.cost || (when == Sharing::kAlways && !forecast.barred);
}

std::optional<Count> why_transaction_needs_backend(const request::Request& request,
                                                   const RoutedClient& routed,
                                                   const Forecast& forecast) {
  LocalPool& pool = routed.pool;
  const Sharing when = pool.worker.settings().batch_reads;
  const Time now = pool.worker.now();
  if (!request.batchable())
    return exec::transaction_obstacle(request, routed.client, *pool.defaults);
  if (!pool.sharing.batches(when, now) && !pool.sharing.spares_backends(when, now))
    return Count::kReplayForQuiet;
  if (!has_earned_a_place(forecast, when)) return Count::kReplayForHistory;
  // max_rate is charged for each grant. Round-robin hosts may differ in replication lag.
  if ((routed.queued_as && routed.queued_as->rate_limited()) ||
      (pool.database->config().endpoints.size() > 1 && !pool.database->layout().watches_hosts())) {
    return Count::kReplayForSession;
  }
  return exec::transaction_obstacle(request, routed.client, *pool.defaults);
}

std::optional<Count> why_not_merged(const request::Request& request, const RoutedClient& routed,
                                    const Forecast& forecast) {
  LocalPool& pool = routed.pool;
  const Sharing when = pool.worker.settings().merge_writes;
  if (!pool.sharing.batches(when, pool.worker.now())) return Count::kUnmergedQuiet;
  if (const auto obstacle =
          exec::merge_obstacle(request, routed.client, *pool.defaults, pool.context))
    return obstacle;
  // Only a Relay follows code that may name another tenant.
  if (!routed.account.plain() && !request.verdict()->reached_settings.empty())
    return Count::kUnmergedStatement;
  if (!has_earned_a_place(forecast, when)) return Count::kUnmergedHistory;
  return std::nullopt;
}

}  // namespace

exec::DeferralPolicy deferral_policy(const RoutedClient& routed, bool keeps_backend) {
  LocalPool& pool = routed.pool;
  const TenantSource source = routed.account.tenant_source();
  const bool by_setting = source == TenantSource::kSetting || source == TenantSource::kToken;
  return {.keeps_backend = keeps_backend,
          .no_backend_free = !pool.dispatcher().has_idle(),
          .busy = pool.sharing.defers_transactions(pool.worker.settings().batch_reads,
                                                   pool.worker.now()),
          .repeats_reads = !session::is_read_committed(*routed.client.settings, *pool.defaults),
          .awaits_tenant = by_setting || pool.database->config().replica_reads,
          .must_route = by_setting && routed.account.database->config().sharded(),
          .has_login_settings = pool.defaults->base_from_triggers()};
}

ExecutorChoice choose_executor(const request::Request& request, const RoutedClient& routed,
                               bool resent) {
  using Kind = ExecutorChoice::Kind;
  LocalPool& pool = routed.pool;
  const session::ClientSession& client = routed.client;
  const Time now = pool.worker.now();
  const auto forecast_of = [&](std::optional<Digest> key) {
    return key ? pool.history.forecast(*key, now) : Forecast{};
  };
  const bool writes = exec::is_autocommit_write(request, client);
  const Forecast own = writes ? pool.history.forecast_write(request.verdict()->shape, now)
                              : forecast_of(request.shape());
  ExecutorChoice choice{.cost = own.cost.value_or(Duration::zero()),
                        .long_running = own.long_running};
  choice.costly = own.costly;
  choice.may_share = (own.costly || !own.known) && !own.barred && !resent && !writes;
  if (request.batchable() && !resent)
    pool.database->counters.add(Count::kReads, request.steps().size());

  if (client.status != wire::Status::kIdle) {
    const auto obstacle =
        resent ? Count::kReplayForRetry : why_transaction_needs_backend(request, routed, own);
    choice.reason = obstacle.value_or(Count::kReplayForQuiet);
    if (!obstacle) choice.kind = Kind::kReadBatch;
    choice.long_running = obstacle && forecast_of(exec::history_key(request, client)).long_running;
  } else if (writes) {
    const auto obstacle = resent ? Count::kUnmergedRetry : why_not_merged(request, routed, own);
    choice.reason = obstacle.value_or(Count::kUnmergedQuiet);
    if (!obstacle) choice.kind = Kind::kWriteGroup;
  } else if (const Sharing when = pool.worker.settings().batch_reads;
             !resent && has_earned_a_place(own, when) && request.batchable() &&
             pool.sharing.batches(when, now) && exec::can_batch(request, client, *pool.defaults)) {
    choice.kind = Kind::kReadBatch;
  }
  return choice;
}

}  // namespace pgbraid::engine
