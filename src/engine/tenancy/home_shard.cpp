#include "pgbraid/engine/tenancy/home_shard.h"

#include <fmt/format.h>

#include "pgbraid/base/text.h"
#include "pgbraid/catalog/shard_catalog.h"
#include "pgbraid/engine/tenancy/shard_placement.h"

namespace pgbraid::engine {
namespace {

// Null unless the pool's snapshot says which tables have the database's tenant_column.
const catalog::ShardCatalog* tenant_tables_of(const Account& account, const LocalPool& pool) {
  const auto& snapshot = pool.context.snapshot;
  const catalog::ShardCatalog* shard = snapshot ? snapshot->shard().get() : nullptr;
  return shard != nullptr && shard->covers(account.database->config().tenant_column) ? shard
                                                                                     : nullptr;
}

wire::Error needs_tenant(const Account& account, std::string_view because) {
  wire::Error error = placement_error(account, {}).value();
  error.message += fmt::format(": {}", because);
  return error;
}

}  // namespace

const Target& home_shard_of(const Account& account) {
  return account.targets()[account.database->config().home()];
}

bool coordinates_clients(const sql::Command& command, const catalog::Verdict& verdict) {
  using sql::Verb;
  if (command.verb == Verb::kListen) return true;
  // Among the texts that use no table, only those that lock for a transaction are wrong on a
  // standby.
  const bool may = (verdict.effects & (sql::effect::kLocks | sql::effect::kNotify)) != 0 ||
                   verdict.wrong_on_standby;
  return may && (command.verb == Verb::kRead || command.verb == Verb::kOther);
}

std::optional<wire::Error> away_from_home(const RoutedClient& routed) {
  const LocalDatabase& home = home_shard_of(routed.account).database();
  if (routed.pool.database->stands_for(home)) return std::nullopt;
  return wire::Error{
      "0A000",
      fmt::format("this statement has no tenant, so it belongs on the home shard \"{}\", but its "
                  "transaction or session is on \"{}\"",
                  home.shared->name, routed.pool.database->shared->name),
      "Name a tenant, or run the statement in a transaction of its own."};
}

std::optional<wire::Error> tenant_table_error(const Account& account, const LocalPool& home,
                                              const catalog::Verdict& verdict) {
  const config::Database& entry = account.database->config();
  const catalog::ShardCatalog* shard = tenant_tables_of(account, home);
  if (shard == nullptr) return std::nullopt;
  for (const std::string& name : verdict.tenant_tables) {
    for (const catalog::ShardCatalog::TenantTable& table : shard->tenant_tables(name)) {
      if (lower(table.column) != lower(entry.tenant_column) ||
          entry.is_home_table(table.schema, table.name))
        continue;
      return needs_tenant(
          account, fmt::format("table \"{}\" has the column \"{}\" and is not in home_tables",
                               table.name, table.column));
    }
  }
  return std::nullopt;
}

bool may_hide_tenant_table(const Account& account, const LocalPool& home,
                           const catalog::Verdict& verdict) {
  return !account.database->config().tenant_column.empty() && !verdict.table_free &&
         (verdict.names_missing || tenant_tables_of(account, home) == nullptr);
}

std::optional<wire::Error> home_objection(const RoutedClient& routed,
                                          const catalog::Verdict& verdict) {
  const Account& account = routed.account;
  if (auto error = tenant_table_error(account, routed.pool, verdict)) return error;
  if (auto error = away_from_home(routed)) return error;
  if (!may_hide_tenant_table(account, routed.pool, verdict)) return std::nullopt;
  if (routed.pool.database->shared->catalog.refused())
    return needs_tenant(account, "the server does not show which tables have tenant_column");
  // What a check that began after the request has not found is temporary, or does not exist.
  if (tenant_tables_of(account, routed.pool) != nullptr &&
      routed.pool.context.snapshot_confirmed_at >= routed.asked_at)
    return std::nullopt;
  return wire::Error{"40001",
                     "this statement has no tenant, and it is not yet known whether its tables "
                     "have tenant_column",
                     "Try again."};
}

}  // namespace pgbraid::engine
