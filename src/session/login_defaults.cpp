#include "pgbraid/session/login_defaults.h"

#include "pgbraid/sql/qualify.h"

namespace pgbraid::session {
namespace {

// What decides how a new session of this role starts. The part before the slash tells servers
// apart. Extensions' settings are left out, as a backend lists them only once it has used them.
constexpr std::string_view kLoginDefaults = R"(
SELECT concat(date_part('epoch', pg_postmaster_start_time())::int8, '/',
  (SELECT concat(count(1), ':', sum(hashtextextended(concat(setdatabase, ':', setrole, setconfig), 0)))
   FROM pg_db_role_setting, pg_stat_get_activity(pg_backend_pid()) AS a
   WHERE setrole = ANY (ARRAY[0::oid, a.usesysid]) AND setdatabase = ANY (ARRAY[0::oid, a.datid])), ':',
  (SELECT sum(hashtextextended(concat(name, '=', reset_val), 0)) FROM pg_settings
   WHERE context = ANY ('{user,superuser}') AND strpos(name, '.') = 0), ':',
  (SELECT concat(r.oid, ':', hashname(r.rolname), r.rolsuper)
   FROM pg_stat_get_activity(pg_backend_pid()) AS a JOIN pg_roles AS r ON r.oid = a.usesysid)))";

}  // namespace

std::string_view login_defaults_query() {
  static const std::string kQuery = sql::qualified(kLoginDefaults);
  return kQuery;
}

}  // namespace pgbraid::session
