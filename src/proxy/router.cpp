// The part of Router that chooses a pool.

#include "pgbraid/proxy/router.h"

#include <algorithm>

#include "pgbraid/proxy/directory.h"
#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {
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

bool starts_serializable(const session::Client& client, const LocalPool& pool) {
  constexpr std::string_view kIsolation = "default_transaction_isolation";
  return client.settings->value(kIsolation)
             .value_or(pool.defaults->values().value(kIsolation).value_or("")) == "serializable";
}

Router::Choice choose_host(const Account& account, const Target& target,
                           const Router::Petition& petition, session::Outlook outlook,
                           const pool::TenantRef& tenant) {
  const auto* primary = target.primary();
  Router::Choice choice{primary == nullptr ? Kind::kPark : Kind::kGo, primary};
  const Layout& layout = target.database().layout();
  const session::Client& client = petition.client;
  if (!layout.writes || client.mode == session::Mode::kSession || petition.primary_only)
    return choice;

  // Each shard has its own catalog, and only its own picture can vouch for a read.
  const Time now = account.worker.now();
  LocalPool& judge = primary != nullptr ? **primary : *target.pools().front();
  const catalog::Verdict* verdict = petition.found.verdict;
  if (judge.database != petition.last_pool.database) {
    judge.refresh(now);
    verdict = session::classify(petition.found.request, petition.memo, client, judge.context);
    outlook = session::look_ahead(petition.input, petition.found.request, verdict, client,
                                  judge.context, nullptr);
  }
  if (!outlook.standby_safe || starts_serializable(client, petition.last_pool)) return choice;

  const Time last_write = layout.writes->last_write(tenant ? std::string_view(tenant->name()) : "",
                                                    layout.config->replica_consistency);
  const auto* replica =
      target.replica(last_write, verdict == nullptr ? nullptr : &verdict->shape, now);
  return replica == nullptr ? choice : Router::Choice{Kind::kGo, replica, true};
}

}  // namespace

std::string Router::tenant(const Account& account) const {
  std::string scratch;
  const std::string_view name = tenant_named(account, setting_.value(), scratch);
  if (!session::SettingTracker::is_known(name)) return "";
  const auto key = config::TenantKey::parse(account.database->config().tenant_type, name);
  return std::string(key ? key->text() : name);
}

Router::Choice Router::choose(const Account& account, const Petition& petition,
                              pool::Waiter& waiter) {
  const config::Database& entry = account.database->config();
  const session::Client& client = petition.client;
  resume(account, client);
  rules_ = rules_version(account);
  // A session keeps its server for good. So it belongs with the tenant that it started with, to
  // which a RESET or a failed SET returns, and cannot begin on just any shard.
  const bool for_good = client.mode == session::Mode::kSession && entry.sharded();
  const bool may_rename =
      account.tenant_source() == TenantSource::kSetting && (!for_good || setting_.value().empty());
  const session::Outlook outlook =
      session::look_ahead(petition.input, petition.found.request, petition.found.verdict, client,
                          petition.last_pool.context, may_rename ? &setting_ : nullptr);
  std::string scratch;
  const std::string_view name = tenant_named(account, setting_.value(), scratch);
  if (const pool::TenantRef& found = queue_of(account, name); waiter.tenant != found)
    waiter.tenant = found;

  const Home home = home_of(account, client, name);
  if (home.found == Home::Found::kMustAsk) {
    account.database->directory()->look_up(home.text, account.server_user(), client.id);
    return {Kind::kPark};
  }
  const auto on = [&](const Target& target) {
    noting_ = !target.database().layout().noted_in.empty();
    return choose_host(account, target, petition, outlook, waiter.tenant);
  };
  placed_ = vouched_ = home.found == Home::Found::kYes;
  if (placed_) {
    if (acting_ != waiter.tenant) acting_ = waiter.tenant;
    return on(account.targets()[home.shard]);
  }
  acting_.reset();
  // A client whose tenant lives nowhere must still be able to name another.
  const bool anywhere =
      outlook.table_free && !for_good &&
      (home.found == Home::Found::kNoTenant || client.status != wire::Status::kInTransaction);
  if (auto error = anywhere ? std::nullopt : homelessness(account, home))
    return {.kind = Kind::kRefuse, .error = std::move(*error)};
  return on(any_live(account, petition.last_pool));
}

bool Router::still_fits(const Visit& visit) const {
  const Account& account = visit.account;
  const Target* target = target_of(account, visit.pool);
  if (target == nullptr) return false;
  const auto* primary = target->primary();
  const bool host_fits =
      visit.replica ? visit.pool.database->hosts().healthy(
                          static_cast<std::size_t>(visit.pool.shared->host), account.worker.now())
                    : primary != nullptr && primary->get() == &visit.pool;
  if (!host_fits || !account.database->layout().shards) return host_fits;
  if (!placed_) return &any_live(account, visit.pool) == target;
  std::string scratch;
  return home_of(account, visit.client, tenant_named(account, setting_.value(), scratch))
      .is(account, visit.pool);
}

}  // namespace pgbraid::proxy
