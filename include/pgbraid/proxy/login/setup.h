#pragma once

#include <memory>

#include "pgbraid/base/result.h"
#include "pgbraid/config/snapshot.h"
#include "pgbraid/net/socket.h"
#include "pgbraid/net/tls.h"

namespace pgbraid::proxy {

// What logins need beyond a snapshot. A side whose sslmode is `disable` has no context.
struct LoginSetup {
  std::shared_ptr<const net::TlsContext> client_tls;
  std::shared_ptr<const net::TlsContext> server_tls;
};

// Reads the certificates and checks the LDAP options. Call it for each new snapshot, and refuse
// the snapshot if it fails.
[[nodiscard]] Result<LoginSetup> prepare_logins(const config::Snapshot& snapshot);

[[nodiscard]] net::SocketOptions socket_options(const config::Settings& settings);

}  // namespace pgbraid::proxy
