#include "pgbraid/config/snapshot.h"

#include <algorithm>
#include <tuple>

#include "draft.h"
#include "pgbraid/base/text.h"

namespace pgbraid::config {
namespace {

template <typename Map>
const typename Map::mapped_type* value_in(const Map& map, std::string_view key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

// For the keys where PgBouncer takes 0 to mean "inherit".
template <typename T>
T unless_zero(const std::optional<T>& own, T inherited) {
  return own && *own != T{} ? *own : inherited;
}

template <typename T>
std::optional<T> first_set(const std::optional<T>& own, const std::optional<T>& inherited) {
  return own ? own : inherited;
}

const std::string& unless_empty(const std::string& own, const std::string& inherited) {
  return own.empty() ? inherited : own;
}

const Tenant* tenant_line(const Snapshot& snapshot, std::string_view key, TenantType type) {
  if (const Tenant* line = value_in(snapshot.tenants, key)) return line;
  if (type == TenantType::kText) return nullptr;
  const std::string* written = value_in(
      type == TenantType::kBigint ? snapshot.bigint_spellings : snapshot.uuid_spellings, key);
  return written == nullptr ? nullptr : value_in(snapshot.tenants, *written);
}

}  // namespace

std::size_t Database::home() const {
  const auto named = std::ranges::find(shards, home_shard, &Shard::name);
  return named == shards.end() ? 0 : static_cast<std::size_t>(named - shards.begin());
}

bool Database::is_home_table(std::string_view schema, std::string_view table) const {
  const std::string bare = lower(table);
  const std::string qualified = lower(schema) + '.' + bare;
  return std::ranges::any_of(home_tables, [&](const std::string& listed) {
    const std::string name = lower(listed);
    return name == bare || name == qualified;
  });
}

bool same_target(const Database& a, const Database& b) {
  const auto target = [](const Database& d) {
    return std::tie(d.endpoints, d.dbname, d.user, d.password, d.password_command, d.connect_query,
                    d.client_encoding, d.datestyle, d.timezone, d.application_name,
                    d.target_session_attrs, d.confines_tenants);
  };
  return target(a) == target(b);
}

DatabasePtr Snapshot::database(std::string_view name) const {
  if (const DatabasePtr* listed = value_in(databases, name)) return *listed;
  if (!fallback || name == kConsoleDatabase || name.empty() || name.size() > kMaxDatabaseName)
    return nullptr;
  auto made = std::make_shared<Database>(*fallback);
  made->name = name;
  made->automatic = true;
  if (made->dbname.empty()) made->dbname = name;
  return made;
}

const User* Snapshot::user(std::string_view name) const { return value_in(users, name); }

const std::string* Snapshot::secret(std::string_view user) const {
  return value_in(userlist, user);
}

std::array<std::string, 2> Snapshot::secrets(std::string_view user) const {
  const std::string* first = secret(user);
  if (first == nullptr) return {};
  const std::string* second = value_in(second_secrets, user);
  return {*first, second == nullptr ? "" : *second};
}

Effective effective(const Snapshot& snapshot, const Database& database, std::string_view user) {
  const Settings& s = snapshot.settings;
  const Database& d = database;
  const User* line = snapshot.user(user);
  const User u = line == nullptr ? User{} : *line;

  Effective e;
  e.pool_mode = first_set(u.pool_mode, d.pool_mode).value_or(s.pool_mode);
  e.pool_size = first_set(u.pool_size, d.pool_size).value_or(s.default_pool_size);
  e.min_pool_size = d.min_pool_size.value_or(s.min_pool_size);
  if (e.pool_size > 0) e.min_pool_size = std::min(e.min_pool_size, e.pool_size);
  e.reserve_pool_size =
      first_set(u.reserve_pool_size, d.reserve_pool_size).value_or(s.reserve_pool_size);
  e.max_db_connections = unless_zero(d.max_db_connections, s.max_db_connections);
  e.max_db_client_connections =
      unless_zero(d.max_db_client_connections, s.max_db_client_connections);
  e.max_user_connections = unless_zero(u.max_user_connections, s.max_user_connections);
  e.max_user_client_connections =
      unless_zero(u.max_user_client_connections, s.max_user_client_connections);
  e.server_lifetime = unless_zero(d.server_lifetime, s.server_lifetime);
  e.query_wait_timeout =
      first_set(u.query_wait_timeout, d.query_wait_timeout).value_or(s.query_wait_timeout);
  e.query_timeout = unless_zero(u.query_timeout, s.query_timeout);
  e.idle_transaction_timeout = unless_zero(u.idle_transaction_timeout, s.idle_transaction_timeout);
  e.transaction_timeout = unless_zero(u.transaction_timeout, s.transaction_timeout);
  e.client_idle_timeout = unless_zero(u.client_idle_timeout, s.client_idle_timeout);
  e.auth_user = unless_empty(d.auth_user, s.auth_user);
  e.auth_query = unless_empty(d.auth_query, s.auth_query);
  e.auth_dbname = unless_empty(
      d.auth_dbname, unless_empty(s.auth_dbname, d.sharded() ? d.shards[d.home()].name : d.name));
  e.tenant = u.tenant;
  return e;
}

TenantRule tenant_rule(const Snapshot& snapshot, std::string_view key, TenantType type) {
  TenantRule rule;
  rule.name = key;
  const Tenant* line = tenant_line(snapshot, key, type);
  if (line != nullptr && !line->group.empty()) {
    rule.name = line->group;
    line = tenant_line(snapshot, line->group, type);
  }
  const Tenant& all = snapshot.tenant_defaults;
  const Tenant& own = line == nullptr ? all : *line;
  rule.shard = own.shard;
  rule.weight = first_set(own.weight, all.weight).value_or(1);
  rule.max_connections = first_set(own.max_connections, all.max_connections).value_or(0);
  rule.max_queue = first_set(own.max_queue, all.max_queue).value_or(0);
  rule.max_rate = first_set(own.max_rate, all.max_rate).value_or(0);
  rule.query_wait_timeout = first_set(own.query_wait_timeout, all.query_wait_timeout);
  rule.query_timeout = first_set(own.query_timeout, all.query_timeout);
  rule.transaction_timeout = first_set(own.transaction_timeout, all.transaction_timeout);
  rule.idle_transaction_timeout =
      first_set(own.idle_transaction_timeout, all.idle_transaction_timeout);
  return rule;
}

}  // namespace pgbraid::config
