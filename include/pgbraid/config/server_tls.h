#pragma once

#include <compare>
#include <string>

#include "pgbraid/config/entries.h"

namespace pgbraid::config {

// The server_tls_* values that hold for one database.
struct ServerTls {
  SslMode sslmode{};
  std::string ca_file, cert_file, key_file;
  std::string protocols, ciphers, tls13_ciphers;

  auto operator<=>(const ServerTls&) const = default;
};

// Each key on the database's line beats the setting of its name.
[[nodiscard]] ServerTls server_tls(const Settings& settings, const Database& database);

}  // namespace pgbraid::config
