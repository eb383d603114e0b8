// Logins checked by OpenLDAP's server.
#include "ldap_support.h"

namespace pgbraid::test {
namespace {

constexpr const char* kLdapFailed = "LDAP authentication failed";

std::string people() {
  std::string entries = "dn: o=test\nobjectClass: organization\no: test\n";
  for (const char* user : {"app", "alice", "bob"}) {
    entries += fmt::format(
        "\ndn: cn={0},o=test\nobjectClass: person\nobjectClass: uidObject\ncn: {0}\nuid: {0}\n"
        "sn: {1}\nuserPassword: {0}-pw\n",
        user, std::string_view(user) == "app" ? "app" : "bob");
  }
  return entries;
}

class Ldap : public testing::Test {
 protected:
  [[nodiscard]] std::string at(const std::string& rest) const {
    return fmt::format("ldapserver=127.0.0.1 ldapport={} {}", slapd_.port(), rest);
  }

  const std::string simple_ = R"(ldapprefix="cn=" ldapsuffix=",o=test")";
  const std::string reader_ = R"( ldapbinddn="cn=root,o=test" ldapbindpasswd="root pw")";
  Slapd slapd_{"suffix o=test\nrootdn cn=root,o=test\nrootpw \"root pw\"", people()};
};

TEST_F(Ldap, EachWayOfBindingChecksThePassword) {
  for (const std::string& options :
       {at(simple_), at("ldaptls=1 " + simple_), at("ldapbasedn=o=test" + reader_),
        fmt::format("ldapurl=\"ldaps://127.0.0.1:{}/o=test?cn?sub\"{}", slapd_.tls_port(),
                    reader_)}) {
    SCOPED_TRACE(options);
    const Pooler pooler(slapd_.asked_by(options));
    expect_logins(pooler, {{"password=app-pw", "ok:app"},
                           {"password=bob-pw", kLdapFailed},
                           {"user=stranger password=app-pw", kLdapFailed},
                           {"user=ap* password=app-pw", kLdapFailed}});
    auto client = Client::unstarted(pooler.port());
    client.start();
    client.send(msg::frame('p', std::string(1, '\0')));
    EXPECT_TRUE(contains(client.read_until().error(), kLdapFailed));
    EXPECT_FALSE(contains(pooler.log(), "-pw") || contains(pooler.log(), "root pw"));
  }
}

TEST_F(Ldap, AnHbaLineHasItsOwnOptionsAndTheSearchMustFindOneEntry) {
  auto options = slapd_.asked_by(at(simple_));
  options.settings["auth_type"] = "hba";
  options.settings["auth_hba_file"] = "{dir}/hba";
  options.files["hba"] = "host all alice all ldap\nhost all all all ldap " +
                         at("ldapbasedn=\"o=test\" ldapsearchfilter=\"(sn=$username)\"" + reader_);
  expect_logins(Pooler(options), {{"password=app-pw", "ok:app"},
                                  {"user=alice password=alice-pw", "ok:alice"},
                                  {"user=bob password=bob-pw", kLdapFailed},
                                  {"user=bob password=alice-pw", kLdapFailed}});
}

TEST_F(Ldap, ThePasswordAlsoOpensTheServer) {
  Postgres server({.hba = "host all app all scram-sha-256\n"});
  set_password(server, "app", "app-pw");
  auto options = slapd_.asked_by(at(simple_));
  options.server_port = server.port();
  expect_logins(Pooler(options), {{"password=app-pw", "ok:app"}});
}

TEST_F(Ldap, AnUntrustedOrAbsentDirectoryAdmitsNobody) {
  const Authority other;
  auto options = slapd_.asked_by(at("ldaptls=1 " + simple_));
  options.environment = {"LDAPTLS_CACERT=" + other.certificate()};
  expect_logins(Pooler(options), {{"password=app-pw", kLdapFailed}});
  slapd_.stop();
  expect_logins(Pooler(slapd_.asked_by(at(simple_))), {{"password=app-pw", kLdapFailed}});
}

TEST(LdapOptions, BadOnesStopTheStart) {
  try {
    const Pooler pooler({.settings = {{"auth_type", "ldap"}, {"auth_ldap_options", "ldapport=1"}}});
    ADD_FAILURE() << "it started";
  } catch (const std::runtime_error& error) {
    EXPECT_TRUE(contains(error.what(), "ldapserver or ldapurl")) << error.what();
  }
}

}  // namespace
}  // namespace pgbraid::test
