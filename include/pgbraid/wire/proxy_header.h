#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

// The header with which a load balancer opens a connection to name the real client: HAProxy's PROXY
// protocol, in version 1 (a line of text) and version 2 (binary).
namespace pgbraid::wire {

// Version 2 allows 64 kB of extensions, where load balancers send a few hundred bytes.
inline constexpr std::size_t kMaxProxyHeaderSize = 8192;

struct ProxyHeader {
  enum class Kind : std::uint8_t { kAbsent, kNeedMore, kMalformed, kWhole };

  Kind kind = Kind::kAbsent;
  std::size_t size = 0;
  // The client's numeric address. It is empty if the header names no TCP client, as that of a load
  // balancer's own health check does.
  std::string host = {};
  std::uint16_t port = 0;
  std::string_view fault = {};  // For kMalformed.
};

// Looks at the first bytes of a connection. No startup packet or TLS handshake begins as a header
// does, so for those the first byte gives kAbsent.
[[nodiscard]] ProxyHeader peek_proxy_header(std::string_view input);

}  // namespace pgbraid::wire
