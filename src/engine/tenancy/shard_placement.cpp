#include "pgbraid/engine/tenancy/shard_placement.h"

#include <fmt/format.h>

#include <algorithm>

#include "pgbraid/engine/database_services.h"
#include "pgbraid/engine/tenancy/directory.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/session/setting_tracker.h"
#include "pgbraid/sql/quote.h"

namespace pgbraid::engine {
namespace {

// Whether other clients, or the server, may spell the same name with other bytes.
bool depends_on_encoding(std::string_view tenant, const session::Report& report) {
  return std::any_of(tenant.begin(), tenant.end(), [](char c) { return (c & 0x80) != 0; }) &&
         report.value("client_encoding") != report.value("server_encoding") &&
         report.value("client_encoding") != "SQL_ASCII";
}

std::string first_own_schema(const std::vector<std::string>& path) {
  const auto own = std::find_if(path.begin(), path.end(), [](const std::string& schema) {
    return schema != "pg_catalog" && schema != "pg_temp";
  });
  return own == path.end() ? "" : *own;
}

ShardPlacement nowhere(std::string why) {
  return {ShardPlacement::Found::kNowhere, 0, std::move(why)};
}

// `shard` holds only while the pooler would know if the tenant had left it.
ShardPlacement if_confirmed(const Account& account, std::size_t shard) {
  const routing::PlacementView* view = account.database->placements();
  if (view == nullptr ||
      view->confirms(account.database->config().shards[shard].name, account.worker.now()))
    return {ShardPlacement::Found::kYes, shard};
  if (!view->error.empty()) return nowhere(view->error);
  account.worker.shared().services->follow_placements(account.database->shared,
                                                      account.server_user());
  return {ShardPlacement::Found::kUnconfirmed};
}

// Where `pgbraid move` has put the tenant, if it has. That outranks the scheme and [tenants].
std::optional<ShardPlacement> stored_placement(const Account& account, std::string_view tenant) {
  const routing::PlacementView* view = account.database->placements();
  if (view == nullptr || view->table->empty()) return std::nullopt;
  const config::Database& entry = account.database->config();
  const auto key = config::TenantKey::parse(entry.tenant_type, tenant);
  if (!key) return std::nullopt;
  const routing::StoredPlacement* stored = view->find(
      key->text(), config::tenant_rule(account.worker.config(), key->text(), key->type()).name);
  if (stored == nullptr) return std::nullopt;
  if (const auto shard = account.database->layout().shards->index_of(stored->shard))
    return if_confirmed(account, *shard);
  return nowhere(
      fmt::format(R"(tenant "{}" has been moved to shard "{}", which database "{}" does not list)",
                  tenant, stored->shard, entry.name));
}

ShardPlacement listed_home(const Account& account, std::string_view key) {
  Directory* directory = account.database->directory();
  if (directory == nullptr || key.size() > routing::DirectoryCache::kLongestStoredKey)
    return nowhere("the tenant's name is too long");
  const auto hit = directory->find(key, account.worker.now());
  if (!hit) return {ShardPlacement::Found::kMustAsk, 0, std::string(key)};
  if (hit->shard) return if_confirmed(account, *hit->shard);
  return nowhere(fmt::format("tenant \"{}\" is not in the directory of database \"{}\"", key,
                             account.database->config().name));
}

ShardPlacement home_of(const Account& account, std::string_view tenant) {
  const DatabaseLayout& layout = account.database->layout();
  if (auto stored = stored_placement(account, tenant)) return std::move(*stored);
  const routing::ShardRoute route = layout.shards->route(tenant);
  if (route.kind == routing::ShardRoute::Kind::kShard) return if_confirmed(account, route.shard);
  if (route.kind == routing::ShardRoute::Kind::kNeedsDirectory)
    return listed_home(account, route.directory_key.text());
  return nowhere(layout.shards->refusal(tenant));
}

ShardPlacement common_home(const Account& account, const session::Grant& grant) {
  ShardPlacement first;
  for (const std::string& tenant : grant.tenants) {
    ShardPlacement own = home_of(account, tenant);
    if (own.found != ShardPlacement::Found::kYes) return own;
    if (first.found != ShardPlacement::Found::kYes) first = own;
    if (own.shard != first.shard) {
      return nowhere(fmt::format("the token's tenants \"{}\" and \"{}\" are not on the same shard",
                                 grant.tenants.front(), tenant));
    }
  }
  return first;
}

}  // namespace

std::string_view tenant_named(const Account& account, std::string_view value,
                              std::string& scratch) {
  if (account.tenant_source() == TenantSource::kToken && !value.empty()) return value;
  if (account.tenant_source() != TenantSource::kSetting || value.empty())
    return account.fixed_tenant();
  const std::string& setting = account.database->config().tenant_from;
  if (setting == session::kSearchPath && session::SettingTracker::is_known(value)) {
    const auto schemas = sql::split_identifier_list(value);
    scratch = schemas ? first_own_schema(*schemas) : "";
    value = scratch == "$user" ? account.server_user() : scratch;
  }
  if (setting == session::kRole && value == "none") value = {};
  return value.empty() ? account.fixed_tenant() : value;
}

const pool::TenantRef& queue_of(const Account& account, std::string_view tenant) {
  static const pool::TenantRef kNobody;
  pool::TenantCache* tenants = account.database->tenants();
  if (tenant.empty() || !session::SettingTracker::is_known(tenant) || tenants == nullptr)
    return kNobody;
  const auto key = config::TenantKey::parse(account.database->config().tenant_type, tenant);
  return tenants->find(key ? key->text() : tenant);
}

ShardPlacement placement_of(const Account& account, const session::ClientSession& client,
                            std::string_view tenant) {
  const DatabaseLayout& layout = account.database->layout();
  if (tenant.empty()) return {};
  // Where any tenant will do, the guard has the server check that there is one.
  if (!layout.shards) return {ShardPlacement::Found::kYes};
  if (tenant == session::SettingTracker::kUnknown) {
    return nowhere(
        fmt::format("the value of {} is not known after a rollback or an error: set it again",
                    layout.config->tenant_from));
  }
  if (tenant == session::SettingTracker::kComputed) {
    return nowhere(
        fmt::format("{} is computed on the server, so its shard is not known: give a literal or "
                    "a bound value, in a statement of its own",
                    layout.config->tenant_from));
  }
  if (client.grant != nullptr && account.tenant_source() == TenantSource::kToken)
    return common_home(account, *client.grant);
  if (depends_on_encoding(tenant, *client.report))
    return nowhere("a tenant whose name is not ASCII needs the server's own client_encoding");
  return home_of(account, tenant);
}

std::optional<wire::Error> placement_error(const Account& account,
                                           const ShardPlacement& placement) {
  if (placement.found == ShardPlacement::Found::kNowhere)
    return wire::Error{"22023", placement.text};
  const config::Database& entry = account.database->config();
  if (placement.found != ShardPlacement::Found::kNoTenant ||
      (!entry.tenant_required && !entry.sharded()))
    return std::nullopt;
  std::string hint = "Give this user a tenant= on its line in [users].";
  if (account.tenant_source() == TenantSource::kSetting) {
    hint = fmt::format(
        "Name one with SET {0} = '...', with SET LOCAL {0} right after BEGIN, or with options=-c "
        "{0}=... when connecting.",
        entry.tenant_from);
  }
  if (account.tenant_source() == TenantSource::kToken)
    hint = "Log in with a token, or give one with SET LOCAL pgbraid.token right after BEGIN.";
  return wire::Error{"55000",
                     fmt::format("no tenant is set, and database \"{}\" needs one{}{}", entry.name,
                                 entry.tenant_from.empty() ? "" : " in ", entry.tenant_from),
                     std::move(hint)};
}

}  // namespace pgbraid::engine
