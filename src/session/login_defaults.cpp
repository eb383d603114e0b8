#include "pgbraid/session/login_defaults.h"

#include <fmt/format.h>

#include "pgbraid/sql/qualify.h"

namespace pgbraid::session {
namespace {

std::string_view unqualified_part(Feature feature) {
  switch (feature) {
    case Feature::kStartTime:
      return "date_part('epoch', pg_postmaster_start_time())::int8";
    case Feature::kRoleSettings:
      return R"((
  SELECT concat(count(1), ':', sum(hashtext(concat(setdatabase, ':', setrole, setconfig))))
  FROM pg_db_role_setting, {} AS a
  WHERE setrole = ANY (ARRAY[0::oid, a.usesysid]) AND setdatabase = ANY (ARRAY[0::oid, a.datid])))";
    case Feature::kSettingsView:
      // Extensions' settings are left out, as a backend lists them only once it has used them.
      return R"((SELECT sum(hashtext(concat(name, '=', reset_val))) FROM pg_settings
  WHERE context = ANY ('{{user,superuser}}') AND strpos(name, '.') = 0))";
    case Feature::kRoles:
      return R"((SELECT concat(r.oid, ':', hashname(r.rolname), r.rolsuper)
  FROM {} AS a JOIN pg_roles AS r ON r.oid = a.usesysid))";
    case Feature::kEventTriggers:
      return R"((SELECT sum(hashtext(concat(e.xmin, ':', p.xmin)))
  FROM pg_event_trigger AS e JOIN pg_proc AS p ON p.oid = e.evtfoid WHERE e.evtevent = 'login'))";
    default:
      return "NULL";
  }
}

}  // namespace

// pg_stat_get_activity() would be simpler, but `pgbraid tenant-sql` revokes it.
std::string with_own_backend(std::string_view query) {
  return sql::qualified(fmt::format(fmt::runtime(query), R"((
  SELECT pg_stat_get_backend_userid(id) AS usesysid, pg_stat_get_backend_dbid(id) AS datid
  FROM pg_stat_get_backend_idset() AS id WHERE pg_stat_get_backend_pid(id) = pg_backend_pid()))"));
}

std::string login_defaults_part(Feature feature) {
  return with_own_backend(unqualified_part(feature));
}

std::string login_defaults_query(ServerSupport support) {
  using enum Feature;
  if (!support.has(kCatalog)) support.remove(kEventTriggers);
  const auto part = [support](Feature feature) {
    return support.has(feature) ? login_defaults_part(feature) : "NULL";
  };
  return fmt::format("SELECT pg_catalog.concat({}, '/', {}, ':', {}, ':', {}, ':', {})",
                     part(kStartTime), part(kRoleSettings), part(kSettingsView), part(kRoles),
                     part(kEventTriggers));
}

std::string role_may_connect_query() {
  return with_own_backend(R"(
SELECT r.rolcanlogin AND r.rolconnlimit <> 0 AND COALESCE(r.rolvaliduntil > now(), true)
       AND has_database_privilege(r.oid, a.datid, 'CONNECT')
FROM {} AS a JOIN pg_roles AS r ON r.oid = a.usesysid)");
}

// A backend keeps a role that it has taken, though the membership has been revoked since.
std::string may_take_default_role_query() {
  return "SELECT pg_catalog.pg_has_role(SESSION_USER, CURRENT_USER, 'MEMBER')";
}

std::string database_allows_logins_query() {
  return sql::qualified(
      "SELECT datallowconn AND datconnlimit <> 0 FROM pg_database "
      "WHERE datname = current_database()");
}

std::string horizon_query(ServerSupport support) {
  if (!support.has(Feature::kHorizon)) return "SELECT NULL";
  return sql::qualified("SELECT txid_snapshot_xmin(txid_current_snapshot()) % 4294967296");
}

}  // namespace pgbraid::session
