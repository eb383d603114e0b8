#pragma once

#include <span>

#include "check_report.h"
#include "test_connection.h"

// What `pgbraid check` finds by comparing the shards of one database.
namespace pgbraid::app {

struct ShardSession {
  std::string name;
  TestConnection connection;  // To its primary, with only pg_catalog on the search_path.
};

// Each of these takes the home shard first.

// Reports each object that one shard has and another lacks or defines differently.
void compare_schemas(const config::Database& database, std::span<ShardSession> shards,
                     CheckReport& report);
// Reports the sequences that could give the same value on two shards, with SQL that prevents it.
void compare_sequences(const config::Database& database, std::span<ShardSession> shards,
                       CheckReport& report);

// An SQL condition that the schema `n` is a user's, and not the one that `pgbraid move` keeps.
inline constexpr std::string_view kIsUsersSchema =
    "n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', 'pgbraid')";

}  // namespace pgbraid::app
