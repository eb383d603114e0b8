#pragma once

#include <memory>

#include "pgbraid/base/result.h"
#include "pgbraid/config/snapshot.h"
#include "pgbraid/net/socket.h"
#include "pgbraid/net/tls.h"

namespace pgbraid::token {
class Authority;
}

namespace pgbraid::login {

// How each database's servers are to be reached. Databases whose server_tls_* values are equal
// share a context.
struct ServerTlsTable {
  struct Entry {
    config::SslMode mode = config::SslMode::kDisable;
    std::shared_ptr<const net::TlsContext> context;
  };

  config::NameMap<Entry> listed;
  Entry others;  // For the databases that `*` makes.

  [[nodiscard]] const Entry& of(std::string_view database) const {
    const auto found = listed.find(database);
    return found == listed.end() ? others : found->second;
  }
};

// What logins need beyond a snapshot. A side whose sslmode is `disable` has no context.
struct LoginSetup {
  std::shared_ptr<const net::TlsContext> client_tls;
  std::shared_ptr<token::Authority> tokens;  // Null without auth_jwt_keys.
  std::shared_ptr<const ServerTlsTable> server_tls;
  std::vector<net::TlsFile> tls_files;  // A file that several contexts use is listed for each.
};

// Reads the certificates and checks the LDAP options. Call it for each new snapshot, and refuse
// the snapshot if it fails.
[[nodiscard]] Result<LoginSetup> prepare_logins(const config::Snapshot& snapshot);

// The tcp_* settings as they are, which is how clients' sockets get them.
[[nodiscard]] net::SocketOptions socket_options(const config::Settings& settings);
// For a connection to a server: fills in what `configured` leaves to the system, so that a server
// whose host or network has fallen silent is given up within a minute.
[[nodiscard]] net::SocketOptions with_server_defaults(net::SocketOptions configured);

}  // namespace pgbraid::login
