#pragma once

#include <any>
#include <memory>
#include <string>
#include <vector>

#include "pgbraid/base/clock.h"
#include "pgbraid/config/entries.h"
#include "pgbraid/io/stream.h"
#include "pgbraid/io/task.h"
#include "pgbraid/wire/messages.h"
#include "pgbraid/wire/startup.h"

namespace pgbraid::token {
class Authority;
}

namespace pgbraid::engine {

class LocalPool;

// A server connection that has just reported ReadyForQuery.
struct ServerSession {
  std::unique_ptr<io::Stream> stream;  // With no handler.
  wire::Parameters parameters;         // As reported, in order.
  std::int32_t pid = 0;
  std::string cancel_key;  // The body of BackendKeyData: the pid, then the secret.
  std::int32_t protocol_version = wire::kProtocol30;
  std::string host;     // As the configuration names it.
  io::Address address;  // Where that name led.
  std::any route;       // The Network's own note of how to reach the server with a cancel.
};

struct LoginFailure {
  enum class Kind : std::uint8_t {
    kUnreachable,  // May pass at any moment: down, starting, full, silent, or not in DNS.
    kRejected,     // Will recur until someone changes a password, a file or a certificate.
  };
  Kind kind = Kind::kUnreachable;
  wire::Error error;  // The server's own, if it sent one.
};

using LoginOutcome = Result<ServerSession, LoginFailure>;

// Whether an error says that the server is not there to be reached.
[[nodiscard]] inline bool is_outage(const wire::Error& error) {
  return error.code == "08006" || error.code.starts_with("57P0");
}

// How one worker reaches servers. The daemon's is login::SocketNetwork.
class Network {
 public:
  // Only a connection that is to join the pool tells it of a server that does not answer.
  enum class Use : std::uint8_t { kPooled, kDedicated };

  // Logs in to the pool's server, with `parameters` beside those of its database.
  [[nodiscard]] virtual io::Pending connect(LocalPool& pool, wire::Parameters parameters, Use use,
                                            io::Callback<LoginOutcome> done) = 0;
  // Sends a CancelRequest. After a failure it may still arrive, at any time. A zero timeout is
  // none.
  [[nodiscard]] virtual io::Pending cancel(const ServerSession& session, Duration timeout,
                                           io::Callback<Result<>> done) = 0;
  [[nodiscard]] virtual io::Pending resolve(
      const config::Endpoint& endpoint, io::Callback<Result<std::vector<io::Address>>> done) = 0;
  // Null if the configuration has no auth_jwt_keys. A reload replaces it.
  [[nodiscard]] virtual token::Authority* token_authority() const { return nullptr; }

 protected:
  ~Network() = default;
};

}  // namespace pgbraid::engine
