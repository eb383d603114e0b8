#pragma once

#include "pgbraid/io/task.h"
#include "pgbraid/session/report.h"

// The queries that keep a database's catalog snapshot up to date. They run on a server that is
// between two uses, so they need no timer and no connection of their own.
namespace pgbraid::engine {

class Server;
class SharedPool;

// Starts whatever is due on a server that a client has just released: a comparison of its defaults
// with those of a new session, or a step of a catalog check. Returns whether it has started either.
// Further steps follow on the same server only while no client wants one.
[[nodiscard]] bool start_catalog_check(Server& server);

// Runs a whole check on a new server, unless a step is running elsewhere. It then calls `done` with
// the work that remains, which takes long at scale and must run off the loops.
[[nodiscard]] bool start_first_catalog_check(Server& server, io::Callback<io::Task> done);

// PostgreSQL 13 does not report its role, so it is asked at set-up and at each check. Behind a
// database whose hosts are watched, clients see one server, and it takes writes.
void note_standby(const SharedPool& pool, bool standby, session::Report& report);

}  // namespace pgbraid::engine
