#pragma once

#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "pgbraid/base/clock.h"
#include "pgbraid/io/address.h"

namespace pgbraid::net {

// Zero keeps the system's value. TCP sockets always get TCP_NODELAY.
struct SocketOptions {
  bool keepalive = true;
  int keepalive_count = 0;
  int keepalive_idle_seconds = 0;
  int keepalive_interval_seconds = 0;
  int user_timeout_ms = 0;
  int buffer_bytes = 0;
  // For connect(): the stream fails once its output has gone unanswered this long. See
  // SilenceWatch, which unlike user_timeout_ms spares a peer that is only slow to read.
  Duration silence_limit = {};
};

struct PeerCredentials {
  pid_t pid = 0;
  uid_t uid = 0;
};

// Owns a non-blocking socket that belongs to no loop yet, so any thread may take it.
class Socket {
 public:
  [[nodiscard]] static Result<Socket> open(int family, io::Address peer = {});
  [[nodiscard]] static Result<std::pair<Socket, Socket>> open_pair();
  // How many descriptors all the sockets of the process hold.
  [[nodiscard]] static std::size_t open_count();

  Socket() = default;
  explicit Socket(int fd, io::Address peer = {});
  Socket(Socket&& other) noexcept
      : peer_(std::move(other.peer_)), fd_(std::exchange(other.fd_, -1)) {}
  Socket& operator=(Socket&& other) noexcept;
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() { close(); }

  [[nodiscard]] int fd() const { return fd_; }
  [[nodiscard]] const io::Address& peer() const { return peer_; }
  // For a connection through a load balancer, which has named the real peer.
  void set_peer(io::Address peer) { peer_ = std::move(peer); }
  // Asks the kernel at each call.
  [[nodiscard]] io::Address local() const;
  // Only a unix socket has them.
  [[nodiscard]] std::optional<PeerCredentials> peer_credentials() const;

  [[nodiscard]] Result<> apply(const SocketOptions& options, int family) const;
  // Keeps TCP segments small enough for buffers of that size; 0 lifts the limit. It works only
  // ahead of the handshake: on a socket that is about to connect, or on a listening one.
  void fit_segments_to(int buffer_bytes) const;
  [[nodiscard]] Result<> set_option(int level, int name, int value, std::string_view what) const;
  // Another descriptor for the same socket.
  [[nodiscard]] Result<Socket> duplicate() const;
  void close();

 private:
  io::Address peer_;
  int fd_ = -1;
};

// strerror, safe on any thread.
[[nodiscard]] std::string error_text(int number);

}  // namespace pgbraid::net
