#include "pgbraid/io/address.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <net/if.h>
#include <sys/un.h>

#include <cstddef>
#include <cstring>

namespace pgbraid::io {
namespace {

constexpr std::size_t kPathOffset = offsetof(sockaddr_un, sun_path);
constexpr std::size_t kLongestPath = sizeof(sockaddr_un::sun_path) - 1;

}  // namespace

std::optional<Address> Address::parse(std::string_view host, std::uint16_t port) {
  const std::string text(host);
  if (sockaddr_in v4{AF_INET, htons(port)}; inet_pton(AF_INET, text.c_str(), &v4.sin_addr) == 1)
    return from_native(reinterpret_cast<sockaddr*>(&v4), sizeof v4);
  // An IPv6 address may name its interface, as in fe80::1%eth0.
  const std::size_t zone = text.find('%');
  sockaddr_in6 v6{AF_INET6, htons(port)};
  if (inet_pton(AF_INET6, text.substr(0, zone).c_str(), &v6.sin6_addr) != 1) return std::nullopt;
  if (zone != std::string::npos) v6.sin6_scope_id = if_nametoindex(text.c_str() + zone + 1);
  return from_native(reinterpret_cast<sockaddr*>(&v6), sizeof v6);
}

Result<Address> Address::unix_path(std::string_view path) {
  if (path.size() > kLongestPath) {
    return fail(fmt::format("unix socket path \"{}\" is longer than {} bytes", path, kLongestPath));
  }
  Address address;
  address.path_ = std::make_shared<const std::string>(path);
  return address;
}

Address Address::from_native(const sockaddr* native, socklen_t size) {
  Address address;
  if (native->sa_family == AF_INET) {
    const auto* v4 = reinterpret_cast<const sockaddr_in*>(native);
    address.family_ = AF_INET;
    address.port_ = ntohs(v4->sin_port);
    std::memcpy(address.ip_.data(), &v4->sin_addr, sizeof v4->sin_addr);
  } else if (native->sa_family == AF_INET6) {
    const auto* v6 = reinterpret_cast<const sockaddr_in6*>(native);
    // A dual-stack socket shows an IPv4 peer as ::ffff:a.b.c.d, which no IPv4 rule would match.
    const std::size_t skip = IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr) ? 12 : 0;
    address.family_ = skip > 0 ? AF_INET : AF_INET6;
    address.port_ = ntohs(v6->sin6_port);
    address.scope_ = v6->sin6_scope_id;
    std::memcpy(address.ip_.data(), v6->sin6_addr.s6_addr + skip, sizeof v6->sin6_addr - skip);
  } else if (native->sa_family == AF_UNIX && size > kPathOffset) {
    std::string path(reinterpret_cast<const char*>(native) + kPathOffset,
                     std::min(size - kPathOffset, kLongestPath));
    if (path.front() == '\0') path.front() = '@';
    path.resize(std::strlen(path.c_str()));
    address.path_ = std::make_shared<const std::string>(std::move(path));
  }
  return address;
}

std::span<const std::uint8_t> Address::ip() const {
  if (is_unix()) return {};
  return std::span(ip_).first(family_ == AF_INET ? sizeof(in_addr) : sizeof(in6_addr));
}

bool Address::is_local() const {
  const std::string name = is_unix() ? "" : host();
  return is_unix() || name == "::1" || name.starts_with("127.") || name.starts_with("::ffff:127.");
}

Address Address::with_port(std::uint16_t port) const {
  Address changed = *this;
  changed.port_ = port;
  return changed;
}

std::string Address::host() const {
  if (is_unix()) return "unix";
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(family_, ip_.data(), text.data(), text.size());
  return text.data();
}

std::string Address::text() const {
  if (is_unix()) return path().empty() ? "unix" : fmt::format("unix:{}", path());
  if (family_ == AF_INET6) return fmt::format("[{}]:{}", host(), port_);
  return fmt::format("{}:{}", host(), port_);
}

socklen_t Address::to_native(sockaddr_storage& native) const {
  native = {};
  native.ss_family = family_;
  if (family_ == AF_INET) {
    auto& v4 = reinterpret_cast<sockaddr_in&>(native);
    v4.sin_port = htons(port_);
    std::memcpy(&v4.sin_addr, ip_.data(), sizeof v4.sin_addr);
    return sizeof v4;
  }
  if (family_ == AF_INET6) {
    auto& v6 = reinterpret_cast<sockaddr_in6&>(native);
    v6.sin6_port = htons(port_);
    v6.sin6_scope_id = scope_;
    std::memcpy(&v6.sin6_addr, ip_.data(), sizeof v6.sin6_addr);
    return sizeof v6;
  }
  auto& local = reinterpret_cast<sockaddr_un&>(native);
  path().copy(local.sun_path, kLongestPath);
  if (!path().starts_with('@')) return sizeof local;
  // An abstract name is exactly as long as the size says.
  local.sun_path[0] = '\0';
  return kPathOffset + path().size();
}

bool Address::operator==(const Address& other) const {
  return family_ == other.family_ && ip_ == other.ip_ && port_ == other.port_ &&
         scope_ == other.scope_ && path() == other.path();
}

}  // namespace pgbraid::io
