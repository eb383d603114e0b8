#pragma once

#include "pgbraid/io/task.h"
#include "pgbraid/session/report.h"

// The queries that keep a database's catalog snapshot up to date. They run on a server that is
// between two uses, so they need no timer and no connection of their own.
namespace pgbraid::engine {

class Server;
class SharedPool;

// Starts a check on a server that a client has just released, if one is due, and a scan after it if
// the catalog has changed. Returns whether it has started one.
[[nodiscard]] bool start_catalog_check(Server& server);

// Starts a scan on a new server, and calls `done` once its answers are in, with the work that makes
// a snapshot of them. That takes long at scale, so it must run off the loops.
void start_first_catalog_scan(Server& server, io::Callback<io::Task> done);

// PostgreSQL 13 does not report its role, so it is asked at set-up and at each check. Behind a
// database whose hosts are watched, clients see one server, and it takes writes.
void note_standby(const SharedPool& pool, bool standby, session::Report& report);

}  // namespace pgbraid::engine
