// Files and habits that work with PgBouncer, and what `check` makes of several users.

#include <sys/resource.h>

#include <list>

#include "login_support.h"
#include "process_support.h"

namespace pgbraid::test {
namespace {

PoolerOptions looking_users_up(Parameters settings = {}) {
  settings.insert({{"auth_type", "scram-sha-256"}, {"auth_user", "postgres"}});
  return {.settings = std::move(settings), .userlist = userlist_of({{"postgres", "postgres"}})};
}

TEST(Lookups, SayThatTheirDatabaseIsMissingOrDisabled) {
  auto& server = Postgres::shared();
  set_password(server, "bob", "berry");
  auto options = looking_users_up();
  options.database = "auth_dbname=postgres";
  options.more = fmt::format("* = host=127.0.0.1 port={}", server.port());
  Pooler pooler(options);
  expect_logins(pooler, {{"user=bob password=berry", "ok:bob"},
                         {"user=bob password=berry dbname=typo", "\"typo\" does not exist"}});
  pooler.console("DISABLE postgres");
  expect_logins(pooler, {{"user=bob password=berry", "database \"postgres\" is disabled"}});
  pooler.console("ENABLE postgres");
  expect_logins(pooler, {{"user=bob password=berry", "ok:bob"}});
}

TEST(Lookups, MayRenameTheUserButNotPastItsRules) {
  auto& server = Postgres::shared();
  set_password(server, "alice", "apple");
  set_password(server, "bob", "berry");
  auto options = looking_users_up(
      {{"auth_type", "hba"},
       {"auth_hba_file", "{dir}/hba"},
       {"auth_query",
        "SELECT usename, passwd FROM pg_shadow, generate_series(1, 2) WHERE usename = lower($1)"}});
  options.files = {{"hba", "host all alice all reject\nhost all all all scram-sha-256\n"}};
  const Pooler pooler(options);
  expect_logins(pooler, {{"user=BOB password=berry", "ok:bob"},
                         {"user=BOB password=apple", "authentication failed"},
                         {"user=ALICE password=apple", "login rejected"}});
}

TEST(Habits, ScramSecretsAndUnusualPasswordsReachTheServer) {
  Postgres server({.hba = "host all app,alice,bob 127.0.0.1/32 scram-sha-256"});
  const std::string secret = set_password(server, "app", "right");
  const Parameters unusual = {{"alice", "e\u0341"},
                              {"bob", "x\u2135\U0002F868\U0002F874\U0002F91F\U0002F95F\U0002F9BF"}};
  for (const auto& [user, password] : unusual) set_password(server, user, password);
  const Pooler pooler(
      {.settings = {{"auth_type", "scram-sha-256"}},
       .more = fmt::format("forced = host=127.0.0.1 port={} dbname=test user=app password={}",
                           server.port(), secret),
       .userlist = userlist_of(unusual) + userlist_of({{"", "spare"}, {"app", secret}}),
       .server_port = server.port()});
  expect_logins(pooler, {{"dbname=forced password=right", "ok:app"}});
  for (const auto& [user, password] : unusual)
    expect_logins(pooler, {{fmt::format("user={} password={}", user, password), "ok:" + user}});
}

TEST(Habits, IgnoringATrackedParameterDoesNotDropIt) {
  const Pooler pooler(
      {.settings = {{"ignore_startup_parameters", "TimeZone IntervalStyle, work_mem"}}});
  auto client = pooler.connect(
      {.parameters = {
           {"TimeZone", "Asia/Tokyo"}, {"IntervalStyle", "iso_8601"}, {"work_mem", "9MB"}}});
  EXPECT_EQ(client.sql("SHOW timezone; SHOW intervalstyle; SHOW work_mem"),
            "Asia/Tokyo,iso_8601,4MB");
}

TEST(Habits, TerminateBeforeStartupGetsNoAnswer) {
  const Pooler pooler;
  for (const int port : {Postgres::shared().port(), pooler.port()}) {
    Socket socket = Socket::connect(port);
    socket.send(msg::frame('X') + msg::startup({{"user", "app"}}));
    EXPECT_EQ(socket.receive_rest(), "");
  }
}

TEST(Habits, ClientLimitsBindTheConsoleButNotItsAdministrators) {
  for (const std::string limit : {"max_user_client_connections", "max_db_client_connections"}) {
    const Pooler pooler({.settings = {{limit, "1"}, {"stats_users", "bob"}}});
    auto first = pooler.connect({"bob", "pgbouncer"});
    EXPECT_PRED2(contains, login_refusal(pooler, {"bob", "pgbouncer"}), limit);
    {
      const auto administrator = pooler.connect({"postgres", "pgbouncer"});
      EXPECT_EQ(login_refusal(pooler, {"postgres", "pgbouncer"}), "");
    }
    first.socket().close();
    EXPECT_TRUE(wait_until([&] { return login_refusal(pooler, {"bob", "pgbouncer"}).empty(); }));
  }
}

TEST(Habits, TlsSettingsThatDoNothingInPgBouncerDoNoHarm) {
  Authority authority;
  const std::string stem = authority.issue("pooler");
  const Pooler pooler({.settings = {{"client_tls_sslmode", "allow"},
                                    {"client_tls_cert_file", stem + ".crt"},
                                    {"client_tls_key_file", stem + ".key"},
                                    {"client_tls_ecdhcurve", "none"},
                                    {"server_tls_ca_file", "{dir}/absent"},
                                    {"server_tls_key_file", stem + ".key"}}});
  expect_logins(pooler, {{"sslmode=require ssl_max_protocol_version=TLSv1.2", "ok:app"}});
}

TEST(Habits, SetReplacesACertificateAndItsKeyInEitherOrder) {
  Authority authority;
  const std::string first = authority.issue("first");
  const std::string second = authority.issue("second", "IP:127.0.0.1");
  Pooler pooler({.settings = {{"client_tls_sslmode", "allow"},
                              {"client_tls_cert_file", first + ".crt"},
                              {"client_tls_key_file", first + ".key"}}});
  const auto set = [&](const char* side, const char* half, const std::string& path) {
    pooler.console(fmt::format("SET {}_tls_{}_file = '{}'", side, half, path));
  };
  const std::string verifying = "sslmode=verify-full sslrootcert=" + authority.certificate();
  set("client", "key", second + ".key");
  expect_logins(pooler, {{verifying, "does not match"}, {"sslmode=require", "ok:app"}});
  EXPECT_THROW(set("client", "cert", first + ".crt"), std::runtime_error);
  set("client", "cert", second + ".crt");
  expect_logins(pooler, {{verifying, "ok:app"}});
  set("client", "cert", first + ".crt");
  set("client", "key", first + ".key");
  expect_logins(pooler, {{verifying, "does not match"}});
  EXPECT_THROW(set("client", "key", first + ".absent"), std::runtime_error);

  for (const std::string& stem : {first, second}) {
    set("server", "cert", stem + ".crt");
    set("server", "key", stem + ".key");
    EXPECT_EQ(pooler.console("SHOW CONFIG").where("key", "server_tls_cert_file").at(0).at("value"),
              stem + ".crt");
  }
}

TEST(PendingLogins, LeaveDescriptorsForClientsAndServers) {
  // One stops in its startup packet; the other is refused, and does not hang up.
  for (const std::string& opening : {std::string(1, '\0'), msg::int32(4)}) {
    Pooler pooler(pool_of(5, {{"log_pooler_errors", "0"}, {"log_disconnections", "0"}}));
    auto early = pooler.connect();
    const rlimit few{200, 200};
    ASSERT_EQ(prlimit(pooler.process().pid(), RLIMIT_NOFILE, &few, nullptr), 0);
    std::list<Socket> strangers;
    for (int count = 0; count < 300; ++count)
      strangers.emplace_back(Socket::connect(pooler.port())).send(opening);

    std::list<Client> holders;
    for (int count = 0; count < 4; ++count) holders.push_back(hold_backend(pooler));
    EXPECT_EQ(early.sql("SELECT 1"), "1");
  }
}

TEST(PendingLogins, OneThatIsUnderWayOutlastsSilentOnes) {
  Pooler pooler(
      {.settings = {{"auth_type", "plain"}}, .userlist = userlist_of({{"app", "right"}})});
  const rlimit few{200, 200};
  ASSERT_EQ(prlimit(pooler.process().pid(), RLIMIT_NOFILE, &few, nullptr), 0);
  auto slow = Client::unstarted(pooler.port());
  slow.start();
  std::list<Socket> strangers;
  for (int count = 0; count < 200; ++count)
    strangers.emplace_back(Socket::connect(pooler.port())).send(std::string(1, '\0'));
  pooler.await_log("closing the oldest connections");
  slow.send(msg::frame('p', std::string("right") + '\0'));
  slow.read_until();
  EXPECT_EQ(slow.sql("SELECT 1"), "1");
}

TEST(Check, TriesEveryUserAndNamesTheCause) {
  Postgres server({.hba = "host all app,alice,bob,ghost 127.0.0.1/32 scram-sha-256"});
  for (const auto* user : {"app", "alice", "bob"}) set_password(server, user, "right");
  server.sql(
      "REVOKE CONNECT ON DATABASE test FROM PUBLIC; GRANT CONNECT ON DATABASE test TO alice");
  const Launch launch;
  const struct {
    std::string user, password, more;
    int status;
    std::string says;
  } cases[] = {
      {"app", "right", "", 0, "logged in as app"},
      {"app", "stale", "", 1, "password authentication failed for user \"app\""},
      {"bob", "right", "", 1, "user bob: permission denied for database"},
      {"ghost", "x", "", 1, "role \"ghost\" does not exist"},
      {"ghost", "x", "\n[pgbouncer]\nstats_users = ghost", 0, "warning  user ghost"},
      {"app", "right", " timezone=Mars", 1, "correct timezone="},
      {"app", "right", " client_encoding=LATIN1 datestyle=German", 0, "logged in as app"},
      {"aaron", "x", " dbname=absent", 1, "database \"absent\" does not exist"},
      {"app", "stale", " user=alice auth_user=app auth_dbname=x", 1, "auth_dbname is not"}};
  for (const auto& [user, password, more, expected, says] : cases) {
    launch.configure(
        fmt::format("[databases]\ntest = host=127.0.0.1 port={}{}", server.port(), more));
    write_file(launch.directory / "users", userlist_of({{"alice", "right"}, {user, password}}));
    const auto [status, report] = run(launch.command({"check"}));
    EXPECT_EQ(status, expected) << report;
    EXPECT_PRED2(contains, report, says);
  }
}

TEST(Check, TriesStoredHashesToo) {
  Postgres server({.hba = "host all alice,bob 127.0.0.1/32 md5"});
  const std::string md5 = set_password(server, "alice", "right", "md5");
  const std::string stale = set_password(server, "bob", "old");
  const std::string scram = set_password(server, "bob", "right");
  const Launch launch;
  launch.configure(fmt::format("[databases]\ntest = host=127.0.0.1 port={}", server.port()));
  const std::string other_md5 = "md5" + std::string(32, '0');
  const std::tuple<Parameters, int, const char*> cases[] = {
      {{{"alice", md5}}, 0, "logged in as alice"},
      {{{"bob", scram}, {"app", stale}}, 0, "the same SCRAM secret for bob"},
      {{{"alice", other_md5}, {"bob", scram}}, 1, "password authentication failed"},
      {{{"alice", md5}, {"bob", stale}},
       1,
       "user bob: server login failed: the server holds another"},
      {{{"bob", other_md5}}, 1, "wrong password type"}};
  for (const auto& [secrets, expected, says] : cases) {
    write_file(launch.directory / "users", userlist_of(secrets));
    const auto [status, report] = run(launch.command({"check"}));
    EXPECT_EQ(status, expected) << report;
    EXPECT_PRED2(contains, report, says);
  }
  EXPECT_FALSE(contains(server.log(), "authentication failed for user \"bob\""));
}

}  // namespace
}  // namespace pgbraid::test
