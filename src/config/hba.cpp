#include "pgbraid/config/hba.h"

#include <arpa/inet.h>

#include <algorithm>

namespace pgbraid::config {
namespace {

using Transport = ConnectionFacts::Transport;

struct ClientAddress {
  std::size_t size = 0;
  std::array<std::uint8_t, 16> bytes{};
};

// An IPv4 client of an IPv6 socket counts as IPv4.
ClientAddress client_address(std::string_view text) {
  const std::string bare(text.substr(0, text.find('%')));
  ClientAddress address;
  in6_addr wide{};
  if (inet_pton(AF_INET, bare.c_str(), address.bytes.data()) == 1) {
    address.size = 4;
  } else if (inet_pton(AF_INET6, bare.c_str(), &wide) == 1) {
    address.size = IN6_IS_ADDR_V4MAPPED(&wide) ? 4 : 16;
    std::copy_n(std::end(wide.s6_addr) - address.size, address.size, address.bytes.begin());
  }
  return address;
}

bool in_network(const HbaRule::Network& network, const ClientAddress& address) {
  if (network.size != 0 && network.size != address.size) return false;
  for (std::size_t i = 0; i < network.size; ++i) {
    if (((address.bytes[i] ^ network.address[i]) & network.mask[i]) != 0) return false;
  }
  return true;
}

bool type_matches(HbaRule::Type type, Transport transport) {
  switch (type) {
    case HbaRule::Type::kLocal:
      return transport == Transport::kUnix;
    case HbaRule::Type::kHost:
      return transport != Transport::kUnix;
    case HbaRule::Type::kHostSsl:
      return transport == Transport::kTls;
    case HbaRule::Type::kHostNoSsl:
      return transport == Transport::kTcp;
  }
  return false;
}

bool lists(const HbaNames& names, std::string_view name) {
  return names.all || std::binary_search(names.names.begin(), names.names.end(), name);
}

bool database_matches(const HbaNames& names, const ConnectionFacts& facts) {
  if (facts.physical_replication) return names.replication;
  return lists(names, facts.database) || (names.sameuser && facts.database == facts.user);
}

}  // namespace

const HbaRule* match_hba(const std::vector<HbaRule>& rules, const ConnectionFacts& facts) {
  ClientAddress address;
  if (facts.transport != Transport::kUnix) {
    address = client_address(facts.address);
    // An address we cannot read would slip past a reject rule.
    if (address.size == 0) return nullptr;
  }
  for (const HbaRule& rule : rules) {
    if (type_matches(rule.type, facts.transport) && in_network(rule.network, address) &&
        database_matches(rule.databases, facts) && lists(rule.users, facts.user)) {
      return &rule;
    }
  }
  return nullptr;
}

bool lists_address(const Names& networks, std::string_view address) {
  const ClientAddress client = client_address(address);
  return std::any_of(networks.begin(), networks.end(), [&client](const std::string& text) {
    const auto network = read_network(text);
    return network && in_network(*network, client);
  });
}

bool ident_allows(const std::vector<IdentLine>& lines, std::string_view map,
                  std::string_view system_user, std::string_view database_user) {
  if (system_user.empty()) return false;
  if (map.empty()) return system_user == database_user;
  return std::any_of(lines.begin(), lines.end(), [&](const IdentLine& line) {
    return line.map == map && line.system_user == system_user &&
           (line.any_database_user || line.database_user == database_user);
  });
}

}  // namespace pgbraid::config
