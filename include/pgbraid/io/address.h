#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "pgbraid/base/result.h"

namespace pgbraid::io {

// An IP address and port, or a unix socket's path. The default is an unnamed unix socket, which
// is what the peer of a unix listener has.
class Address {
 public:
  // A numeric IPv4 or IPv6 address; nothing if `host` is anything else.
  [[nodiscard]] static std::optional<Address> parse(std::string_view host, std::uint16_t port);
  // The socket's whole path; a leading '@' means the abstract namespace.
  [[nodiscard]] static Result<Address> unix_path(std::string_view path);
  [[nodiscard]] static Address from_native(const sockaddr* native, socklen_t size);

  [[nodiscard]] bool is_unix() const { return family_ == AF_UNIX; }
  // Whether it is a unix socket or a loopback address.
  [[nodiscard]] bool is_local() const;
  [[nodiscard]] int family() const { return family_; }
  // 4 or 16 bytes in network order; none for a unix socket.
  [[nodiscard]] std::span<const std::uint8_t> ip() const;
  [[nodiscard]] std::uint16_t port() const { return port_; }
  [[nodiscard]] Address with_port(std::uint16_t port) const;
  [[nodiscard]] std::string_view path() const { return path_ ? *path_ : std::string_view(); }

  // "10.0.0.1", "::1" or "unix".
  [[nodiscard]] std::string host() const;
  // "10.0.0.1:5432", "[::1]:5432", "unix:/tmp/name" or "unix".
  [[nodiscard]] std::string text() const;

  // Fills `native` and returns the size used.
  socklen_t to_native(sockaddr_storage& native) const;

  bool operator==(const Address& other) const;

 private:
  std::shared_ptr<const std::string> path_;
  std::array<std::uint8_t, 16> ip_{};
  std::uint32_t scope_ = 0;
  std::uint16_t port_ = 0;
  sa_family_t family_ = AF_UNIX;
};

}  // namespace pgbraid::io
