#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "pgbraid/base/name_table.h"
#include "pgbraid/config/entries.h"
#include "pgbraid/config/hba.h"
#include "pgbraid/config/settings.h"

namespace pgbraid::config {

// The console's database, which no line of [databases] may take.
inline constexpr std::string_view kConsoleDatabase = "pgbouncer";

// Can be searched with a string_view.
template <typename T>
using NameMap = std::unordered_map<std::string, T, TextHash, std::equal_to<>>;

using DatabasePtr = std::shared_ptr<const Database>;

// Everything the files say, checked as a whole. It never changes; a reload makes another.
struct Snapshot {
  Settings settings = default_settings();
  std::map<std::string, DatabasePtr, std::less<>> databases;  // Without `*`.
  DatabasePtr fallback;                                       // The `*` line, or null.
  std::map<std::string, User, std::less<>> users;
  std::map<int, Peer> peers;  // Without this process's own peer_id.

  NameMap<Tenant> tenants;  // Without `*`; keys as written.
  Tenant tenant_defaults;   // The `*` line.
  // For keys of `tenants` that a database's tenant_type spells otherwise: that spelling to the key.
  NameMap<std::string> bigint_spellings, uuid_spellings;

  NameMap<std::string> userlist;  // User to secret. A secret may be empty: it matches nothing.
  NameMap<std::string> second_secrets;  // For the users of `userlist` who have two. None is empty.
  std::vector<HbaRule> hba;
  std::vector<IdentLine> ident;
  // The files that those were read from, and whether each was there and held more than blanks.
  std::map<std::string, bool> auth_files;
  Names skipped_auth_lines;  // The notes about their lines that could not be read.

  std::vector<std::string> notes;  // Log each one as a warning.
  Names restart_needed;  // After reload(): keys whose new value was not taken. Also in notes.
  std::string url;       // Set by from_url(). It may hold a password: never show it.

  // The line called `name`, else a new entry made from `*`, else null. Null for the console.
  [[nodiscard]] DatabasePtr database(std::string_view name) const;
  // Null if there is no such line.
  [[nodiscard]] const User* user(std::string_view name) const;
  [[nodiscard]] const std::string* secret(std::string_view user) const;
  // The user's first and second secret. One that is not there is empty.
  [[nodiscard]] std::array<std::string, 2> secrets(std::string_view user) const;
};
using SnapshotPtr = std::shared_ptr<const Snapshot>;

// What holds for one user of one database: [users] beats [databases] beats [pgbouncer].
struct Effective {
  PoolMode pool_mode{};
  int pool_size{};      // 0 is unlimited.
  int min_pool_size{};  // At most pool_size.
  int reserve_pool_size{};
  int max_db_connections{}, max_db_client_connections{};
  int max_user_connections{}, max_user_client_connections{};
  Duration server_lifetime{}, query_wait_timeout{}, query_timeout{};
  Duration idle_transaction_timeout{}, transaction_timeout{}, client_idle_timeout{};
  std::string auth_user, auth_query;
  std::string auth_dbname;  // Never empty: the database's own name (or first shard) by default.
  std::string tenant;       // `tenant=` on the user's line.

  bool operator==(const Effective&) const = default;
};
[[nodiscard]] Effective effective(const Snapshot& snapshot, const Database& database,
                                  std::string_view user);

// What holds for one tenant: its group's line, or its own, over the `*` line.
struct TenantRule {
  // Who is queued, limited and placed: the group if there is one, else the tenant.
  // Points into the snapshot or into the key that was looked up.
  std::string_view name;
  std::string_view shard;  // Empty unless shard= was given.
  int weight = 1;
  int max_connections = 0, max_queue = 0;  // 0 is unlimited.
  double max_rate = 0;                     // Transactions a second; 0 is unlimited.
  // Empty: the pool's value holds. Zero: no timeout for this tenant.
  std::optional<Duration> query_wait_timeout, query_timeout;
  std::optional<Duration> transaction_timeout, idle_transaction_timeout;
};
// `key` is TenantKey::text() for `type`. Never allocates.
[[nodiscard]] TenantRule tenant_rule(const Snapshot& snapshot, std::string_view key,
                                     TenantType type = TenantType::kText);

}  // namespace pgbraid::config
