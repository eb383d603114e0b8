#pragma once

#include "login_support.h"

namespace pgbraid::test {

// OpenLDAP's server on two loopback ports, one with TLS.
class Slapd {
 public:
  // `database` is the settings that say its suffix and root user; `entries` is LDIF.
  Slapd(std::string_view database, const std::string& entries) {
    // `bind_anon_dn` makes an empty password succeed, as it does on many real directories.
    constexpr const char* kSettings = R"(include /etc/ldap/schema/core.schema
modulepath /usr/lib/ldap
moduleload back_mdb
allow bind_anon_dn
TLSCertificateFile {1}.crt
TLSCertificateKeyFile {1}.key
database mdb
dbnosync
directory {0}
{2}
access to * by anonymous auth
)";
    const std::string settings = directory_ / "slapd.conf";
    write_file(directory_ / "entries", entries);
    write_file(settings, fmt::format(kSettings, directory_.path(),
                                     authority_.issue("directory", "IP:127.0.0.1"), database));
    must_run({{"/usr/sbin/slapadd", "-f", settings, "-l", directory_ / "entries"}});
    const auto urls = fmt::format("ldap://127.0.0.1:{} ldaps://127.0.0.1:{}", port(), tls_port());
    process_ = std::make_unique<Process>(
        Command{{"/usr/sbin/slapd", "-d0", "-f", settings, "-h", urls}}, directory_ / "log");
    await("slapd to listen", [this] { return Socket::connect(tls_port()).open(); });
  }

  [[nodiscard]] int port() const { return port_.number(); }
  [[nodiscard]] int tls_port() const { return tls_port_.number(); }
  void stop() { process_.reset(); }

  // For a pooler that checks passwords here.
  [[nodiscard]] PoolerOptions asked_by(const std::string& ldap_options) const {
    return {.settings = {{"auth_type", "ldap"}, {"auth_ldap_options", ldap_options}},
            .userlist = "",
            .environment = {"LDAPTLS_CACERT=" + authority_.certificate()}};
  }

 private:
  Authority authority_;
  TempDir directory_;
  Port port_;
  Port tls_port_;
  std::unique_ptr<Process> process_;
};

}  // namespace pgbraid::test
