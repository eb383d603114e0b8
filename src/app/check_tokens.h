#pragma once

#include "check_report.h"
#include "test_connection.h"

namespace pgbraid::app {

// Says whether a database whose tenants come from tokens believes this pooler's seals, and whether
// the role of `connection` would be refused there.
void check_tokens(TestConnection& connection, const config::Snapshot& snapshot,
                  const config::Database& database, CheckReport& report);

}  // namespace pgbraid::app
