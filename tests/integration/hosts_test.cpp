// How a database's line leads to a server: host lists, names, `*`, and `pgbraid check`.
#include "harness/relay.h"
#include "login_support.h"
#include "process_support.h"

namespace pgbraid::test {
namespace {

std::string two_hosts(int first, int second, std::string_view more = {}) {
  return fmt::format("host=127.0.0.1,127.0.0.1 port={},{} {}", first, second, more);
}

TEST(Hosts, AListIsUsedInTurnUnlessBalancingIsOff) {
  for (const bool balanced : {true, false}) {
    const Relay first(Postgres::shared().port());
    const Relay second(Postgres::shared().port());
    const Pooler pooler({.database = two_hosts(first.port(), second.port(),
                                               balanced ? "" : "load_balance_hosts=disable")});
    std::vector<Client> clients;
    while (clients.size() < 4) clients.push_back(hold_backend(pooler));
    EXPECT_GE(first.connections_accepted(), 2);
    EXPECT_EQ(second.connections_accepted() > 0, balanced);
  }
}

TEST(Hosts, OneThatRefusesOrIsSilentIsPassedOver) {
  for (const bool silent : {false, true}) {
    Port dead;
    if (silent) dead.listen();
    const Pooler pooler({.settings = {{"server_connect_timeout", silent ? "0.5" : "15"}},
                         .database = two_hosts(dead.number(), Postgres::shared().port())});
    EXPECT_EQ(pooler.connect().sql("SELECT 1"), "1");
  }
}

TEST(Hosts, ADirectoryMeansAUnixSocket) {
  const Pooler pooler({.database = "host=" + Postgres::shared().directory().path()});
  EXPECT_EQ(pooler.connect().sql("SELECT inet_client_addr() IS NULL"), "t");
}

TEST(Hosts, ClientsFollowANameToItsNewAddress) {
  const Postgres server({.settings = "listen_addresses = '127.0.0.1,127.0.0.2'"});
  Launch launch;
  const Strings wrapper = launch.seeing_hosts("");
  if (wrapper.empty()) GTEST_SKIP() << "needs a mount namespace";
  launch.configure(
      fmt::format("dns_max_ttl = 0.05\ndns_nxdomain_ttl = 0.05\nserver_login_retry = 0.05\n"
                  "[databases]\ntest = host=db.test port={}",
                  server.port()));
  launch.start(launch.command({}, wrapper));

  Client client = Client::unstarted(launch.port.number());
  client.send(msg::startup({{"user", "app"}, {"database", "test"}}));
  await("the lookup to fail", [&] { return contains(launch.log(), "db.test\""); });
  launch.set_hosts("127.0.0.1 db.test\n");
  client.read_until();
  EXPECT_EQ(client.sql("SET work_mem = '9MB'; SELECT inet_server_addr()"), "127.0.0.1");
  launch.set_hosts("127.0.0.2 db.test\n");
  await("the move", [&] { return client.sql("SELECT inet_server_addr()") == "127.0.0.2"; });
  EXPECT_EQ(client.sql("SHOW work_mem"), "9MB");
}

TEST(Wildcard, ServesAnyNameAndForgetsItWhenUnused) {
  Pooler pooler({.settings = {{"autodb_idle_timeout", "0.1"}},
                 .more = fmt::format("* = host=127.0.0.1 port={}", Postgres::shared().port())});
  const auto listed = [&] {
    return pooler.console("SHOW DATABASES").where("name", "postgres").size();
  };
  {
    auto client = pooler.connect({"app", "postgres"});
    pooler.reload();
    EXPECT_EQ(client.sql("SELECT current_database()"), "postgres");
    EXPECT_EQ(listed(), 1U);
  }
  EXPECT_PRED2(contains, login_refusal(pooler, {"app", "absent"}), "3D000");
  await("it to be forgotten", [&] { return listed() == 0; });
  Postgres::shared().await_rows(
      "SELECT count(*) FROM pg_stat_activity WHERE datname = 'postgres' AND usename = 'app'", "0");
}

TEST(Wildcard, AnUnusedDatabaseMakesRoomAtTheLimit) {
  const Pooler pooler({.settings = {{"max_auto_databases", "1"}}, .more = alias_of_test("*")});
  auto first = pooler.connect({"app", "one"});
  EXPECT_PRED2(contains, login_refusal(pooler, {"app", "two"}), "max_auto_databases");
  first.socket().close();
  EXPECT_TRUE(wait_until([&] { return login_refusal(pooler, {"app", "two"}).empty(); }));
}

TEST(Check, PassesAWorkingFileBesideTheRunningProcess) {
  Launch launch;
  launch.configure("default_pool_size = 5000\npkt_buf = 8192");
  launch.start();
  const std::string report = must_run(launch.command({"check"}));
  for (const auto* line : {"logged in as app; PostgreSQL ", "lower pool_size", "pkt_buf has no"})
    EXPECT_PRED2(contains, report, line);
}

TEST(Check, WarnsWhenNobodyCanLogIn) {
  const Launch launch;
  launch.configure("auth_type = scram-sha-256\nauth_file = /dev/null");
  EXPECT_PRED2(contains, run(launch.command({"check"})).output, "nobody can log in");
}

TEST(Check, ReadsKeysAsTheUserWhoWillServe) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root";
  Authority authority;
  const std::string tls = fmt::format(
      "client_tls_sslmode = allow\nclient_tls_cert_file = {0}.crt\nclient_tls_key_file = {0}.key\n",
      authority.issue("pooler"));
  const Launch launch;
  const Strings no_leak_check{"env", "ASAN_OPTIONS=detect_leaks=0"};
  launch.configure(tls);
  must_run(launch.command({"check"}));
  EXPECT_PRED2(contains, run(launch.command({"check", "-u", "nobody"}, no_leak_check)).output,
               "client TLS");
  launch.configure(tls + "user = nobody");
  EXPECT_PRED2(contains, run(launch.command({"check"}, no_leak_check)).output, "client TLS");
}

TEST(Check, SaysWhatIsWrongAndHowToFixIt) {
  const Postgres server({.hba = "host all alice 127.0.0.1/32 scram-sha-256\n"
                                "host all bob 127.0.0.1/32 reject"});
  const Port closed;
  const Launch launch;
  const Parameters remedies = {{fmt::format("port={}", closed.number()), "start PostgreSQL"},
                               {"host=" + launch.directory.path(), "unix_socket_directories"},
                               {"dbname=absent", "create the database"},
                               {"user=absent", "create the role"},
                               {"user=alice password=hunter2", "correct the password"},
                               {"user=bob", "the server's pg_hba.conf"},
                               {"connect_query='SELEC 1'", "correct connect_query"},
                               {"auth_user=app", "let auth_user run it"},
                               {"\n[pgbouncer]\nserver_tls_sslmode = require", "turn ssl on"},
                               {"pool_siz=1", "pool_size"}};
  for (const auto& [mistake, remedy] : remedies) {
    launch.configure(
        fmt::format("[databases]\ntest = host=127.0.0.1 port={} {}", server.port(), mistake));
    const auto [status, report] = run(launch.command({"check"}));
    EXPECT_EQ(status, 1) << report;
    EXPECT_PRED2(contains, report, remedy);
    EXPECT_FALSE(contains(report, "hunter2"));
  }
}

}  // namespace
}  // namespace pgbraid::test
