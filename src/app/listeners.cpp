#include "pgbraid/app/listeners.h"

#include <systemd/sd-daemon.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "pgbraid/log/log.h"
#include "pgbraid/net/resolver.h"

namespace pgbraid::app {
namespace {

Result<Listeners> adopt_passed(int count) {
  Listeners listeners;
  for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; ++fd) {
    auto listener = net::Listener::adopt(fd);
    if (!listener) return fail("socket activation: " + listener.error());
    listeners.push_back(std::move(*listener));
  }
  return listeners;
}

bool is_wildcard(const io::Address& address) {
  const auto ip = address.ip();
  return !ip.empty() && std::all_of(ip.begin(), ip.end(), [](auto byte) { return byte == 0; });
}

// In a list such as `*, localhost` the wildcard takes the port, and serves the other address too.
void drop_covered_addresses(std::vector<io::Address>& addresses) {
  std::set<int> covered_families;
  for (const io::Address& address : addresses) {
    if (is_wildcard(address)) covered_families.insert(address.family());
  }
  std::erase_if(addresses, [&](const io::Address& address) {
    return !is_wildcard(address) && covered_families.contains(address.family());
  });
}

// The unix socket comes first, so that it is there once the port answers.
Result<std::vector<io::Address>> listen_addresses(const config::Settings& settings) {
  std::vector<io::Address> addresses;
  if (!settings.unix_socket_dir.empty()) {
    const auto path = io::Address::unix_path(
        fmt::format("{}/.s.PGSQL.{}", settings.unix_socket_dir, settings.listen_port));
    if (!path) return fail("unix_socket_dir: " + path.error());
    addresses.push_back(*path);
  }
  for (const std::string& host : settings.listen_addr) {
    const net::Lookup found = net::look_up(host);
    if (!found) return fail("listen_addr: " + found.error().text);
    for (const io::Address& ip : *found) {
      const io::Address address = ip.with_port(static_cast<std::uint16_t>(settings.listen_port));
      if (std::count(addresses.begin(), addresses.end(), address) == 0)
        addresses.push_back(address);
    }
  }
  drop_covered_addresses(addresses);
  return addresses;
}

// `*` and `localhost` name IPv6 addresses even on a machine that has none.
bool is_absent_address(std::string_view error) {
  return error.ends_with(net::error_text(EAFNOSUPPORT)) ||
         error.ends_with(net::error_text(EADDRNOTAVAIL));
}

}  // namespace

int listen_backlog(const config::Settings& settings) {
  constexpr int kMost = 1 << 20;  // The kernel lowers this to its own limit.
  return settings.listen_backlog == 0 ? kMost : std::min(settings.listen_backlog, kMost);
}

bool socket_activated() { return sd_listen_fds(0) > 0; }

Result<Listeners> open_listeners(const config::Settings& settings) {
  if (const int passed = sd_listen_fds(0); passed > 0) return adopt_passed(passed);
  const auto addresses = listen_addresses(settings);
  if (!addresses) return fail(addresses.error());
  if (addresses->empty()) return fail("nowhere to listen: set listen_addr or unix_socket_dir");

  const net::ListenOptions options{.backlog = listen_backlog(settings),
                                   .reuse_port = settings.so_reuseport,
                                   .defer_accept = settings.tcp_defer_accept,
                                   .unix_mode = static_cast<unsigned>(settings.unix_socket_mode),
                                   .unix_group = settings.unix_socket_group};
  Listeners listeners;
  for (const io::Address& address : *addresses) {
    auto listener = net::Listener::bind(address, options);
    if (listener) {
      listeners.push_back(std::move(*listener));
    } else if (!address.is_unix() && is_absent_address(listener.error())) {
      log::warning("{}", listener.error());
    } else {
      return fail(listener.error());
    }
  }
  if (!settings.listen_addr.empty() &&
      (listeners.empty() || listeners.back()->address().is_unix())) {
    return fail("no address in listen_addr belongs to this machine");
  }
  return listeners;
}

}  // namespace pgbraid::app
