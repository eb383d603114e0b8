#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "pgbraid/config/entries.h"
#include "pgbraid/net/resolver.h"
#include "pgbraid/net/stream.h"

// Opens a connection to a server, with TLS if wanted, up to where a startup packet or a cancel
// request can be sent.
namespace pgbraid::login {

struct ServerRoute {
  io::Address address;
  std::string host;                            // The name its certificate should carry.
  std::shared_ptr<const net::TlsContext> tls;  // Null: do not ask for TLS.
  bool tls_required = false;                   // Else a server that declines is used in the clear.
  net::SocketOptions socket_options;
};

struct DialError {
  enum class Kind : std::uint8_t { kUnreachable, kTlsDeclined, kHandshake };
  Kind kind = Kind::kUnreachable;
  std::string text;
};
using Dialed = Result<std::unique_ptr<net::Stream>, DialError>;

// There is no timeout: drop the handle to give up. The stream comes with no handler.
[[nodiscard]] io::Pending dial(net::Loop& loop, ServerRoute route, io::Callback<Dialed> done);

// The addresses of a host name, a numeric host, or a directory of unix sockets.
[[nodiscard]] io::Pending locate(net::Loop& loop, net::Resolver& resolver,
                                 const config::Endpoint& endpoint, net::Resolver::Resolved done);

}  // namespace pgbraid::login
