#pragma once

#include "check_report.h"
#include "test_connection.h"

namespace pgbraid::app {

// Says what keeps a database's result cache from working, or from working well, and gives the SQL
// that fixes it. `connection` may be of any role.
void check_cache(TestConnection& connection, const config::Database& database, CheckReport& report);

}  // namespace pgbraid::app
