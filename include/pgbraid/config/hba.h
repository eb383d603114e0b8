#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/result.h"
#include "pgbraid/config/settings.h"

namespace pgbraid::config {

struct HbaNames {
  bool all = false;
  bool sameuser = false;     // Databases only.
  bool replication = false;  // Databases only.
  Names names;               // Sorted.
};

struct HbaRule {
  enum class Type : std::uint8_t { kLocal, kHost, kHostSsl, kHostNoSsl };
  struct Network {
    std::size_t size = 0;  // 4 or 16 bytes; 0 matches every address.
    std::array<std::uint8_t, 16> address{}, mask{};
  };

  int line = 0;
  Type type{};
  HbaNames databases, users;
  Network network;
  AuthType method{};
  std::string map;           // An ident map, for cert and peer.
  std::string ldap_options;  // As in auth_ldap_options; empty means use that setting.
  std::string oauth_scope, oauth_issuer;
};

struct ConnectionFacts {
  enum class Transport : std::uint8_t { kUnix, kTcp, kTls };
  Transport transport{};
  std::string_view address;  // Numeric, without a port; unused for kUnix.
  std::string_view database;
  std::string_view user;
  bool physical_replication = false;
};

// The first rule that matches, or null: refuse the login.
[[nodiscard]] const HbaRule* match_hba(const std::vector<HbaRule>& rules,
                                       const ConnectionFacts& facts);

// Reads `address/length`, or a lone address.
[[nodiscard]] Result<HbaRule::Network> read_network(const std::string& text);
// Whether a numeric address is in one of the networks, which read_network() must accept.
[[nodiscard]] bool lists_address(const Names& networks, std::string_view address);

struct IdentLine {
  std::string map, system_user, database_user;
  bool any_database_user = false;
};

// Whether `system_user` (a unix user, or a certificate's name) may log in as `database_user`.
// With no map, the two names must be equal.
[[nodiscard]] bool ident_allows(const std::vector<IdentLine>& lines, std::string_view map,
                                std::string_view system_user, std::string_view database_user);

}  // namespace pgbraid::config
