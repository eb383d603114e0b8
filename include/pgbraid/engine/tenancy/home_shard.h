#pragma once

#include <optional>

#include "pgbraid/engine/tenancy/routed_client.h"

// The rules for what runs on a sharded database's home shard: statements with no tenant, and those
// of other shards' tenants that use home_tables.
namespace pgbraid::engine {

[[nodiscard]] const Target& home_shard_of(const Account& account);

// Whether the command takes an advisory lock, listens or notifies. Clients with no tenant can only
// meet that way if they all do it on the home shard. `verdict` is that of the command's text.
[[nodiscard]] bool coordinates_clients(const sql::Command& command,
                                       const catalog::Verdict& verdict);

// Why a statement with no tenant may not run in that pool, if it is not one of the home shard's.
[[nodiscard]] std::optional<wire::Error> away_from_home(const RoutedClient& routed);

// Why a statement with no tenant may not use the tables that it is seen to reach. `verdict` was
// reached under the snapshot of `home`.
[[nodiscard]] std::optional<wire::Error> tenant_table_error(const Account& account,
                                                            const LocalPool& home,
                                                            const catalog::Verdict& verdict);

// Whether the statement might reach a table with tenant_column that the snapshot does not show.
[[nodiscard]] bool may_hide_tenant_table(const Account& account, const LocalPool& home,
                                         const catalog::Verdict& verdict);

// Why a statement with no tenant may not run where it is, in a database that shares tables.
[[nodiscard]] std::optional<wire::Error> home_objection(const RoutedClient& routed,
                                                        const catalog::Verdict& verdict);

// Whether the database has home_tables, and the pool is one of the home shard's.
[[nodiscard]] bool has_home_tables(const Account& account, const LocalPool& pool);

// Why a tenant's statement may not run in that pool, if it uses one of home_tables and the pool is
// not one of the home shard's. `verdict` was reached under the pool's snapshot.
[[nodiscard]] std::optional<wire::Error> home_table_error(const Account& account,
                                                          const LocalPool& pool,
                                                          const catalog::Verdict& verdict);

// Why a statement of another shard's tenant may not run on the home shard: it might use that
// tenant's own tables.
[[nodiscard]] std::optional<wire::Error> own_table_error(const Account& account,
                                                         const LocalPool& home,
                                                         const catalog::Verdict& verdict);

}  // namespace pgbraid::engine
