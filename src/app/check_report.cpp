#include "check_report.h"

#include <fmt/core.h>

#include <ostream>

namespace pgbraid::app {
namespace {

struct Remedy {
  std::string_view sign;  // A part of libpq's error.
  std::string_view for_file;
  std::string_view for_url = {};  // If it differs.
};

std::string_view remedy_for(std::string_view error, bool from_url) {
  constexpr Remedy kRemedies[] = {
      {"translate host name", "correct host= in [databases], or this machine's DNS",
       "correct the URL's host, or this machine's DNS"},
      {"Connection refused", "start PostgreSQL, or correct host=, port= or its listen_addresses",
       "start PostgreSQL, or correct the URL's host or port, or its listen_addresses"},
      {"No such file", "start PostgreSQL, or set host= to its unix_socket_directories"},
      {"timeout expired", "check the host, the port and any firewall on the way"},
      {"password authentication failed", "correct the password in auth_file or [databases]",
       "correct the password in the URL or PGPASSWORD"},
      {"wrong password type",
       "store the plain password, or the kind of secret that the server has"},
      {"another SCRAM secret",
       "copy the role's secret from pg_authid again, or create the role on the server"},
      {"no password supplied", "give the user a password in auth_file or [databases]"},
      {"pg_hba.conf", "let this machine and user in, in the server's pg_hba.conf"},
      {"not permitted to log in", "give the role LOGIN, or take it out of auth_file"},
      {"too many", "free some connections, or raise the server's or the role's limit"},
      {"role \"", "create the role on the server, or correct the user's name"},
      {"permission denied", "grant the user what the error names"},
      {"database \"", "create the database, or correct dbname= in [databases]",
       "create the database, or correct its name in the URL"},
      {"does not support SSL", "turn ssl on in the server, or lower server_tls_sslmode",
       "turn ssl on in the server, or lower the URL's sslmode"},
      {"certificate", "check server_tls_ca_file, and that host= is the name in the certificate",
       "check sslrootcert, and that the URL's host is the name in the certificate"},
      {"database system is", "wait until the server has started"}};
  for (const auto& [sign, for_file, for_url] : kRemedies) {
    if (error.find(sign) != std::string_view::npos)
      return from_url && !for_url.empty() ? for_url : for_file;
  }
  return "look in the server's log for the cause";
}

}  // namespace

void CheckReport::say(std::string_view verdict, std::string_view text) {
  out_ << fmt::format("{:<8} {}: {}\n", verdict, subject_, text) << std::flush;
}

void CheckReport::problem(std::string_view error, std::string_view remedy) {
  ++problems_;
  say("problem", error);
  out_ << fmt::format("{:<8} to fix: {}\n", "",
                      remedy.empty() ? remedy_for(error, from_url_) : remedy);
}

}  // namespace pgbraid::app
