#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "draft.h"

// The checks that span lines of [databases] and [tenants].
namespace pgbraid::config {
namespace {

// Bounds the memory and the time to build a ring.
constexpr int kMaxRingWeight = 1024;

Result<> fill_endpoints(Database& database, const Settings& settings) {
  if (database.sharded()) return {};
  if (database.host.empty() && settings.unix_socket_dir.empty())
    return fail("needs host=, as unix_socket_dir is empty");
  const Names hosts = database.host.empty() ? Names{settings.unix_socket_dir} : database.host;
  const auto& ports = database.port;
  if (ports.size() != 1 && ports.size() != hosts.size()) {
    return fail(fmt::format("has {} ports for {} hosts; give one, or one for each", ports.size(),
                            hosts.size()));
  }
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    const Endpoint& endpoint =
        database.endpoints.emplace_back(Endpoint{hosts[i], ports[ports.size() == 1 ? 0 : i]});
    if (!endpoint.is_unix() && std::count(hosts[i].begin(), hosts[i].end(), ':') == 1) {
      return fail(fmt::format("has a port in host {}; give it as port=", shown(hosts[i])));
    }
  }
  return {};
}

// `name` must be a line of [databases] that has a server.
Result<> check_plain_database(const Draft& draft, std::string_view role, std::string_view name) {
  const auto found = draft.databases.find(name);
  if (found != draft.databases.end() && name != "*") {
    if (!found->second.sharded()) return {};
    return fail(fmt::format("names {} {}, which is itself sharded", role, shown(name)));
  }
  std::vector<std::string_view> names;
  for (const auto& [other, database] : draft.databases) {
    if (other != "*" && !database.sharded()) names.push_back(other);
  }
  return fail(fmt::format("names {} {}, which is not in [databases]{}", role, shown(name),
                          suggestion(name, names)));
}

Result<> normalise_bounds(Database& database, int shards) {
  if (std::ssize(database.shard_bounds) != shards - 1) {
    return fail(fmt::format("has {} shards, so shard_bounds needs {} keys", shards, shards - 1));
  }
  std::optional<TenantKey> previous;
  Names normalised;
  for (const auto& bound : database.shard_bounds) {
    const auto key = TenantKey::parse(database.tenant_type, bound);
    if (!key)
      return fail(
          fmt::format("has bound {}, which is no {}", shown(bound), name_of(database.tenant_type)));
    if (previous && !(*previous < *key)) {
      return fail(fmt::format("has bound {} out of order for tenant_type={}", shown(bound),
                              name_of(database.tenant_type)));
    }
    normalised.emplace_back(key->text());
    previous = key;
  }
  database.shard_bounds = std::move(normalised);
  return {};
}

Result<> check_shards(const Draft& draft, Database& database) {
  if (database.name == "*") return fail("cannot be sharded");
  std::set<std::string_view> seen;
  int weight = 0;
  for (const Shard& shard : database.shards) {
    if (auto plain = check_plain_database(draft, "shard", shard.name); !plain) return plain;
    if (!seen.insert(shard.name).second)
      return fail(fmt::format("lists shard {} twice", shown(shard.name)));
    if (shard.weight > 1 && database.shard_by != ShardBy::kRing)
      return fail("has weights, which need shard_by=ring");
    weight += shard.weight;
  }
  if (!database.home_shard.empty() && !seen.contains(database.home_shard)) {
    return fail(fmt::format(
        "has home_shard {}, which is not among its shards{}", shown(database.home_shard),
        suggestion(database.home_shard, std::vector(seen.begin(), seen.end()))));
  }
  if (weight == 0) return fail("needs a shard whose weight is not 0");
  if (database.shard_by == ShardBy::kRing && weight > kMaxRingWeight) {
    return fail(fmt::format("has weights that add up to more than {}", kMaxRingWeight));
  }
  if (database.shard_by == ShardBy::kRange) return normalise_bounds(database, weight);
  if (database.shard_by != ShardBy::kDirectory) return {};
  if (database.directory_db.empty() || database.directory_query.find("$1") == std::string::npos) {
    return fail("needs directory_db, and a directory_query that takes the tenant as $1");
  }
  return check_plain_database(draft, "directory_db", database.directory_db);
}

Result<> link_database(const Draft& draft, Database& database, bool users_have_tenants) {
  if ((database.sharded() || database.tenant_required) && database.tenant_from.empty() &&
      database.tenant_claim.empty() && !users_have_tenants) {
    return fail("needs tenant_from= to know each client's tenant");
  }
  return database.sharded() ? check_shards(draft, database)
                            : fill_endpoints(database, draft.snapshot.settings);
}

tl::unexpected<std::string> blame_database(const Draft& draft, std::string_view name,
                                           std::string_view cause) {
  return Draft::blame(draft.database_origins, name,
                      fmt::format("database {} {}", shown(name), cause));
}

tl::unexpected<std::string> blame_tenant(const Draft& draft, std::string_view name,
                                         std::string_view cause) {
  return Draft::blame(draft.tenant_origins, name, fmt::format("tenant {} {}", shown(name), cause));
}

// Lets a line be found by the spelling that clients' keys of `type` are brought to.
Result<> index_spellings(Draft& draft, TenantType type, NameMap<std::string>& spellings) {
  const auto& tenants = draft.snapshot.tenants;
  for (const auto& [name, tenant] : tenants) {
    if (const auto group = TenantKey::parse(type, tenant.group);
        group && group->text() != tenant.group) {
      return blame_tenant(draft, name,
                          fmt::format("must spell its group {}", shown(group->text())));
    }
    const auto key = TenantKey::parse(type, name);
    if (!key || key->text() == name) continue;
    if (tenants.contains(key->text()) || !spellings.emplace(key->text(), name).second) {
      return blame_tenant(
          draft, name,
          fmt::format("is listed twice: as a {} it is {}", name_of(type), key->text()));
    }
  }
  return {};
}

Result<> link_tenant_claim(Draft& draft, Database& database) {
  if (database.tenant_claim.empty()) return {};
  const Settings& settings = draft.snapshot.settings;
  if (settings.auth_jwt_keys.empty()) return fail("has tenant_claim=, which needs auth_jwt_keys");
  if (database.tenant_from == "user" || database.tenant_from == "database")
    return fail("has tenant_claim=, so its tenant_from= must name a setting");
  if (settings.tenant_key_file.empty()) {
    draft.note(draft.database_origins, database.name,
               "without tenant_key_file, pgbraid.tenant() gives NULL and SQL can name any tenant "
               "to a policy");
  }
  database.confines_tenants = true;
  for (const Shard& shard : database.shards) draft.databases.at(shard.name).confines_tenants = true;
  return {};
}

// Makes sure that each shard= is a shard of some database.
Result<> place_named_shards(Draft& draft, const std::vector<Database*>& sharded) {
  std::set<std::string, std::less<>> listed;
  for (const Database* database : sharded) {
    for (const Shard& shard : database->shards) listed.insert(shard.name);
  }
  std::set<std::string> added;  // Sorted, so that equal files give equal databases.
  for (const auto& [name, tenant] : draft.snapshot.tenants) {
    if (tenant.shard.empty() || listed.contains(tenant.shard)) continue;
    if (auto plain = check_plain_database(draft, "shard", tenant.shard); !plain)
      return blame_tenant(draft, name, plain.error());
    if (sharded.size() != 1) {
      return blame_tenant(
          draft, name,
          fmt::format("names a shard that no database lists; add {}:0 to its shards=",
                      tenant.shard));
    }
    added.insert(tenant.shard);
  }
  for (const auto& name : added) sharded.front()->shards.push_back({name, 0});
  return {};
}

// A group is placed by its name, and only a ring can place a name of the wrong type.
Result<> check_group_placement(const Draft& draft, const Database& database) {
  const TenantType type = database.tenant_type;
  if (database.shard_by == ShardBy::kRing || type == TenantType::kText) return {};
  std::set<std::string_view> shards;
  for (const Shard& shard : database.shards) shards.insert(shard.name);
  for (const auto& [name, tenant] : draft.snapshot.tenants) {
    if (tenant.group.empty() || !TenantKey::parse(type, name) ||
        TenantKey::parse(type, tenant.group))
      continue;
    if (shards.contains(tenant_rule(draft.snapshot, tenant.group, type).shard)) continue;
    return blame_tenant(
        draft, name,
        fmt::format("is in group {}, which needs shard= or a {} for a name to be placed in {}",
                    shown(tenant.group), name_of(type), shown(database.name)));
  }
  return {};
}

Result<> link_tenants(Draft& draft) {
  Snapshot& snapshot = draft.snapshot;
  std::set<TenantType> types{TenantType::kText};
  std::vector<Database*> sharded;
  for (auto& [name, database] : draft.databases) {
    types.insert(database.tenant_type);
    if (database.sharded()) sharded.push_back(&database);
  }
  for (const TenantType type : types) {
    if (type != TenantType::kText) {
      auto& spellings =
          type == TenantType::kBigint ? snapshot.bigint_spellings : snapshot.uuid_spellings;
      if (auto indexed = index_spellings(draft, type, spellings); !indexed) return indexed;
    }
    for (const auto& [name, tenant] : snapshot.tenants) {
      if (tenant_rule(snapshot, tenant.group, type).name == tenant.group) continue;
      return blame_tenant(
          draft, name,
          fmt::format("is in group {}, which is itself in a group", shown(tenant.group)));
    }
  }
  if (auto placed = place_named_shards(draft, sharded); !placed) return placed;
  for (const Database* database : sharded) {
    if (auto placed = check_group_placement(draft, *database); !placed) return placed;
  }
  return {};
}

void link_cache(Database& server, const Database& line) {
  CacheSource& source = server.cache_source;
  if (source.publication.empty()) source.publication = line.cache_publication;
  if (source.tenant_column.empty()) source.tenant_column = line.tenant_column;
  if (&server == &line || !line.replication_user.empty())
    source.user = replication_role(server, &line);
}

void link_caches(Draft& draft) {
  for (auto& [name, database] : draft.databases) {
    if (!database.sharded()) link_cache(database, database);
  }
  for (const auto& [name, database] : draft.databases) {
    for (const Shard& shard : database.shards) link_cache(draft.databases.at(shard.name), database);
  }
}

}  // namespace

Result<> link_databases(Draft& draft) {
  Snapshot& snapshot = draft.snapshot;
  const bool users_have_tenants =
      std::any_of(snapshot.users.begin(), snapshot.users.end(),
                  [](const auto& user) { return !user.second.tenant.empty(); });
  for (auto& [name, database] : draft.databases) {
    if (auto linked = link_database(draft, database, users_have_tenants); !linked)
      return blame_database(draft, name, linked.error());
  }
  if (auto linked = link_tenants(draft); !linked) return linked;
  for (auto& [name, database] : draft.databases) {
    if (auto linked = link_tenant_claim(draft, database); !linked)
      return blame_database(draft, name, linked.error());
  }
  link_caches(draft);
  for (const auto& [name, database] : draft.databases) {
    (name == "*" ? snapshot.fallback : snapshot.databases[name]) =
        std::make_shared<const Database>(database);
  }
  return {};
}

}  // namespace pgbraid::config
