#pragma once

#include <string>

#include "tables.h"

// The fence makes a shard refuse the writes of tenants that have left it, whoever sends them.
//
// Two triggers on each table act on the rows of the tenants in pgbraid.fences, and cost others only
// their WHEN clause. They read the tenant's row there FOR SHARE. So whoever has locked that table
// knows that no write of those tenants is under way, and that none starts before the lock ends.
// Where a tenant has whole tables, a third trigger does the same for TRUNCATE.
// The triggers do not fire under session_replication_role = replica, as for a copy or a purge.
namespace pgbraid::move::fence {

// Puts up a fence that is open.
void raise(Connection& shard, const Tables& tables, const Strings& tenants);
void remove(Connection& shard, const Tables& tables, const Strings& tenants);

inline constexpr std::string_view kLockSql = "LOCK TABLE pgbraid.fences IN EXCLUSIVE MODE";
[[nodiscard]] std::string setting_sql(const Strings& tenants, bool closed);
[[nodiscard]] bool is_closed(Connection& shard, const Strings& tenants);

}  // namespace pgbraid::move::fence
