// Logins checked by OpenLDAP's server.
#include "login_support.h"

namespace pgbraid::test {
namespace {

constexpr const char* kLdapFailed = "LDAP authentication failed";

// `bind_anon_dn` makes an empty password succeed, as it does on many real directories.
constexpr const char* kSlapdSettings = R"(include /etc/ldap/schema/core.schema
modulepath /usr/lib/ldap
moduleload back_mdb
allow bind_anon_dn
TLSCertificateFile {1}.crt
TLSCertificateKeyFile {1}.key
database mdb
dbnosync
suffix o=test
rootdn cn=root,o=test
rootpw "root pw"
directory {0}
access to * by anonymous auth
)";

class Ldap : public testing::Test {
 protected:
  Ldap() {
    std::string entries = "dn: o=test\nobjectClass: organization\no: test\n";
    for (const char* user : {"app", "alice", "bob"}) {
      entries += fmt::format(
          "\ndn: cn={0},o=test\nobjectClass: person\nobjectClass: uidObject\ncn: {0}\nuid: {0}\n"
          "sn: {1}\nuserPassword: {0}-pw\n",
          user, std::string_view(user) == "app" ? "app" : "bob");
    }
    const std::string settings = directory_ / "slapd.conf";
    write_file(directory_ / "entries", entries);
    write_file(settings, fmt::format(kSlapdSettings, directory_.path(),
                                     authority_.issue("directory", "IP:127.0.0.1")));
    must_run({{"/usr/sbin/slapadd", "-f", settings, "-l", directory_ / "entries"}});
    slapd_ =
        std::make_unique<Process>(Command{{"/usr/sbin/slapd", "-d0", "-f", settings, "-h",
                                           fmt::format("ldap://127.0.0.1:{} ldaps://127.0.0.1:{}",
                                                       port_.number(), tls_port_.number())}},
                                  directory_ / "log");
    await("slapd to listen", [this] { return Socket::connect(tls_port_.number()).open(); });
  }

  PoolerOptions asking(const std::string& ldap_options) const {
    return {.settings = {{"auth_type", "ldap"}, {"auth_ldap_options", ldap_options}},
            .userlist = "",
            .environment = {"LDAPTLS_CACERT=" + authority_.certificate()}};
  }
  [[nodiscard]] std::string at(const std::string& rest) const {
    return fmt::format("ldapserver=127.0.0.1 ldapport={} {}", port_.number(), rest);
  }

  const std::string simple_ = R"(ldapprefix="cn=" ldapsuffix=",o=test")";
  const std::string reader_ = R"( ldapbinddn="cn=root,o=test" ldapbindpasswd="root pw")";
  Authority authority_;
  TempDir directory_;
  Port port_;
  Port tls_port_;
  std::unique_ptr<Process> slapd_;
};

TEST_F(Ldap, EachWayOfBindingChecksThePassword) {
  for (const std::string& options :
       {at(simple_), at("ldaptls=1 " + simple_), at("ldapbasedn=o=test" + reader_),
        fmt::format("ldapurl=\"ldaps://127.0.0.1:{}/o=test?cn?sub\"{}", tls_port_.number(),
                    reader_)}) {
    SCOPED_TRACE(options);
    const Pooler pooler(asking(options));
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
  auto options = asking(at(simple_));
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
  auto options = asking(at(simple_));
  options.server_port = server.port();
  expect_logins(Pooler(options), {{"password=app-pw", "ok:app"}});
}

TEST_F(Ldap, AnUntrustedOrAbsentDirectoryAdmitsNobody) {
  const Authority other;
  auto options = asking(at("ldaptls=1 " + simple_));
  options.environment = {"LDAPTLS_CACERT=" + other.certificate()};
  expect_logins(Pooler(options), {{"password=app-pw", kLdapFailed}});
  slapd_.reset();
  expect_logins(Pooler(asking(at(simple_))), {{"password=app-pw", kLdapFailed}});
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
