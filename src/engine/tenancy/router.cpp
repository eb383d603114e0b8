
#include "pgbraid/engine/tenancy/router.h"

#include <algorithm>

#include "pgbraid/engine/tenancy/directory.h"
#include "pgbraid/engine/tenancy/home_shard.h"
#include "pgbraid/engine/tenancy/shard_placement.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/request/route_hints.h"

namespace pgbraid::engine {
namespace {

using Kind = Router::Choice::Kind;

const Target* target_of(const Account& account, const LocalPool& pool) {
  for (const Target& target : account.targets()) {
    if (&target.database() != pool.database.get()) continue;
    for (const auto& own : target.pools()) {
      if (own.get() == &pool) return &target;
    }
  }
  return nullptr;
}

bool usable(const Target& target) { return target.live() && !target.database().shared->paused; }

// For a request that any shard can answer: where the client last was, unless that is down.
const Target& any_live(const Account& account, const LocalPool& last) {
  const auto& targets = account.targets();
  if (targets.size() == 1) return targets.front();
  const Target* same = target_of(account, last);
  if (same != nullptr && usable(*same)) return *same;
  const auto live = std::find_if(targets.begin(), targets.end(), usable);
  return live == targets.end() ? targets.front() : *live;
}

bool starts_serializable(const session::ClientSession& client, const LocalPool& pool) {
  constexpr std::string_view kIsolation = "default_transaction_isolation";
  return client.settings->value(kIsolation)
             .value_or(pool.defaults->values().value(kIsolation).value_or("")) == "serializable";
}

Router::Choice choose_host(const Account& account, const Target& target, const Router::Input& input,
                           request::RouteHints hints, const pool::TenantRef& tenant) {
  const auto* primary = target.primary();
  Router::Choice choice{primary == nullptr ? Kind::kPark : Kind::kGo, primary};
  const DatabaseLayout& layout = target.database().layout();
  const session::ClientSession& client = input.client;
  if (!layout.writes || client.mode == session::Mode::kSession || input.primary_only) return choice;
  if (client.has_several_tenants()) return choice;  // The write clock is read for one tenant only.

  // Each shard has its own catalog, and only its own snapshot can vouch for a read.
  const Time now = account.worker.now();
  LocalPool& judge = primary != nullptr ? **primary : *target.pools().front();
  request::Request& request = input.request;
  if (judge.database != input.last_pool.database) {
    judge.refresh(now);
    request.refresh(request.input(), client, judge.context);
    hints = request::read_route_hints(request, client, judge.context);
  }
  const catalog::Verdict* verdict = request.verdict();
  const bool has_read = client.first_read() != nullptr;
  const bool suits =
      has_read ? !hints.primary_only && !hints.computes_settings : hints.standby_safe;
  if (!suits || starts_serializable(client, input.last_pool)) return choice;

  const Time last_write = layout.writes->last_write(tenant ? std::string_view(tenant->name()) : "",
                                                    layout.config->replica_consistency);
  // The reads of a transaction stay on one host, or move on to the primary.
  if (has_read) {
    const auto same =
        std::ranges::find(target.pools(), &input.last_pool, &std::shared_ptr<LocalPool>::get);
    const bool stays = same != target.pools().end() && &*same != primary &&
                       account.worker.shared().predecessor_servers == 0 &&
                       target.database().hosts().can_read(
                           static_cast<std::size_t>((*same)->shared->host), last_write, now);
    return stays ? Router::Choice{Kind::kGo, &*same, true} : choice;
  }
  const auto* replica =
      target.replica(last_write, verdict == nullptr ? nullptr : &verdict->shape, now);
  return replica == nullptr ? choice : Router::Choice{Kind::kGo, replica, true};
}

// Classifies the request under a shard's snapshot, and gives the pool that has it.
LocalPool& classify_for(const Target& shard, const Router::Input& input) {
  LocalPool& judge = *shard.pools().front();
  judge.refresh(judge.worker.now());
  input.request.refresh(input.request.input(), input.client, judge.context);
  return judge;
}

Router::Choice refusal(wire::Error error) {
  return {.kind = Kind::kRefuse, .error = std::move(error)};
}

}  // namespace

// For a request that uses no table. A transaction may go on to take a lock or to notify.
Router::Need Router::need_without_tenant(const Account& account, const Input& input) {
  const bool in_transaction = input.client.status != wire::Status::kIdle;
  Need need =
      in_transaction || account.database->config().shares_tables() ? Need::kHomeIfUp : Need::kAny;
  const auto see = [&need](const catalog::Verdict& verdict) {
    for (const sql::Command& command : verdict.analysis.commands) {
      if (command.verb == sql::Verb::kBegin) need = std::max(need, Need::kHomeIfUp);
      if (coordinates_clients(command, verdict)) need = Need::kHome;
    }
  };
  request::for_each_run(input.request, input.client, input.last_pool.context, see);
  return need;
}

const Target& Router::shard_without_tenant(const Account& account, const LocalPool& last) const {
  if (need_ == Need::kHome || need_ == Need::kHomeTables ||
      (need_ == Need::kHomeIfUp && usable(home_shard_of(account))))
    return home_shard_of(account);
  return any_live(account, last);
}

// The guard sees no batch, and cannot wait for the catalog without keeping a server.
std::optional<Router::Choice> Router::screen_for_home(const Account& account, const Input& input) {
  if (account.database->config().tenant_column.empty()) return std::nullopt;
  const Target& home = home_shard_of(account);
  LocalPool& judge = classify_for(home, input);
  bool doubtful = false;
  std::optional<wire::Error> error;
  const auto see = [&](const catalog::Verdict& verdict) {
    doubtful |=
        verdict.kind == catalog::Class::kUnknown || may_hide_tenant_table(account, judge, verdict);
    if (!error) error = tenant_table_error(account, judge, verdict);
  };
  request::for_each_run(input.request, input.client, judge.context, see);
  if (doubtful && catalog_wait.must_wait(home, input.client.id, input.asked_at))
    return Choice{Kind::kPark};
  if (error) return refusal(std::move(*error));
  return std::nullopt;
}

// A transaction's first request chooses between the two shards. If that was a read in a batch, the
// transaction has no server, and only `need_` tells where it is.
std::optional<Router::Choice> Router::screen_home_tables(const Account& account, const Input& input,
                                                         const Target& own) {
  const session::ClientSession& client = input.client;
  const bool has_read = client.first_read() != nullptr;
  std::optional<wire::Error> error;
  if (!has_read || need_ != Need::kHomeTables) {
    need_ = Need::kTenants;
    LocalPool& judge = classify_for(own, input);
    if (!judge.context.snapshot && catalog_wait.must_wait(own, client.id, input.asked_at))
      return Choice{Kind::kPark};
    request::for_each_text(input.request, client, judge.context, [&](const auto& verdict) {
      if (!error) error = home_table_error(account, judge, verdict);
    });
    if (!error || client.mode == session::Mode::kSession) return std::nullopt;
    if (has_read) return refusal(std::move(*error));
    error.reset();
  }
  need_ = Need::kHomeTables;
  const Target& home = home_shard_of(account);
  LocalPool& judge = classify_for(home, input);
  bool doubtful = false;
  request::for_each_text(input.request, client, judge.context, [&](const auto& verdict) {
    doubtful |= may_hide_tenant_table(account, judge, verdict);
    if (!error) error = own_table_error(account, judge, verdict);
  });
  if (doubtful && catalog_wait.must_wait(home, client.id, input.asked_at))
    return Choice{Kind::kPark};
  if (error) return refusal(std::move(*error));
  return std::nullopt;
}

std::string Router::tenant(const Account& account) const {
  std::string scratch;
  const std::string_view name = tenant_named(account, guard.tracker().value(), scratch);
  if (!session::SettingTracker::is_known(name)) return "";
  const auto key = config::TenantKey::parse(account.database->config().tenant_type, name);
  return std::string(key ? key->text() : name);
}

Router::Choice Router::choose(const Account& account, const Input& input, pool::TenantRef& tenant) {
  const config::Database& entry = account.database->config();
  const session::ClientSession& client = input.client;
  guard.begin(account, client);
  // A session keeps its server for good. So it belongs with the tenant that it started with, to
  // which a RESET or a failed SET returns, and cannot begin on just any shard.
  const bool for_good = client.mode == session::Mode::kSession && entry.sharded();
  const bool may_rename = account.tenant_source() == TenantSource::kSetting &&
                          (!for_good || guard.tracker().value().empty());
  const request::RouteHints hints = request::read_route_hints(
      input.request, client, input.last_pool.context, may_rename ? &guard.tracker() : nullptr);
  std::string scratch;
  const std::string_view name = tenant_named(account, guard.tracker().value(), scratch);
  if (const pool::TenantRef& found = queue_of(account, name); tenant != found) tenant = found;

  const ShardPlacement placement = placement_of(account, client, name);
  if (placement.found == ShardPlacement::Found::kUnconfirmed) return {Kind::kPark};
  if (placement.found == ShardPlacement::Found::kMustAsk) {
    account.database->directory()->look_up(placement.text, account.server_user(), client.id);
    return {Kind::kPark};
  }
  const auto on = [&](const Target& target) {
    guard.note_choice(account, target.database().layout(), tenant, need_ == Need::kTenants);
    return choose_host(account, target, input, hints, tenant);
  };
  if (!entry.home_tables.empty() && placement.found == ShardPlacement::Found::kYes &&
      placement.shard != entry.home() && (!hints.table_free || need_ == Need::kHomeTables)) {
    const Target& own = account.targets()[placement.shard];
    if (auto choice = screen_home_tables(account, input, own)) return std::move(*choice);
    return on(need_ == Need::kTenants ? own : home_shard_of(account));
  }
  need_ = placement.found == ShardPlacement::Found::kYes ? Need::kTenants : Need::kAny;
  if (need_ == Need::kTenants) return on(account.targets()[placement.shard]);
  if (placement.found == ShardPlacement::Found::kNoTenant && entry.sharded()) {
    if (entry.shares_tables() && (!hints.table_free || for_good)) {
      need_ = Need::kHome;
      if (auto choice = screen_for_home(account, input)) return std::move(*choice);
      return on(home_shard_of(account));
    }
    need_ = need_without_tenant(account, input);
  }
  // A client whose tenant lives nowhere must still be able to name another.
  const bool anywhere = hints.table_free && !for_good &&
                        (placement.found == ShardPlacement::Found::kNoTenant ||
                         client.status != wire::Status::kInTransaction);
  // The server may be about to learn the tenant. The guard sees to that, but sees no batch.
  const bool left_to_guard =
      hints.computes_settings && !entry.sharded() && !input.request.batchable();
  if (auto error = anywhere || left_to_guard ? std::nullopt : placement_error(account, placement))
    return refusal(std::move(*error));
  return on(shard_without_tenant(account, input.last_pool));
}

bool Router::still_fits(const RoutedClient& routed) const {
  const Account& account = routed.account;
  const Target* target = target_of(account, routed.pool);
  if (target == nullptr) return false;
  const auto* primary = target->primary();
  const bool host_fits =
      routed.replica ? routed.pool.database->hosts().healthy(
                           static_cast<std::size_t>(routed.pool.shared->host), account.worker.now())
                     : primary != nullptr && primary->get() == &routed.pool;
  if (!host_fits || !account.database->layout().shards) return host_fits;
  if (need_ != Need::kTenants) return &shard_without_tenant(account, routed.pool) == target;
  std::string scratch;
  return placement_of(account, routed.client,
                      tenant_named(account, guard.tracker().value(), scratch))
      .is(account, routed.pool);
}

}  // namespace pgbraid::engine
