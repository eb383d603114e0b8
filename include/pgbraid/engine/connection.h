#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pgbraid/io/stream.h"
#include "pgbraid/stats/snapshot.h"
#include "pgbraid/wire/messages.h"

namespace pgbraid::engine {

class Account;

// A logged-in connection as its worker sees it: one being greeted, a client or a tunnel.
class Connection {
 public:
  virtual ~Connection() = default;

  [[nodiscard]] virtual const Account& account() const = 0;
  // Ends the connection with a FATAL error. It has left its worker when this returns.
  virtual void dismiss(const wire::Error& error) = 0;
  // `requester` is closed once the cancel has had its effect.
  virtual void cancel(std::unique_ptr<io::Stream> requester) = 0;
  virtual void describe(stats::ConnectionRow& row, Time now) const = 0;
  // Tells since when it has waited outside any pool's queue, if it is doing so.
  [[nodiscard]] virtual std::optional<Time> parked_since() const = 0;
};

// An error of the pooler's own, with the code that PgBouncer gives them all.
[[nodiscard]] inline wire::Error pooler_error(std::string message) {
  return {"08P01", std::move(message)};
}

// How the log names a connection: "C-0x2a: database/user@address", with the console's `ptr`.
[[nodiscard]] std::string log_name(char side, std::uint64_t id, const io::Stream* stream,
                                   std::string_view database, std::string_view user);

// What the log adds to a line about a tenant's client; empty if there is no tenant.
[[nodiscard]] std::string log_tenant(std::string_view tenant);

// A connection's two addresses, as the console shows them. Finding them costs a system call.
struct SocketAddresses {
  explicit SocketAddresses(const io::Stream& stream)
      : SocketAddresses(stream.peer(), stream.local()) {}

  std::string addr;
  std::string local_addr;
  int port;
  int local_port;

 private:
  SocketAddresses(const io::Address& peer, const io::Address& local)
      : addr(peer.host()), local_addr(local.host()), port(peer.port()), local_port(local.port()) {}
};

void describe_stream(io::Stream& stream, const SocketAddresses& addresses,
                     stats::ConnectionRow& row);
inline void describe_stream(io::Stream& stream, stats::ConnectionRow& row) {
  describe_stream(stream, SocketAddresses(stream), row);
}

}  // namespace pgbraid::engine
