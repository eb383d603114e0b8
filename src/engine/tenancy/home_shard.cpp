#include "pgbraid/engine/tenancy/home_shard.h"

#include <fmt/format.h>

#include <algorithm>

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

// The table of that bare name whose rows are on their tenants' shards; null if there is none.
const catalog::ShardCatalog::TenantTable* sharded_table(const Account& account,
                                                        const LocalPool& pool,
                                                        std::string_view name) {
  const config::Database& entry = account.database->config();
  const catalog::ShardCatalog* shard = tenant_tables_of(account, pool);
  if (shard == nullptr) return nullptr;
  for (const catalog::ShardCatalog::TenantTable& table : shard->tenant_tables(name)) {
    if (lower(table.column) == lower(entry.tenant_column) &&
        !entry.is_home_table(table.schema, table.name))
      return &table;
  }
  return nullptr;
}

// A verdict has bare names. One that a sharded table has too, in another schema, counts as that.
bool names_home_table(const Account& account, const LocalPool& pool, std::string_view name) {
  const auto has_name = [name](std::string_view listed) {
    return lower(listed.substr(listed.find('.') + 1)) == lower(name);
  };
  return std::ranges::any_of(account.database->config().home_tables, has_name) &&
         sharded_table(account, pool, name) == nullptr;
}

wire::Error needs_two_shards(std::string message) {
  return {"0A000", std::move(message),
          "Use home_tables in a transaction of their own. Or take the table out of home_tables, so "
          "that each shard has its tenants' rows."};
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
  for (const std::string& name : verdict.tables) {
    if (const auto* table = sharded_table(account, home, name)) {
      return needs_tenant(
          account, fmt::format("table \"{}\" has the column \"{}\" and is not in home_tables",
                               table->name, table->column));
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

bool has_home_tables(const Account& account, const LocalPool& pool) {
  return !account.database->config().home_tables.empty() &&
         pool.database->stands_for(home_shard_of(account).database());
}

std::optional<wire::Error> home_table_error(const Account& account, const LocalPool& pool,
                                            const catalog::Verdict& verdict) {
  // Every shard has the tables' definitions.
  if (account.database->config().home_tables.empty() ||
      (verdict.analysis.effects & sql::effect::kDdl) != 0)
    return std::nullopt;
  const auto used = std::ranges::find_if(verdict.tables, [&](const std::string& name) {
    return names_home_table(account, pool, name);
  });
  if (used == verdict.tables.end() || has_home_tables(account, pool)) return std::nullopt;
  return needs_two_shards(fmt::format(
      R"(table "{}" is in home_tables, so its rows are on shard "{}", but this transaction or )"
      R"(session is on its tenant's shard "{}")",
      *used, home_shard_of(account).database().shared->name, pool.database->shared->name));
}

std::optional<wire::Error> own_table_error(const Account& account, const LocalPool& home,
                                           const catalog::Verdict& verdict) {
  const auto refusal = [&](std::string_view use) {
    return needs_two_shards(fmt::format(
        R"(this transaction needs shard "{}" for home_tables, but its tenant is on another, and {})",
        home.database->shared->name, use));
  };
  for (const std::string& name : verdict.tables) {
    if (sharded_table(account, home, name) != nullptr)
      return refusal(fmt::format("it uses table \"{}\"", name));
  }
  if (verdict.table_free ||
      !(verdict.hides_tables || may_hide_tenant_table(account, home, verdict)))
    return std::nullopt;
  return refusal("it is not known which tables this statement uses");
}

}  // namespace pgbraid::engine
