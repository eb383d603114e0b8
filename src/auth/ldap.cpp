#include <ldap.h>

#include <array>
#include <memory>
#include <mutex>

#include "pgbraid/auth/external.h"

namespace pgbraid::auth {
namespace {

struct Unbind {
  void operator()(LDAP* ldap) const { ldap_unbind_ext(ldap, nullptr, nullptr); }
};
using LdapConnection = std::unique_ptr<LDAP, Unbind>;

tl::unexpected<std::string> ldap_failure(std::string_view step, int status) {
  return fail(std::string(step) + ": " + ldap_err2string(status));
}

Result<LdapConnection> open_directory(const LdapOptions& options, const timeval& timeout) {
  LDAP* ldap = nullptr;
  int status = LDAP_SUCCESS;
  {
    // The first call sets up the library's globals, and does not lock. It connects to nothing.
    static std::mutex setting_up;
    const std::lock_guard lock(setting_up);
    status = ldap_initialize(&ldap, options.uris.c_str());
  }
  if (status != LDAP_SUCCESS) return ldap_failure("bad LDAP server address", status);
  LdapConnection directory(ldap);

  const int version = LDAP_VERSION3;
  // A referral would have us talk to a server that the operator never named.
  const std::pair<int, const void*> settings[] = {{LDAP_OPT_PROTOCOL_VERSION, &version},
                                                  {LDAP_OPT_NETWORK_TIMEOUT, &timeout},
                                                  {LDAP_OPT_TIMEOUT, &timeout},
                                                  {LDAP_OPT_RESTART, LDAP_OPT_ON},
                                                  {LDAP_OPT_REFERRALS, LDAP_OPT_OFF}};
  for (const auto& [option, value] : settings) {
    status = ldap_set_option(ldap, option, value);
    if (status != LDAP_OPT_SUCCESS) return ldap_failure("could not set an LDAP option", status);
  }
  if (options.start_tls) status = ldap_start_tls_s(ldap, nullptr, nullptr);
  if (status != LDAP_SUCCESS) return ldap_failure("could not start LDAP TLS", status);
  return directory;
}

Result<> bind_as(LDAP* ldap, const std::string& name, std::string password) {
  berval secret{password.size(), password.data()};
  const int status =
      ldap_sasl_bind_s(ldap, name.c_str(), LDAP_SASL_SIMPLE, &secret, nullptr, nullptr, nullptr);
  if (status != LDAP_SUCCESS) return ldap_failure("LDAP bind as \"" + name + "\"", status);
  return {};
}

Result<std::string> find_entry(LDAP* ldap, const LdapOptions& options, const std::string& user,
                               timeval timeout) {
  if (const auto bound = bind_as(ldap, options.bind_dn, options.bind_password); !bound) {
    return fail(bound.error());
  }
  std::string no_attributes = LDAP_NO_ATTRS;
  std::array<char*, 2> attributes{no_attributes.data(), nullptr};
  const std::string filter = ldap_filter(options, user);
  LDAPMessage* found = nullptr;
  const int status = ldap_search_ext_s(ldap, options.base_dn.c_str(), options.scope, filter.c_str(),
                                       attributes.data(), 0, nullptr, nullptr, &timeout, 2, &found);
  const std::unique_ptr<LDAPMessage, decltype(&ldap_msgfree)> owner(found, ldap_msgfree);
  if (status != LDAP_SUCCESS) return ldap_failure("LDAP search for " + filter, status);
  if (const int count = ldap_count_entries(ldap, found); count != 1) {
    return fail("LDAP search for " + filter + " found " + std::to_string(count) + " entries");
  }
  const std::unique_ptr<char, decltype(&ldap_memfree)> name(
      ldap_get_dn(ldap, ldap_first_entry(ldap, found)), ldap_memfree);
  if (!name || *name == '\0') return fail("the LDAP entry for " + filter + " has no name");
  return name.get();
}

Result<> ask_directory(const LdapOptions& options, const std::string& user,
                       const std::string& password, const timeval& timeout) {
  // A directory takes an empty password for an anonymous bind, and reports success.
  if (password.empty()) return fail("empty password");
  const auto directory = open_directory(options, timeout);
  if (!directory) return fail(directory.error());
  const auto name = options.base_dn.empty() ? ldap_bind_name(options, user)
                                            : find_entry(directory->get(), options, user, timeout);
  if (!name) return fail(name.error());
  return bind_as(directory->get(), *name, password);
}

}  // namespace

Checked check_ldap(const LdapOptions& options, const std::string& user, const std::string& password,
                   std::chrono::seconds timeout) {
  const auto asked = ask_directory(options, user, password, {timeout.count(), 0});
  if (!asked) return tl::unexpected(Denial{asked.error()});
  return {};
}

}  // namespace pgbraid::auth
