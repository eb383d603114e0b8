// Clients logging in to the pooler, by each method.
#include <glob.h>
#include <pwd.h>
#include <unistd.h>

#include "login_support.h"

namespace pgbraid::test {
namespace {

constexpr const char* kWrongPassword = "password authentication failed";
constexpr const char* kWrongProof = "SASL authentication failed";

// app has a plain password, alice an MD5 secret and bob a SCRAM secret.
PoolerOptions three_secrets(const std::string& method) {
  auto& server = Postgres::shared();
  return {.settings = {{"auth_type", method}},
          .userlist = userlist_of({{"app", "p\u00aass"},
                                   {"alice", set_password(server, "alice", "apple", "md5")},
                                   {"bob", set_password(server, "bob", "berry")},
                                   {"empty", ""},
                                   {"postgres", "postgres"}})};
}

TEST(ClientLogin, EachMethodChecksEachSecret) {
  for (const std::string method : {"plain", "md5", "scram-sha-256"}) {
    SCOPED_TRACE(method);
    const bool scram = method == "scram-sha-256";
    const Pooler pooler(three_secrets(method));
    expect_logins(pooler,
                  {{"password=p\u00aass", "ok:app"},
                   {"password=pass", scram ? "ok:app" : kWrongPassword},  // SASLprep.
                   {"password=no", scram ? kWrongProof : kWrongPassword},
                   {"user=alice password=apple", scram ? kWrongProof : "ok:alice"},
                   {"user=alice password=no", "authentication failed"},
                   {"user=bob password=berry", "ok:bob"},
                   {"user=bob password=no", method == "plain" ? kWrongPassword : kWrongProof},
                   {"user=empty password=x", "authentication failed"},
                   {"user=stranger password=x", "authentication failed"},
                   {"dbname=missing password=no", "authentication failed"},
                   {"dbname=missing password=p\u00aass", "no such database: missing"}});
    EXPECT_FALSE(contains(pooler.log(), "apple") || contains(pooler.log(), "berry"));
  }
}

TEST(ClientLogin, AnUnknownUserIsChallengedLikeTheKnownOnes) {
  const Pooler pooler(
      {.settings = {{"auth_type", "md5"}},
       .userlist = userlist_of({{"bob", set_password(Postgres::shared(), "bob", "b")}})});
  EXPECT_EQ(try_login(pooler, "user=stranger password=no"),
            try_login(pooler, "user=bob password=no"));
}

TEST(ClientLogin, TrustAdmitsOnlyListedUsersAndAnyNeedsAForcedOne) {
  Pooler pooler;
  expect_logins(pooler, {{"", "ok:app"}, {"user=stranger", "\"trust\" authentication failed"}});
  pooler.options().settings["auth_type"] = "any";
  pooler.options().database = "user=bob";
  pooler.reload();
  expect_logins(pooler, {{"user=stranger", "ok:bob"}});
  expect_logins(pooler, {{"user=stranger dbname=pgbouncer", "ok:PgBouncer"}}, "SHOW VERSION");
  expect_logins(pooler, {{"user=stranger dbname=pgbouncer", "admin access needed"}}, "RELOAD");
}

TEST(ClientLogin, TheConsoleHasItsOwnRules) {
  auto options = three_secrets("md5");
  options.settings["stats_users"] = "alice";
  const Pooler pooler(options);
  const std::string local = " host=" + pooler.directory().path();
  expect_logins(pooler,
                {{"dbname=pgbouncer user=pgbouncer" + local, "ok:"},
                 {"dbname=pgbouncer user=pgbouncer password=x", "authentication failed"},
                 {"dbname=test user=pgbouncer password=x" + local, "authentication failed"},
                 {"dbname=pgbouncer user=postgres password=postgres", "ok:"},
                 {"dbname=pgbouncer user=alice password=apple", "admin access needed"},
                 {"dbname=pgbouncer user=bob password=berry", "not allowed"},
                 {"dbname=pgbouncer user=bob password=no", kWrongProof}},
                "RELOAD");
}

TEST(ClientLogin, AUserRemovedByAReloadIsOutEvenInMidLogin) {
  Pooler pooler(three_secrets("plain"));
  auto removed = Client::unstarted(pooler.port());
  auto kept = Client::unstarted(pooler.port());
  ASSERT_EQ(removed.start({"alice"}).types() + kept.start().types(), "RR");
  pooler.options().userlist = userlist_of({{"app", "p\u00aass"}, {"postgres", "postgres"}});
  pooler.reload();
  removed.send(msg::frame('p', std::string("apple") + '\0'));
  kept.send(msg::frame('p', std::string("p\u00aass") + '\0'));
  EXPECT_EQ(removed.read_until().types(), "E$");
  EXPECT_EQ(kept.read_until().status(), 'I');
  expect_logins(pooler, {{"user=alice password=apple", kWrongPassword}});
}

TEST(ClientLogin, HbaPicksTheMethodAndIdentMapsThePeer) {
  const std::string me = getpwuid(geteuid())->pw_name;  // NOLINT(concurrency-mt-unsafe)
  auto options = three_secrets("hba");
  options.settings.insert({{"auth_hba_file", "{dir}/hba"}, {"auth_ident_file", "{dir}/ident"}});
  options.files = {{"ident", "staff " + me + " alice\n"},
                   {"hba",
                    "local all alice,bob peer map=staff\n"
                    "host test alice 10.0.0.0/8 trust\n"
                    "host test alice 127.0.0.0/8 reject\n"
                    "hostssl all bob all trust\n"
                    "hostnossl all bob all scram-sha-256\n"
                    "host test app 127.0.0.1/32 trust\n"}};
  const Pooler pooler(options);
  const std::string local = " host=" + pooler.directory().path();
  expect_logins(pooler, {{"user=alice" + local, "ok:alice"},
                         {"user=bob" + local, "unix socket login rejected"},
                         {"user=app" + local, "no authentication method is found"},
                         {"user=alice password=apple", "login rejected"},
                         {"user=bob password=no", kWrongProof},
                         {"user=bob password=berry", "ok:bob"},
                         {"user=app", "ok:app"}});
}

PoolerOptions with_lookups(const std::string& method) {
  return {.settings = {{"auth_type", method}, {"auth_user", "postgres"}},
          .userlist = userlist_of({{"postgres", "postgres"}})};
}

TEST(AuthQuery, FollowsTheServersRolesAtEveryLogin) {
  auto& server = Postgres::shared();
  set_password(server, "alice", "apple", "md5");
  set_password(server, "bob", "berry");
  const Pooler pooler(with_lookups("md5"));
  expect_logins(pooler, {{"user=alice password=apple", "ok:alice"},
                         {"user=bob password=berry", "ok:bob"},
                         {"user=bob password=no", kWrongProof},
                         {"user=app password=x", kWrongProof},  // Its secret is NULL.
                         {"user=stranger password=x", kWrongProof},
                         {"user='x\\' OR true --' password=berry", kWrongProof}});
  server.sql("ALTER ROLE alice VALID UNTIL '2001-01-01'");
  set_password(server, "bob", "cherry");
  expect_logins(pooler, {{"user=alice password=apple", "authentication failed"},
                         {"user=bob password=berry", kWrongProof},
                         {"user=bob password=cherry", "ok:bob"}});
}

TEST(AuthQuery, RunsInAuthDbnameWithoutTheClientsSettings) {
  auto& server = Postgres::shared();
  server.sql(
      "CREATE TABLE logins AS VALUES ('app', 'right'), ('bob', ''); CREATE SCHEMA own; "
      "CREATE TABLE own.logins AS VALUES ('app', 'planted')");
  auto options = with_lookups("plain");
  options.settings.insert(
      {{"auth_query", "SELECT * FROM logins WHERE column1 = $1"}, {"auth_dbname", "test"}});
  options.more = fmt::format("postgres = host=127.0.0.1 port={}", server.port());
  const Pooler pooler(options);
  expect_logins(pooler, {{"password=right dbname=postgres", "ok:app"},
                         {"password=planted options=-csearch_path=own", kWrongPassword},
                         {"user=bob password=x", kWrongPassword}});
  server.sql("DROP TABLE public.logins");
  expect_logins(pooler, {{"password=right", "bouncer config error"}});
}

TEST(AuthQuery, SurvivesAReloadWithAWildcardAndHba) {
  auto& server = Postgres::shared();
  set_password(server, "bob", "berry");
  auto options = with_lookups("hba");
  options.settings["auth_hba_file"] = "{dir}/hba";
  options.files["hba"] = "host all all all scram-sha-256\n";
  options.more = fmt::format("* = host=127.0.0.1 port={}", server.port());
  Pooler pooler(options);
  for (int round = 0; round < 2; ++round) {
    expect_logins(pooler, {{"user=bob password=berry dbname=postgres", "ok:bob"}});
    pooler.reload();
  }
}

TEST(AuthQuery, TheVersionIsNegotiatedOnceAndFirst) {
  const Pooler pooler(with_lookups("trust"));
  auto client = Client::unstarted(pooler.port());
  const Reply reply =
      client.start({.parameters = {{"_pq_.x", "1"}}, .protocol = wire::kProtocol30 + 9999});
  EXPECT_EQ(reply.types().rfind('v'), 0U);
  EXPECT_EQ(reply.messages[0].body,
            msg::int32(wire::kProtocol32) + msg::int32(1) + "_pq_.x" + '\0');
  EXPECT_EQ(client.sql("SELECT current_user"), "app");
  EXPECT_FALSE(contains(pooler.connect({.protocol = wire::kProtocol32}).greeting().types(), "v"));
}

TEST(ClientLogin, PamChecksThePasswordAndTheAccount) {
  glob_t found{};
  ASSERT_EQ(glob("/usr/lib/*/pam_wrapper/pam_matrix.so", 0, nullptr, &found), 0)  // NOLINT
      << "install libpam-wrapper";
  const std::string module = found.gl_pathv[0];
  globfree(&found);
  const TempDir services;
  const TempDir data;
  write_file(data / "passwords", "app:right:pgbouncer\nbob:berry:another-service\n");
  write_file(services / "pgbouncer",
             fmt::format("auth required {0} passdb={1}\naccount required {0} passdb={1}\n", module,
                         data / "passwords"));
  // pam_wrapper makes libpam read this directory instead of /etc/pam.d.
  const Pooler pooler(
      {.settings = {{"auth_type", "pam"}},
       .userlist = "",
       .environment = {"LD_PRELOAD=libpam_wrapper.so", "PAM_WRAPPER=1",
                       "PAM_WRAPPER_SERVICE_DIR=" + services.path(),
                       "PAM_WRAPPER_DISABLE_DEEPBIND=1", "UID_WRAPPER_DISABLE_DEEPBIND=1",
                       "ASAN_OPTIONS=verify_asan_link_order=0"}});
  expect_logins(pooler, {{"password=right", "ok:app"},
                         {"password=no", "PAM authentication failed"},
                         {"user=bob password=berry", "PAM authentication failed"}});
}

}  // namespace
}  // namespace pgbraid::test
