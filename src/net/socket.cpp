#include "pgbraid/net/socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>

namespace pgbraid::net {
namespace {

std::atomic<std::size_t> open_sockets{0};

}  // namespace

std::string error_text(int number) { return std::generic_category().message(number); }

Socket::Socket(int fd, io::Address peer) : peer_(std::move(peer)), fd_(fd) {
  if (fd_ >= 0) open_sockets.fetch_add(1, std::memory_order_relaxed);
}

std::size_t Socket::open_count() { return open_sockets.load(std::memory_order_relaxed); }

Socket& Socket::operator=(Socket&& other) noexcept {
  std::swap(peer_, other.peer_);
  std::swap(fd_, other.fd_);
  other.close();
  return *this;
}

Result<Socket> Socket::open(int family, io::Address peer) {
  const int fd = ::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return fail(error_text(errno));
  return Socket(fd, std::move(peer));
}

Result<std::pair<Socket, Socket>> Socket::open_pair() {
  int ends[2] = {-1, -1};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
    return fail(error_text(errno));
  return std::pair(Socket(ends[0]), Socket(ends[1]));
}

Result<Socket> Socket::duplicate() const {
  const int fd = fcntl(fd_, F_DUPFD_CLOEXEC, 0);
  if (fd < 0) return fail(error_text(errno));
  return Socket(fd, peer_);
}

void Socket::close() {
  if (fd_ < 0) return;
  ::close(std::exchange(fd_, -1));
  open_sockets.fetch_sub(1, std::memory_order_relaxed);
}

io::Address Socket::local() const {
  sockaddr_storage native{};
  socklen_t size = sizeof native;
  if (getsockname(fd_, reinterpret_cast<sockaddr*>(&native), &size) != 0) return {};
  return io::Address::from_native(reinterpret_cast<sockaddr*>(&native), size);
}

std::optional<PeerCredentials> Socket::peer_credentials() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (!peer_.is_unix() || getsockopt(fd_, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return std::nullopt;
  }
  return PeerCredentials{peer.pid, peer.uid};
}

Result<> Socket::set_option(int level, int name, int value, std::string_view what) const {
  if (setsockopt(fd_, level, name, &value, sizeof value) == 0) return {};
  const std::string why = error_text(errno);
  return fail(fmt::format("cannot set {} to {}: {}", what, value, why));
}

// A receiver delays its acknowledgement until it has two segments. Where a buffer holds fewer, as
// with loopback's segments of 64 kB, the sender would wait out that delay for each bufferful.
void Socket::fit_segments_to(int buffer_bytes) const {
  constexpr int kSegmentsInABuffer = 4;
  constexpr int kSmallestSegment = 536;
  constexpr int kLargestSegment = 32767;  // The most that TCP_MAXSEG takes.
  const int size = std::max(buffer_bytes / kSegmentsInABuffer, kSmallestSegment);
  const bool limited = buffer_bytes > 0 && size <= kLargestSegment;
  // A unix socket has no segments, and refuses the option.
  (void)set_option(IPPROTO_TCP, TCP_MAXSEG, limited ? size : 0, "TCP_MAXSEG");
}

Result<> Socket::apply(const SocketOptions& options, int family) const {
  struct Option {
    int level;
    int name;
    int value;
    std::string_view what;
  };
  const bool tcp = family != AF_UNIX;
  const bool probes = tcp && options.keepalive;
  const Option all[] = {
      {SOL_SOCKET, SO_SNDBUF, options.buffer_bytes, "SO_SNDBUF"},
      {SOL_SOCKET, SO_RCVBUF, options.buffer_bytes, "SO_RCVBUF"},
      {IPPROTO_TCP, TCP_NODELAY, tcp ? 1 : 0, "TCP_NODELAY"},
      {IPPROTO_TCP, TCP_USER_TIMEOUT, tcp ? options.user_timeout_ms : 0, "TCP_USER_TIMEOUT"},
      {SOL_SOCKET, SO_KEEPALIVE, probes ? 1 : 0, "SO_KEEPALIVE"},
      {IPPROTO_TCP, TCP_KEEPCNT, probes ? options.keepalive_count : 0, "TCP_KEEPCNT"},
      {IPPROTO_TCP, TCP_KEEPIDLE, probes ? options.keepalive_idle_seconds : 0, "TCP_KEEPIDLE"},
      {IPPROTO_TCP, TCP_KEEPINTVL, probes ? options.keepalive_interval_seconds : 0,
       "TCP_KEEPINTVL"},
  };
  for (const Option& option : all) {
    if (option.value == 0) continue;
    if (auto set = set_option(option.level, option.name, option.value, option.what); !set) {
      return set;
    }
  }
  return {};
}

}  // namespace pgbraid::net
