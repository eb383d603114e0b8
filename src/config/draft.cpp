#include "draft.h"

#include <fmt/format.h>

#include <algorithm>

namespace pgbraid::config {
namespace {

// Gives `entry` each pair's value.
template <typename K, typename Entry>
Result<> assign_pairs(std::span<const K> keys, const Pairs& pairs, Entry& entry) {
  std::string_view previous;
  for (const auto& [name, value] : pairs) {
    const K* key = K::find(keys, name == "reserve_pool" ? "reserve_pool_size" : name);
    if (key == nullptr) {
      const auto which =
          previous == "password" ? "after password" : shown(name);  // It may be a password.
      return fail(fmt::format("unknown key {}{}", which, K::nearest(keys, name)));
    }
    if (auto done = key->assign(entry, value); !done) return done;
    previous = name;
  }
  return {};
}

template <typename K>
auto read_entry(std::span<const K> keys, const Pairs& pairs)
    -> Result<decltype(K::defaults(keys))> {
  auto entry = K::defaults(keys);
  if (auto done = assign_pairs(keys, pairs, entry); !done) return fail(done.error());
  return entry;
}

// A key that would do nothing is a mistake.
Result<> check_key_applies(const Database& database, std::string_view name) {
  const auto needs = [&](std::string_view what) {
    return fail(fmt::format("{} needs {}", name, what));
  };
  const auto* key = DatabaseKey::find(database_keys(), name);
  if (database.sharded() && (key == nullptr || key->trait == Trait::kServer)) {
    return fail(fmt::format("{} belongs on each shard's line, not beside shards=", name));
  }
  if ((name == "shard_by" || name.starts_with("home_")) && !database.sharded())
    return needs("shards=");
  if (name == "home_tables" && database.tenant_column.empty()) return needs("tenant_column=");
  if (name == "password_command" && !database.password.empty())
    return fail("give password= or password_command=, not both");
  if (name == "server_tls_cert_file" && !database.server_tls_key_file)
    return needs("server_tls_key_file= on the same line");
  if (name == "server_tls_key_file" && !database.server_tls_cert_file)
    return needs("server_tls_cert_file= on the same line");
  if (name == "shard_bounds" && database.shard_by != ShardBy::kRange)
    return needs("shard_by=range");
  if (name.starts_with("directory_") && database.shard_by != ShardBy::kDirectory)
    return needs("shard_by=directory");
  return {};
}

Result<> check_name(std::string_view what, std::string_view name, std::size_t max) {
  if (name.empty()) return fail(fmt::format("the {}'s name is empty", what));
  if (name.size() > max)
    return fail(fmt::format("the {}'s name is longer than {} bytes", what, max));
  return {};
}

}  // namespace

tl::unexpected<std::string> Draft::blame(const NameMap<std::string>& origins, std::string_view name,
                                         std::string_view cause) {
  const auto found = origins.find(name);
  return fail(found == origins.end() ? std::string(cause)
                                     : fmt::format("{}: {}", found->second, cause));
}

Result<> Draft::set(std::string_view name, std::string_view value, const std::string& origin) {
  const auto found = find_setting(name);
  if (!found) return fail(found.error());
  const SettingKey& key = **found;
  const auto doubts = assign_setting(snapshot.settings, key, value);
  if (!doubts) return fail(doubts.error());
  for (const auto& doubt : *doubts) snapshot.notes.push_back(fmt::format("{}: {}", origin, doubt));
  const bool first = setting_origins.insert_or_assign(std::string(key.name), origin).second;
  if (first && key.trait == Trait::kUnused) {
    snapshot.notes.push_back(
        fmt::format("{}: {} has no effect in pgbraid. {}", origin, key.name, key.help));
  }
  return {};
}

Result<> Draft::add_database(std::string_view name, const Pairs& pairs, const std::string& origin) {
  if (auto named = check_name("database", name, kMaxDatabaseName); !named) return named;
  if (name == kConsoleDatabase)
    return fail("the database name pgbouncer is reserved for the console");
  auto database = read_entry(database_keys(), pairs);
  if (!database) return fail(database.error());
  for (const auto& pair : pairs) {
    if (auto applies = check_key_applies(*database, pair.first); !applies) return applies;
  }
  database->name = name;
  database->tenant_from = lower(database->tenant_from);
  if (database->dbname.empty() && name != "*") database->dbname = name;
  if (database->replica_reads) database->target_session_attrs = TargetSession::kPrimary;

  if (const auto earlier = database_origins.find(name); earlier != database_origins.end()) {
    snapshot.notes.push_back(fmt::format("{}: database {} replaces the one at {}", origin,
                                         shown(name), earlier->second));
  }
  database_origins[std::string(name)] = origin;
  databases[std::string(name)] = std::move(*database);
  return {};
}

Result<> Draft::add_user(std::string_view name, const Pairs& pairs) {
  if (auto named = check_name("user", name, kMaxUserName); !named) return named;
  auto user = read_entry(user_keys(), pairs);
  if (!user) return fail(user.error());
  snapshot.users[std::string(name)] = std::move(*user);
  return {};
}

Result<> Draft::add_peer(std::string_view id, const Pairs& pairs) {
  int number = 0;
  if (auto read = read_value(id, kPeerIdBounds, number); !read)
    return fail("peer id: " + read.error());
  auto peer = read_entry(peer_keys(), pairs);
  if (!peer) return fail(peer.error());
  if (peer->host.empty()) return fail("a peer needs host=");
  snapshot.peers[number] = std::move(*peer);
  return {};
}

Result<> Draft::add_tenant(std::string_view name, const Pairs& pairs, const std::string& origin) {
  if (name.empty()) return fail("the tenant's name is empty");
  auto tenant = read_entry(tenant_keys(), pairs);
  if (!tenant) return fail(tenant.error());
  if (tenant->group == "*" || (name == "*" && !(tenant->group.empty() && tenant->shard.empty()))) {
    return fail("* gives defaults only: it has no shard, no group and no members");
  }
  if (tenant->group == name) tenant->group.clear();
  const auto is_limit = [](const auto& pair) { return pair.first != "group"; };
  if (!tenant->group.empty() && std::any_of(pairs.begin(), pairs.end(), is_limit)) {
    return fail(fmt::format("a group shares its limits and shard: set them on the line of {}",
                            shown(tenant->group)));
  }
  if (name == "*") {
    snapshot.tenant_defaults = std::move(*tenant);
    return {};
  }
  tenant_origins[std::string(name)] = origin;
  snapshot.tenants[std::string(name)] = std::move(*tenant);
  return {};
}

}  // namespace pgbraid::config
