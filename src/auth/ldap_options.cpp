#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <ldap.h>

#include <memory>

#include "pgbraid/auth/external.h"
#include "pgbraid/auth/fields.h"

namespace pgbraid::auth {
namespace {

constexpr std::string_view kUserMark = "$username";

// The options as written.
struct LdapWords {
  std::string server, port, scheme, tls, url, prefix, suffix;
  std::string base_dn, bind_dn, bind_password, attribute, filter;
  int scope = LDAP_SCOPE_SUBTREE;
};

constexpr std::pair<std::string_view, std::string LdapWords::*> kLdapKeys[] = {
    {"ldapserver", &LdapWords::server},
    {"ldapport", &LdapWords::port},
    {"ldapscheme", &LdapWords::scheme},
    {"ldaptls", &LdapWords::tls},
    {"ldapurl", &LdapWords::url},
    {"ldapprefix", &LdapWords::prefix},
    {"ldapsuffix", &LdapWords::suffix},
    {"ldapbasedn", &LdapWords::base_dn},
    {"ldapbinddn", &LdapWords::bind_dn},
    {"ldapbindpasswd", &LdapWords::bind_password},
    {"ldapsearchattribute", &LdapWords::attribute},
    {"ldapsearchfilter", &LdapWords::filter},
};

// Removes one word, which ends at a blank outside double quotes. Inside them, "" is a quote.
Result<std::string> take_word(std::string_view& text) {
  std::string word;
  bool quoted = false;
  while (!text.empty()) {
    const char c = text.front();
    text.remove_prefix(1);
    if (!quoted && absl::ascii_isspace(static_cast<unsigned char>(c))) break;
    if (c != '"') {
      word += c;
    } else if (quoted && text.starts_with('"')) {
      word += c;
      text.remove_prefix(1);
    } else {
      quoted = !quoted;
    }
  }
  if (quoted) return fail("an LDAP option has no closing quote");
  return word;
}

Result<> read_url(LdapWords& words) {
  LDAPURLDesc* url = nullptr;
  if (ldap_url_parse(words.url.c_str(), &url) != LDAP_SUCCESS)
    return fail("ldapurl is no LDAP URL");
  const std::unique_ptr<LDAPURLDesc, decltype(&ldap_free_urldesc)> owner(url, ldap_free_urldesc);
  const auto take = [](std::string& field, const char* value) {
    if (value != nullptr && *value != '\0') field = value;
  };
  take(words.scheme, url->lud_scheme);
  take(words.server, url->lud_host);
  take(words.base_dn, url->lud_dn);
  take(words.attribute, url->lud_attrs != nullptr ? url->lud_attrs[0] : nullptr);
  take(words.filter, url->lud_filter);
  if (words.port.empty()) words.port = std::to_string(url->lud_port);
  words.scope = url->lud_scope;
  return {};
}

Result<LdapWords> read_words(std::string_view text) {
  LdapWords words;
  for (int count = 1; !text.empty();) {
    const auto word = take_word(text);
    if (!word) return fail(word.error());
    if (word->empty()) continue;
    const std::size_t equals = word->find('=');
    std::string* field = nullptr;
    for (const auto& [name, member] : kLdapKeys) {
      if (equals == name.size() && word->starts_with(name)) field = &(words.*member);
    }
    // An unknown word is quoted only if it starts like an option: it may be the tail of a password.
    if (field == nullptr && word->starts_with("ldap")) {
      return fail("unknown or empty LDAP option " + word->substr(0, equals));
    }
    if (field == nullptr) {
      return fail(
          fmt::format("LDAP option {} is unknown; a value with blanks needs quotes", count));
    }
    *field = word->substr(equals + 1);
    ++count;
  }
  if (words.url.empty()) return words;
  return read_url(words).map([&words] { return words; });
}

Result<std::string> server_uris(const LdapWords& words) {
  const std::string scheme = words.scheme.empty() ? "ldap" : words.scheme;
  if (scheme != "ldap" && scheme != "ldaps") return fail("ldapscheme must be ldap or ldaps");
  if (scheme == "ldaps" && words.tls == "1") return fail("ldaptls=1 cannot be used with ldaps");
  const int usual_port = scheme == "ldap" ? LDAP_PORT : LDAPS_PORT;
  const int port = words.port.empty() ? usual_port : read_positive(words.port).value_or(0);
  if (port == 0 || port > UINT16_MAX) return fail("ldapport must be from 1 to 65535");

  std::string uris;
  for (std::string_view hosts = words.server; !hosts.empty();) {
    const auto host = take_field(hosts, ' ');
    if (host.empty()) continue;
    const bool ipv6 = host.find(':') != std::string_view::npos;
    uris += fmt::format("{}{}://{}{}{}:{}", uris.empty() ? "" : " ", scheme, ipv6 ? "[" : "", host,
                        ipv6 ? "]" : "", port);
  }
  if (uris.empty()) return fail("LDAP needs ldapserver or ldapurl");
  return uris;
}

// Both filters (RFC 4515) and names (RFC 4514) take a backslash and two hex digits for any byte.
std::string ldap_escaped(std::string_view text) {
  constexpr std::string_view kSpecial = "\\*()\"#+,;<=> ";
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool special = byte < ' ' || kSpecial.find(c) != std::string_view::npos;
    escaped += special ? fmt::format("\\{:02x}", byte) : std::string(1, c);
  }
  return escaped;
}

}  // namespace

Result<LdapOptions> read_ldap_options(std::string_view text) {
  const auto read = read_words(text);
  if (!read) return fail(read.error());
  const LdapWords& words = *read;
  auto uris = server_uris(words);
  if (!uris) return fail(uris.error());
  if (!words.tls.empty() && words.tls != "0" && words.tls != "1") {
    return fail("ldaptls must be 0 or 1");
  }
  const bool simple = !(words.prefix + words.suffix).empty();
  const std::string of_search =
      words.base_dn + words.bind_dn + words.bind_password + words.attribute + words.filter;
  if (simple && !of_search.empty()) {
    return fail("ldapprefix and ldapsuffix cannot be used with the options of an LDAP search");
  }
  if (!simple && words.base_dn.empty()) {
    return fail("LDAP needs ldapbasedn, ldapprefix or ldapsuffix");
  }
  if (!words.attribute.empty() && !words.filter.empty()) {
    return fail("ldapsearchattribute cannot be used with ldapsearchfilter");
  }
  // Such a filter would let one entry's password open every user.
  if (!words.filter.empty() && words.filter.find(kUserMark) == std::string::npos) {
    return fail("ldapsearchfilter must contain $username");
  }
  const std::string by_attribute =
      fmt::format("({}={})", words.attribute.empty() ? "uid" : words.attribute, kUserMark);
  return LdapOptions{.uris = std::move(*uris),
                     .start_tls = words.tls == "1",
                     .prefix = words.prefix,
                     .suffix = words.suffix,
                     .base_dn = words.base_dn,
                     .bind_dn = words.bind_dn,
                     .bind_password = words.bind_password,
                     .filter = words.filter.empty() ? by_attribute : words.filter,
                     .scope = words.scope};
}

std::string ldap_bind_name(const LdapOptions& options, std::string_view user) {
  return options.prefix + ldap_escaped(user) + options.suffix;
}

std::string ldap_filter(const LdapOptions& options, std::string_view user) {
  const std::string name = ldap_escaped(user);
  std::string filter = options.filter;
  for (std::size_t at = filter.find(kUserMark); at != std::string::npos;
       at = filter.find(kUserMark, at + name.size())) {
    filter.replace(at, kUserMark.size(), name);
  }
  return filter;
}

}  // namespace pgbraid::auth
