#include "harness/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <stdexcept>

namespace pgbraid::test {
namespace {

sockaddr_in loopback(int port) {
  return {AF_INET, htons(static_cast<std::uint16_t>(port)), {htonl(INADDR_LOOPBACK)}};
}

Socket with_option(int descriptor, int level, int option) {
  const int on = 1;
  setsockopt(descriptor, level, option, &on, sizeof on);
  return Socket(descriptor);
}

int ready_events(int descriptor, short events, Millis limit) {
  pollfd entry{descriptor, events, 0};
  while (poll(&entry, 1, static_cast<int>(limit.count())) < 0 && errno == EINTR) {
  }
  return entry.revents;
}

// Removes what the kernel takes from the front of `bytes`. False if the peer is gone.
bool send_some(int descriptor, std::string_view& bytes) {
  const auto sent = ::send(descriptor, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent > 0) bytes.remove_prefix(static_cast<std::size_t>(sent));
  return sent >= 0 || errno == EAGAIN;
}

}  // namespace

Socket& Socket::operator=(Socket&& other) noexcept {
  close();
  descriptor_ = std::exchange(other.descriptor_, -1);
  input_ = std::move(other.input_);
  taken_ = std::exchange(other.taken_, 0);
  return *this;
}

Socket Socket::connect(int port) {
  auto socket =
      with_option(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), IPPROTO_TCP, TCP_NODELAY);
  const auto address = loopback(port);
  if (::connect(socket.descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address) <
      0) {
    socket.close();
  }
  return socket;
}

bool Socket::send(std::string_view bytes) {
  while (send_some(descriptor_, bytes)) {
    if (bytes.empty()) return true;
    const int events = ready_events(descriptor_, POLLIN | POLLOUT, kPatience);
    if (events == 0) throw std::runtime_error("timed out sending");
    if ((events & POLLIN) != 0 && !fill()) break;
  }
  return false;
}

std::size_t Socket::send_until_blocked(std::string_view bytes, Millis stall) {
  auto rest = bytes;
  while (send_some(descriptor_, rest) && !rest.empty() &&
         ready_events(descriptor_, POLLOUT, stall) != 0) {
  }
  return bytes.size() - rest.size();
}

bool Socket::fill() {
  if (!open()) return false;
  if (ready_events(descriptor_, POLLIN, kPatience) == 0) {
    throw std::runtime_error("timed out receiving");
  }
  std::array<char, 65536> chunk;
  const auto size = recv(descriptor_, chunk.data(), chunk.size(), 0);
  if (size <= 0) return false;
  input_.erase(0, std::exchange(taken_, 0));
  input_.append(chunk.data(), static_cast<std::size_t>(size));
  return true;
}

std::optional<std::string> Socket::receive(std::size_t size) {
  while (input_.size() - taken_ < size) {
    if (!fill()) return std::nullopt;
  }
  return input_.substr(std::exchange(taken_, taken_ + size), size);
}

std::string Socket::receive_rest() {
  while (fill()) {
  }
  return input_.substr(std::exchange(taken_, input_.size()));
}

bool Socket::readable(Millis limit) {
  return taken_ < input_.size() || ready_events(descriptor_, POLLIN, limit) != 0;
}

void Socket::close() {
  if (open()) ::close(std::exchange(descriptor_, -1));
}

void Socket::reset() {
  const linger at_once{1, 0};
  setsockopt(descriptor_, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  close();
}

void Socket::half_close() { shutdown(descriptor_, SHUT_WR); }

Port::Port()
    : socket_(
          with_option(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), SOL_SOCKET, SO_REUSEADDR)) {
  auto address = loopback(0);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(descriptor(), generic, size) < 0 || getsockname(descriptor(), generic, &size) < 0) {
    throw std::runtime_error("no free port");
  }
  number_ = ntohs(address.sin_port);
}

void Port::listen() {
  if (::listen(descriptor(), SOMAXCONN) < 0) throw std::runtime_error("cannot listen");
}

Socket Port::accept(Millis limit) {
  if (!socket_.readable(limit)) return Socket();
  return with_option(accept4(descriptor(), nullptr, nullptr, SOCK_CLOEXEC), IPPROTO_TCP,
                     TCP_NODELAY);
}

HttpResponse http_get(int port, std::string_view path) {
  auto socket = Socket::connect(port);
  socket.send("GET " + std::string(path) + " HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n");
  const auto text = socket.receive_rest();
  const auto gap = text.find("\r\n\r\n");
  if (gap == std::string::npos) throw std::runtime_error("no HTTP response: " + text);
  return {std::stoi(text.substr(text.find(' '))), text.substr(0, gap), text.substr(gap + 4)};
}

}  // namespace pgbraid::test
