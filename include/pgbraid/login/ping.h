#pragma once

#include "pgbraid/config/entries.h"
#include "pgbraid/net/resolver.h"

namespace pgbraid::login {

// Finds out whether a server is running at any of an endpoint's addresses, without logging in. It
// connects, ends its side at once, and waits for the server to hang up. PostgreSQL logs no error
// for that, and a frozen one does not hang up. Each address gets `patience`.
[[nodiscard]] io::Pending ping(net::Loop& loop, net::Resolver& resolver,
                               const config::Endpoint& endpoint, Duration patience,
                               io::Callback<Result<>> done);

}  // namespace pgbraid::login
