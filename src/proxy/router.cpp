#include "pgbraid/proxy/router.h"

#include <fmt/format.h>

#include <algorithm>

#include "pgbraid/proxy/directory.h"
#include "pgbraid/proxy/worker.h"
#include "pgbraid/sql/quote.h"

namespace pgbraid::proxy {
namespace {

using Kind = Router::Choice::Kind;

// Where a tenant lives.
struct Home {
  enum class Found : std::uint8_t { kYes, kNoTenant, kMustAsk, kNowhere };

  Found found = Found::kNoTenant;
  std::size_t shard = 0;
  std::string text = {};  // kMustAsk: the directory's key. kNowhere: why.
};

Home home_of(const Account& account, std::string_view tenant) {
  const Layout& layout = account.database->layout();
  if (tenant.empty()) return {};
  if (!layout.shards) return {Home::Found::kYes};
  const routing::Route route = layout.shards->route(tenant);
  if (route.kind == routing::Route::Kind::kShard) return {Home::Found::kYes, route.shard};
  if (route.kind != routing::Route::Kind::kNeedsDirectory)
    return {Home::Found::kNowhere, 0, layout.shards->refusal(tenant)};

  const std::string_view key = route.directory_key.text();
  Directory* directory = account.database->directory();
  if (directory == nullptr || key.size() > routing::DirectoryCache::kLongestStoredKey) {
    return {Home::Found::kNowhere, 0, "the tenant's name is too long"};
  }
  const auto hit = directory->find(key, account.worker.now());
  if (!hit) return {Home::Found::kMustAsk, 0, std::string(key)};
  if (hit->shard) return {Home::Found::kYes, *hit->shard};
  return {Home::Found::kNowhere, 0,
          fmt::format("tenant \"{}\" is not in the directory of database \"{}\"", key,
                      layout.config->name)};
}

bool needs_tenant(const config::Database& entry) {
  return entry.tenant_required || entry.sharded();
}

wire::Error no_tenant(const Account& account) {
  const config::Database& entry = account.database->config();
  std::string hint = "Give this user a tenant= on its line in [users].";
  if (account.tenant_source() == TenantSource::kSetting) {
    hint = fmt::format(
        "Name one with SET {0} = '...', with SET LOCAL {0} right after BEGIN, or with options=-c "
        "{0}=... when connecting.",
        entry.tenant_from);
  }
  return {"55000",
          fmt::format("no tenant is set, and database \"{}\" needs one in {}", entry.name,
                      entry.tenant_from),
          std::move(hint)};
}

wire::Error crosses_shards(std::string_view what) {
  return {
      "0A000",
      fmt::format("cannot change to {} inside a transaction or while the session is pinned", what),
      "A transaction runs on one shard. Name the tenant before its first statement."};
}

const Target* target_of(const Account& account, const LocalPool& pool) {
  const auto& targets = account.targets();
  const auto found = std::find_if(targets.begin(), targets.end(), [&pool](const Target& target) {
    return std::any_of(target.pools().begin(), target.pools().end(),
                       [&pool](const auto& own) { return own.get() == &pool; });
  });
  return found == targets.end() ? nullptr : &*found;
}

// For a request that any shard can answer: where the client last was, unless that is down.
const Target& any_live(const Account& account, const LocalPool& last) {
  const auto& targets = account.targets();
  const Target* same = target_of(account, last);
  if (targets.size() == 1) return targets.front();
  if (same != nullptr && same->live()) return *same;
  const auto live = std::find_if(targets.begin(), targets.end(),
                                 [](const Target& target) { return target.live(); });
  return live == targets.end() ? targets.front() : *live;
}

bool at_home(const Account& account, const Home& home, const LocalPool& pool) {
  return home.found == Home::Found::kYes &&
         &account.targets()[home.shard].database() == pool.database.get();
}

}  // namespace

std::string_view Router::named(const Account& account, std::string& scratch) const {
  if (account.tenant_source() != TenantSource::kSetting) return account.fixed_tenant();
  const std::string& setting = account.database->config().tenant_from;
  std::string_view name = value_;
  if (setting == session::kSearchPath && !name.empty()) {
    const auto schemas = sql::split_identifier_list(name);
    scratch = schemas && !schemas->empty() ? schemas->front() : "";
    name = scratch == "$user" ? account.server_user() : scratch;
  }
  if (setting == session::kRole && name == "none") name = {};
  return name.empty() ? account.fixed_tenant() : name;
}

bool Router::has_tenant(const Account& account) const {
  std::string scratch;
  return !named(account, scratch).empty();
}

std::string Router::tenant(const Account& account) const {
  std::string scratch;
  const std::string_view name = named(account, scratch);
  const auto key = config::TenantKey::parse(account.database->config().tenant_type, name);
  return std::string(key ? key->text() : name);
}

void Router::resume(const Account& account, const session::Client& client) {
  changed_ = false;
  if (account.tenant_source() != TenantSource::kSetting) return;
  session::SettingWatch(account.database->config().tenant_from, client, value_).read_state();
}

Router::Choice Router::choose(const Account& account, const Petition& petition,
                              pool::Waiter& waiter) {
  const config::Database& entry = account.database->config();
  resume(account, petition.client);
  session::SettingWatch watch(entry.tenant_from, petition.client, value_);
  const session::Outlook outlook =
      session::look_ahead(petition.input, petition.found.request, petition.found.verdict,
                          petition.client, petition.last_pool.context,
                          account.tenant_source() == TenantSource::kSetting ? &watch : nullptr);
  std::string scratch;
  const std::string_view name = named(account, scratch);
  pool::TenantCache* tenants = account.database->tenants();
  if (name.empty() || tenants == nullptr) {
    waiter.tenant.reset();
  } else {
    const auto key = config::TenantKey::parse(entry.tenant_type, name);
    const pool::TenantRef& found = tenants->find(key ? key->text() : name);
    if (waiter.tenant != found) waiter.tenant = found;
  }

  const Home home = home_of(account, name);
  if (home.found == Home::Found::kYes)
    return choose_host(account, account.targets()[home.shard], petition, outlook);
  if (home.found == Home::Found::kMustAsk) {
    account.database->directory()->look_up(home.text, account.server_user(), petition.client.id);
    return {Kind::kPark};
  }
  // A session keeps its server for good, so it cannot start on just any shard. And a client whose
  // tenant lives nowhere must still be able to name another.
  const bool anywhere = outlook.table_free &&
                        (petition.client.mode != session::Mode::kSession || !needs_tenant(entry));
  if (home.found == Home::Found::kNowhere &&
      (!anywhere || petition.client.status != wire::Status::kIdle)) {
    return {.kind = Kind::kRefuse, .error = {"22023", home.text}};
  }
  if (!anywhere && needs_tenant(entry)) return {.kind = Kind::kRefuse, .error = no_tenant(account)};
  return choose_host(account, any_live(account, petition.last_pool), petition, outlook);
}

Router::Choice Router::choose_host(const Account& account, const Target& target,
                                   const Petition& petition, session::Outlook outlook) const {
  const auto* primary = target.primary();
  Choice choice{primary == nullptr ? Kind::kPark : Kind::kGo, primary};
  const Layout& layout = target.database().layout();
  const session::Client& client = petition.client;
  if (!layout.writes || client.mode == session::Mode::kSession) return choice;

  // Each shard has its own catalog, and only its own picture can vouch for a read.
  const Time now = account.worker.now();
  LocalPool& judge = primary != nullptr ? **primary : *target.pools().front();
  if (judge.database != petition.last_pool.database) {
    judge.refresh(now);
    const auto* verdict =
        session::classify(petition.found.request, petition.memo, client, judge.context);
    outlook = session::look_ahead(petition.input, petition.found.request, verdict, client,
                                  judge.context, nullptr);
  }
  choice.may_write = !outlook.standby_safe;
  const bool serializable =
      client.settings->value("default_transaction_isolation")
          .value_or(judge.defaults->values().value("default_transaction_isolation").value_or("")) ==
      "serializable";
  if (!outlook.standby_safe || petition.primary_only || serializable) return choice;

  const Time last_write =
      layout.writes->last_write(tenant(account), layout.config->replica_consistency);
  const auto* verdict =
      session::classify(petition.found.request, petition.memo, client, judge.context);
  const bool long_running =
      verdict != nullptr && petition.last_pool.history.forecast(verdict->shape, now).long_running;
  const auto* replica = target.replica(last_write, long_running, now);
  return replica == nullptr ? choice : Choice{Kind::kGo, replica, true, false};
}

bool Router::still_fits(const Account& account, const LocalPool& pool, bool replica) const {
  const Target* target = target_of(account, pool);
  if (target == nullptr) return false;
  const auto* primary = target->primary();
  const bool host_fits =
      replica ? pool.database->hosts().healthy(static_cast<std::size_t>(pool.shared->host),
                                               account.worker.now())
              : primary != nullptr && primary->get() == &pool;
  if (!host_fits || !account.database->layout().shards) return host_fits;
  std::string scratch;
  const Home home = home_of(account, named(account, scratch));
  return home.found == Home::Found::kNoTenant || home.found == Home::Found::kNowhere ||
         at_home(account, home, pool);
}

std::optional<wire::Error> Router::objection(const Account& account, const LocalPool& pool,
                                             const session::Client& client,
                                             const catalog::Verdict& verdict,
                                             session::Arguments& arguments) {
  const config::Database& entry = account.database->config();
  const auto& commands = verdict.analysis.commands;
  // Whether more may run on this server before the client can be routed again.
  const bool bound =
      client.status != wire::Status::kIdle || client.pins != 0 || commands.size() > 1;
  std::string scratch;
  if (account.tenant_source() == TenantSource::kSetting) {
    const auto& reached = verdict.reached_settings;
    bool hidden = std::find(reached.begin(), reached.end(), entry.tenant_from) != reached.end();
    session::SettingWatch watch(entry.tenant_from, client, value_);
    for (const sql::Command& command : commands) {
      if (command.assignments.empty() && command.verb != sql::Verb::kResetAll &&
          command.verb != sql::Verb::kDiscardAll)
        continue;
      const std::string before = value_;
      hidden = watch.apply(command, arguments) == session::SettingWatch::Change::kHidden || hidden;
      if (value_ == before) continue;
      changed_ = true;
      const Home home = home_of(account, named(account, scratch));
      const bool resets = command.verb == sql::Verb::kResetAll &&
                          client.status == wire::Status::kIdle && client.pins == 0;
      if (bound && !resets && home.found != Home::Found::kNoTenant &&
          !at_home(account, home, pool)) {
        value_ = before;
        return home.found == Home::Found::kNowhere ? wire::Error{"22023", home.text}
                                                   : crosses_shards("a tenant on another shard");
      }
    }
    changed_ = changed_ || hidden;
    if (hidden && entry.sharded() && (bound || !verdict.table_free) && (bound || reached.empty())) {
      return crosses_shards("a tenant that is computed on the server");
    }
  }
  if (verdict.table_free || !needs_tenant(entry)) return std::nullopt;
  const Home home = home_of(account, named(account, scratch));
  if (home.found == Home::Found::kNoTenant) return no_tenant(account);
  if (home.found == Home::Found::kNowhere) return wire::Error{"22023", home.text};
  // An answer of the directory's that has aged since the visit began still stands.
  if (home.found == Home::Found::kMustAsk ? !changed_ : at_home(account, home, pool))
    return std::nullopt;
  return crosses_shards("a tenant on another shard");
}

}  // namespace pgbraid::proxy
