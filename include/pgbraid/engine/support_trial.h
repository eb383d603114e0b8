#pragma once

#include "pgbraid/io/task.h"
#include "pgbraid/session/question.h"
#include "pgbraid/session/server_support.h"

namespace pgbraid::engine {

class LocalPool;
class Server;

// Finds out what a server that is being opened refuses, and tells its pool. A stock server is asked
// two queries, and one that refuses the pooler's basic SQL is asked one. `done` gets an error if a
// query has failed for some passing reason, and is dropped if the connection is lost.
void try_server(Server& server, io::Callback<Result<session::ServerSupport, wire::Error>> done);

// Makes this the pool's finding, and logs and counts a step down if it is a new one.
void note_support(LocalPool& pool, session::ServerSupport support);

}  // namespace pgbraid::engine
