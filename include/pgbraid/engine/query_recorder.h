#pragma once

#include "pgbraid/exec/sent_statements.h"
#include "pgbraid/request/request.h"
#include "pgbraid/stats/query_table.h"

// Counts what a client's statements have done in its worker's QueryTable, for SHOW QUERIES. Each
// function takes the request's start from the client's clock, so it comes before Client::complete.
namespace pgbraid::engine {

class Client;

// The request has been answered with no server of its own. `reply` is what the client gets, but for
// the ReadyForQuery. Unless `sent` is zero, it went to a server then, in a batch of `batch_size`
// statements.
void record_answered(Client& client, const request::Request& request, stats::Way way,
                     std::string_view reply = {}, Time sent = {}, std::size_t batch_size = 1);

// The request has failed while it waited for a server.
void record_unserved(Client& client, const request::Request& request);

// The statements have run in a Relay, for `took`, after the client had waited `wait`.
void record_relayed(Client& client, const exec::SentStatements::Finished& finished, Duration took,
                    Duration wait);

// The statement has left its client pinned.
void record_pin(Client& client, const catalog::Verdict& verdict);

}  // namespace pgbraid::engine
