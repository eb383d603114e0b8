#include "pgbraid/config/server_tls.h"

namespace pgbraid::config {

ServerTls server_tls(const Settings& settings, const Database& database) {
  return {database.server_tls_sslmode.value_or(settings.server_tls_sslmode),
          database.server_tls_ca_file.value_or(settings.server_tls_ca_file),
          database.server_tls_cert_file.value_or(settings.server_tls_cert_file),
          database.server_tls_key_file.value_or(settings.server_tls_key_file),
          database.server_tls_protocols.value_or(settings.server_tls_protocols),
          database.server_tls_ciphers.value_or(settings.server_tls_ciphers),
          database.server_tls13_ciphers.value_or(settings.server_tls13_ciphers)};
}

}  // namespace pgbraid::config
