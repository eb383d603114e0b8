#pragma once

#include <string>
#include <string_view>

#include "pgbraid/base/clock.h"
#include "pgbraid/base/result.h"

// Password checks by PAM and LDAP. Both block, and refuse an empty password.
namespace pgbraid::auth {

struct Denial {
  std::string why;   // For the log, not for the client.
  Duration delay{};  // How long to keep the client waiting, which slows down guessing.
};
using Checked = Result<void, Denial>;

// Asks the PAM service "pgbouncer". `remote_host` may be empty.
[[nodiscard]] Checked check_pam(const std::string& user, const std::string& password,
                                const std::string& remote_host);

struct LdapOptions {
  std::string uris;  // Separated by spaces, and tried in turn.
  bool start_tls = false;
  // Without a base DN: bind as prefix, user, suffix.
  std::string prefix, suffix;
  // With one: find the user's entry, then bind as that. `$username` in the filter is the user.
  std::string base_dn, bind_dn, bind_password, filter;
  int scope = 0;
};

// Reads the options of an `ldap` line of pg_hba.conf. An error never quotes a value.
[[nodiscard]] Result<LdapOptions> read_ldap_options(std::string_view text);

// The user's name is escaped in both.
[[nodiscard]] std::string ldap_bind_name(const LdapOptions& options, std::string_view user);
[[nodiscard]] std::string ldap_filter(const LdapOptions& options, std::string_view user);

// `timeout` holds for connecting and for each request.
[[nodiscard]] Checked check_ldap(const LdapOptions& options, const std::string& user,
                                 const std::string& password, std::chrono::seconds timeout);

}  // namespace pgbraid::auth
