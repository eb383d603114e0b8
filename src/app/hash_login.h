#pragma once

#include <string>

#include "test_connection.h"

namespace pgbraid::app {

// Tries an account whose stored secret is an MD5 hash or a SCRAM secret, which libpq cannot use,
// with the pooler's own login. Gives what was found, or why the pooler could not log in.
//
// A SCRAM secret logs in only with a client's key, so it is just compared with the server's.
[[nodiscard]] Result<std::string> log_in_with_hash(const config::Snapshot& snapshot,
                                                   const config::Database& database,
                                                   const config::Endpoint& endpoint,
                                                   const StoredLogin& login);

}  // namespace pgbraid::app
