#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "connection.h"
#include "pgbraid/config/entries.h"

namespace pgbraid::move {

// A table that holds rows of the moving tenants. A partitioned one stands for its partitions.
// Every name is quoted for SQL, except `schema`.
struct Table {
  std::string name;  // With its schema.
  std::string schema;
  bool partitioned = false;
  std::string columns;  // All that can be written, by name, with commas.
  std::string column;   // The tenant's; empty if the tenant has the whole table.
  std::string filter;   // The condition that the tenants' rows meet.

  [[nodiscard]] std::string only() const { return (partitioned ? "" : "ONLY ") + name; }
  // What follows FROM in a statement on the tenants' rows.
  [[nodiscard]] std::string rows() const { return only() + " WHERE " + filter; }
  bool operator==(const Table&) const = default;
};
using Tables = std::vector<Table>;

// Those of one shard, by name: each with tenant_column that is not among home_tables or, where
// tenants are schemas, each in their schemas.
[[nodiscard]] Tables tenant_tables(Connection& shard, const config::Database& database,
                                   const Strings& tenants);
// Their names, to bind as a regclass[].
[[nodiscard]] std::string names_of(const Tables& tables);

// Changes with anything that alters rows without a trigger or a published change: a TRUNCATE, a
// rewrite, or a partition that comes or goes.
[[nodiscard]] std::string files_of(Connection& shard, const Tables& tables);

// The statements that delete the tenants' rows. They must run in one transaction, in which no
// trigger or foreign key acts.
[[nodiscard]] std::string deleting_sql(const Tables& tables);

}  // namespace pgbraid::move
