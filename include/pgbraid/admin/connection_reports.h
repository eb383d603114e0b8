#pragma once

#include "pgbraid/admin/reports.h"

// The reports that have a row for each connection.
namespace pgbraid::admin {

void show_clients(Table& table, const ReportInput& input);
void show_servers(Table& table, const ReportInput& input);
void show_sockets(Table& table, const ReportInput& input);
void show_active_sockets(Table& table, const ReportInput& input);
void show_fds(Table& table, const ReportInput& input);

}  // namespace pgbraid::admin
