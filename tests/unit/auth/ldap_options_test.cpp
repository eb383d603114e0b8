#include <gtest/gtest.h>

#include "pgbraid/auth/external.h"

namespace pgbraid::auth {
namespace {

TEST(LdapOptions, ASimpleBindEscapesTheUser) {
  const auto options =
      read_ldap_options(R"( ldapserver="a ::1"	ldaptls=1 ldapprefix="cn=" ldapsuffix=", o=""x""")")
          .value();
  EXPECT_EQ(options.uris, "ldap://a:389 ldap://[::1]:389");
  EXPECT_TRUE(options.start_tls);
  EXPECT_EQ(ldap_bind_name(options, "a,ou=b"), R"(cn=a\2cou\3db, o="x")");
}

TEST(LdapOptions, ASearchEscapesTheUser) {
  const std::pair<const char*, const char*> cases[] = {
      {"ldapserver=h ldapscheme=ldaps ldapbasedn=o=x", R"((uid=\2a\29$username))"},
      {"ldapurl=ldaps://h/o=x?mail?sub", R"((mail=\2a\29$username))"},
      {"ldapurl=ldaps://h/o=x ldapsearchfilter=(|(a=$username)(b=$username))",
       R"((|(a=\2a\29$username)(b=\2a\29$username)))"},
  };
  for (const auto& [text, filter] : cases) {
    const auto options = read_ldap_options(text).value();
    EXPECT_EQ(options.uris + " " + options.base_dn, "ldaps://h:636 o=x");
    EXPECT_EQ(ldap_filter(options, "*)$username"), filter);
  }
}

TEST(LdapOptions, AnErrorNamesTheCauseAndNoValue) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "ldapserver or ldapurl"},
      {"ldapserver=h", "ldapbasedn"},
      {"ldapsever=hidden", "ldapsever"},
      {"ldapbindpasswd=half hidden", "option 2"},
      {"ldapbindpasswd=\"hidden", "closing quote"},
      {"ldapurl=http://hidden", "ldapurl"},
      {"ldapserver=h ldapport=70000", "ldapport"},
      {"ldapserver=h ldaptls=yes", "ldaptls"},
      {"ldapserver=h ldapprefix=cn= ldapbasedn=o=x", "cannot be used"},
      {"ldapurl=ldap://h/o=x?uid?sub?(a=$username)", "cannot be used"},
      {"ldapserver=h ldapbasedn=o=x ldapsearchfilter=(a=b)", "$username"},
  };
  for (const auto& [text, cause] : cases) {
    const auto options = read_ldap_options(text);
    ASSERT_FALSE(options) << text;
    EXPECT_NE(options.error().find(cause), std::string::npos) << options.error();
    EXPECT_EQ(options.error().find("hidden"), std::string::npos);
  }
}

TEST(ExternalChecks, RefuseAnEmptyPasswordUnasked) {
  EXPECT_EQ(check_ldap({}, "ann", "", std::chrono::seconds(1)).error().why, "empty password");
  EXPECT_EQ(check_pam("ann", "", "").error().why, "empty password");
}

}  // namespace
}  // namespace pgbraid::auth
