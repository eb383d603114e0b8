#pragma once

#include "pgbraid/admin/reports.h"

// The reports that have a row for each connection.
namespace pgbraid::admin {

void show_clients(Table& table, const Sources& sources);
void show_servers(Table& table, const Sources& sources);
void show_sockets(Table& table, const Sources& sources);
void show_active_sockets(Table& table, const Sources& sources);
void show_fds(Table& table, const Sources& sources);

}  // namespace pgbraid::admin
