// The examples of the README and the manual, read from their pages. Those of tenants.md and
// sharding.md that need several tenants or servers are with the tests of those topics.
#include <algorithm>

#include "ldap_support.h"
#include "manual_terminal.h"

namespace pgbraid::test::manual {
namespace {

std::string setting(Libpq& console, const std::string& name, const std::string& column = "value") {
  return console.table("SHOW CONFIG").where("key", name).at(0).at(column);
}

// A server that asks `app` for the README's password.
class Readme : public testing::Test {
 protected:
  Readme() {
    set_password(server_, "app", "secret");
    server_.sql("CREATE DATABASE app OWNER app");
  }

  void expect_served() const {
    const std::string output = terminal_.type(manual_block("README", "SELECT current_user"));
    EXPECT_PRED2(contains, output, " app\n(1 row)");
    EXPECT_PRED2(contains, output, "| transaction |");
    EXPECT_PRED2(contains, http_get(terminal_.metrics_port(), "/").body, "<title>pgbraid");
    EXPECT_PRED2(contains, http_get(terminal_.metrics_port(), "/metrics").body, "database=\"app\"");
  }

  Postgres server_{{.hba = "host all app 127.0.0.1/32 scram-sha-256\n"}};
  Terminal terminal_{server_.port()};
};

TEST_F(Readme, AUrlPoolsItsDatabase) {
  terminal_.serve(manual_block("README", "build/pgbraid postgresql://"));
  expect_served();
  Libpq console(conninfo(terminal_.port(), "password=secret dbname=pgbouncer"));
  EXPECT_EQ(setting(console, "max_client_conn"),
            required(page_text("README"), R"(Up to (\d+) clients)").front());
  EXPECT_EQ(setting(console, "listen_port", "default"), "6432");
}

TEST_F(Readme, TheShippedFilesServeOnceTheUserlistsOwnQueryHasFilledIt) {
  const std::string userlist = read_file(terminal_.path("config/userlist.txt"));
  terminal_.append("config/userlist.txt", server_.sql(required(userlist, "(SELECT .*;)").front()));
  terminal_.append("config/pgbraid.ini", "[pgbouncer]\nadmin_users = app");
  terminal_.serve(manual_block("README", "build/pgbraid check"));
  EXPECT_PRED2(contains, terminal_.log(), "the server answers");
  EXPECT_FALSE(contains(terminal_.log(), "nobody can log in"));
  expect_served();
}

TEST_F(Readme, CheckSaysHowToMendAUrl) {
  const auto [status, report] = terminal_.attempt("pgbraid check postgresql://app:wrong@db/app");
  EXPECT_EQ(status, 1);
  EXPECT_PRED2(contains, report, "correct the password in the URL");
}

TEST(Manual, TheShippedFilesSayThatNobodyCanLogInButTheConsoleIsOpen) {
  Terminal terminal;
  terminal.serve("build/pgbraid config/pgbraid.ini");
  EXPECT_PRED2(contains, terminal.log(), "WARNING nobody can log in");
  EXPECT_EQ(terminal.type(manual_block("console", "-h /tmp")), "RELOAD\n");
  EXPECT_PRED2(contains, terminal.type(manual_block("console", "-h /run/pgbraid")), "| yes");
}

TEST(Manual, TheShippedFilesCommentedLinesLoad) {
  Terminal terminal;
  std::string ini = read_file(in_repository("config/pgbraid.ini"));
  for (const std::string& line : required(ini, "^;([^ ].*)"))
    ini = replaced(ini, fmt::format(";{}", line), line);
  terminal.write("config/pgbraid.ini",
                 replaced(ini, "host=db1,db2", "host=127.0.0.1,127.0.0.1 port=5432"));
  terminal.append("config/userlist.txt", R"("postgres" "secret")");
  terminal.serve("build/pgbraid config/pgbraid.ini");
  EXPECT_PRED2(contains,
               terminal.type("PGPASSWORD=secret " + required(ini, "(psql .*)").front() +
                             " -c 'SHOW DATABASES'"),
               "\n app ");
}

TEST(Manual, AFirstMistakeIsToldItsRemedyAndNoPasswordIsShown) {
  const Terminal terminal;
  terminal.write("bare.ini", "[pgbouncer]\nlogfile = absent/log\n");
  terminal.write("size.ini", "[pgbouncer]\npool_size = 5\n");
  const std::tuple<const char*, int, const char*> cases[] = {
      {"help", 0, "Usage:"},
      {"chek bare.ini", 1, "unknown command chek"},
      {"bare.ini -u", 1, "takes one user's name"},
      {"'user=app password=hunter2'", 1, "write the database as postgresql://"},
      {"check postgresql+psycopg://app:hunter2@db/app", 1, "write the database as postgresql://"},
      {"plan bare.ini postgresql://app:hunter2@db/app", 1, "plan takes"},
      {"check app:hunter2@db:5432/app", 1, "write the database as postgresql://"},
      {"version", 1, "use --version"},
      {"check size.ini", 1, "did you mean \"default_pool_size\""},
      {"check bare.ini", 0, "[databases] is empty"},
      {"check bare.ini", 0, "logfile: the directory absent does not exist"}};
  for (const auto& [arguments, expected, says] : cases) {
    const auto [status, output] = terminal.attempt(fmt::format("pgbraid {}", arguments));
    EXPECT_EQ(status, expected) << arguments;
    EXPECT_PRED2(contains, output, says);
    EXPECT_FALSE(contains(output, "hunter2")) << output;
  }
}

// PgBouncer's file, in the directory that stands for /etc/pgbouncer.
void write_old_files(const Terminal& terminal) {
  terminal.write("config/pgbouncer.ini",
                 "[databases]\ntest = host=127.0.0.1 port=5432\n[pgbouncer]\n"
                 "listen_addr = 127.0.0.1\nauth_file = /etc/pgbouncer/userlist.txt\n");
  terminal.append("config/userlist.txt", R"("app" "secret")");
}

TEST(Manual, MigrationRunsOnTheOldFiles) {
  Terminal terminal;
  write_old_files(terminal);
  terminal.serve(manual_block("migration", "pgbraid check"));
  EXPECT_PRED2(contains, terminal.log(), "logged in as app");
  EXPECT_EQ(Libpq(conninfo(terminal.port(), "password=secret")).sql("SELECT 1"), "1");
}

TEST(Manual, MigrationsOverrideServesAndIgnoredSettingsAreLogged) {
  Terminal terminal;
  write_old_files(terminal);
  const std::string files = section("migration", "Files");
  const Strings ignored = first_column(files.substr(files.find("| Setting |")));
  for (const std::string& name : ignored) terminal.append("config/pgbouncer.ini", name + " = 4096");

  const std::string drop_in = manual_block("migration", "[Service]");
  const std::string unit = read_file(in_repository("config/package/pgbraid.service"));
  for (const std::string& key : required(drop_in, R"(^(\w+=))")) EXPECT_PRED2(contains, unit, key);
  EXPECT_EQ(required(drop_in, R"(^ExecStart=(\S+))"), required(unit, R"(^ExecStart=(\S+))"));
  terminal.serve(required(drop_in, "^ExecStart=(.+)").front());
  for (const std::string& name : ignored) EXPECT_PRED2(contains, terminal.log(), name + " has no");
}

TEST(Manual, ThePackagesConfigurationIsChecked) {
  const Terminal terminal;
  terminal.append("config/userlist.txt", R"("app" "secret")");
  const std::string check =
      required(manual_block("operations", "pgbraid check"), "(.* check .*)")[0];
  EXPECT_PRED2(contains, terminal.type(check), "logged in as app");
}

TEST(Manual, ARollingRestartKeepsTheOldClientAndItsCancels) {
  const Port port;
  const TempDir sockets;
  const std::string first =
      replaced(manual_block("operations", "so_reuseport"), "/run/pgbraid", sockets.path());
  const std::string second = replaced(replaced(first, "peer_id = 1", "peer_id = 2"),
                                      "dir = " + sockets / "1", "dir = " + sockets / "2");
  const auto on_port = [&](const std::string& ini) {
    return fmt::format("listen_port = {}\n{}", port.number(),
                       replaced(ini, "host=", fmt::format("port={} host=", port.number())));
  };
  for (const char* id : {"1", "2"}) fs::create_directory(sockets / id);
  Launch before;
  Launch after;
  before.configure(on_port(first));
  after.configure(on_port(second));

  Process& old = before.start();
  {
    Client lingering(port.number());
    lingering.send(msg::query("SELECT pg_sleep(60)"));
    Postgres::shared().await_backends("wait_event = 'PgSleep'", 1);
    after.start();
    old.signal(SIGTERM);
    await("the old listener to close", [&] { return contains(before.log(), "shutting down"); });
    EXPECT_EQ(Client(port.number()).sql("SELECT 1"), "1");
    lingering.cancel();
    EXPECT_EQ(lingering.read_until().code(), "57014");
  }
  EXPECT_EQ(old.wait(), 0);
}

TEST(Manual, PlanListsWhoMovesToANewShard) {
  const Terminal terminal;
  const std::string ini = "[pgbouncer]\n" + manual_block("sharding", "bigco_eu");
  terminal.write("old.ini", ini);
  terminal.write("new.ini", replaced(ini, "shards=s0,s1", "shards=s0,s1,s2"));
  const std::string plan =
      terminal.type("seq -f 't%g' 50 >tenants.txt\n" + manual_block("sharding", "pgbraid plan"));
  for (const std::string& move : required(plan, R"((\bt\d+\b.*))"))
    EXPECT_TRUE(move.ends_with("s2")) << plan;
}

TEST(Manual, EachKindOfSecretLogsIn) {
  Postgres& server = Postgres::shared();
  server.sql("CREATE USER carol");
  std::string userlist = manual_block("authentication", "a plain password");
  userlist = replaced(userlist, "md5<32 hex digits>", set_password(server, "bob", "b", "md5"));
  userlist = replaced(userlist, "SCRAM-SHA-256$4096:<salt>$<StoredKey>:<ServerKey>",
                      set_password(server, "carol", "c"));
  expect_logins(Pooler({.settings = {{"auth_type", "md5"}}, .userlist = userlist}),
                {{"user=alice password='a plain password'", "ok:alice"},
                 {"user=bob password=b", "ok:bob"},
                 {"user=carol password=c", "ok:carol"},
                 {"user=carol password=b", "SASL authentication failed"}});
}

TEST(Manual, TheHbaFileKeepsTheConsoleOffTheNetwork) {
  const std::string rules = manual_block("authentication", "reject");
  Pooler pooler({.settings = {{"auth_type", "hba"}, {"auth_hba_file", "{dir}/hba"}},
                 .userlist = userlist_of({{"postgres", "pw"}}),
                 .files = {{"hba", replaced(rules, "10.0.0.0/8", "127.0.0.0/8")}}});
  const std::string admin = "user=postgres password=pw ";
  expect_logins(pooler, {{admin, "ok:postgres"}, {"user=postgres password=x", "failed"}});
  expect_logins(pooler,
                {{admin + "dbname=pgbouncer", "rejected"},
                 {admin + "dbname=pgbouncer host=" + pooler.directory().path(), "ok:PgBouncer"}},
                "SHOW VERSION");
}

TEST(Manual, BothLdapExamplesCheckThePassword) {
  const Slapd slapd(
      "suffix dc=example,dc=com\nrootdn cn=reader,dc=example,dc=com\nrootpw secret",
      "dn: dc=example,dc=com\nobjectClass: organization\nobjectClass: dcObject\no: example\n"
      "\ndn: uid=app,dc=example,dc=com\nobjectClass: person\nobjectClass: uidObject\n"
      "cn: app\nsn: app\nuserPassword: pw\n");
  const std::string block = manual_block("authentication", "auth_ldap_options");
  for (std::string options : required(block, "^auth_ldap_options = (.*)")) {
    options =
        replaced(options, "//ldap.example.com", fmt::format("//127.0.0.1:{}", slapd.tls_port()));
    options =
        replaced(options, "=ldap.example.com", fmt::format("=127.0.0.1 ldapport={}", slapd.port()));
    ASSERT_PRED2(contains, options, "127.0.0.1");
    expect_logins(Pooler(slapd.asked_by(options)),
                  {{"password=pw", "ok:app"}, {"password=x", "LDAP authentication failed"}});
  }
}

TEST(Manual, TheConsolesPageAndItsHelpHaveTheSameCommands) {
  Terminal terminal;
  terminal.append("config/pgbraid.ini", "[pgbouncer]\nadmin_users = admin");
  terminal.append("config/userlist.txt", R"("admin" "secret")");
  terminal.serve("pgbraid config/pgbraid.ini");
  const std::string show = "export PGPASSWORD=secret\n" + manual_block("console", "-U admin");
  EXPECT_PRED2(contains, terminal.type(show), "cl_waiting");

  const std::string help = terminal.type(replaced(show, "POOLS", "HELP"));
  const std::string word = R"(\b([A-Z_]{3,})\b)";
  const Strings offered = required(help.substr(help.find("SHOW")), word);
  const std::string page = page_text("console");
  for (const std::string& name : offered) EXPECT_PRED2(contains, page, name);
  for (const std::string& command : first_column(page)) {
    for (const std::string& name : captures(command, word)) EXPECT_PRED2(contains, help, name);
  }
}

TEST(Manual, EachShowHasTheColumnsThatItsRowNames) {
  Pooler pooler;
  for (const std::string& row : required(section("console", "Looking"), R"(^(\| `(?!SHOW).*))")) {
    for (const std::string& name : first_column(row)) {
      const Strings columns = pooler.console("SHOW " + name).columns;
      EXPECT_FALSE(columns.empty()) << name;
      for (const std::string& column : captures(row, "`([a-z0-9_]+)`")) {
        if (column == "stats_period") continue;  // A setting.
        EXPECT_EQ(std::ranges::count(columns, column), 1) << column << " in " << name;
      }
    }
  }
}

// "a{b,c}" gives "ab" and "ac".
Strings expanded(const std::string& name) {
  const auto open = name.find('{');
  if (open == std::string::npos) return {name};
  const auto close = name.find('}');
  Strings names;
  for (const std::string& part : required(name.substr(open, close - open), R"((\w+))"))
    names.push_back(name.substr(0, open) + part + name.substr(close + 1));
  return names;
}

TEST(Manual, TheMetricsPortHasEachPathAndMetric) {
  Terminal terminal;
  terminal.write("watched.ini",
                 manual_block("monitoring", "metrics_port") +
                     "listen_addr = 127.0.0.1\nauth_type = any\npool_mode = transaction\n"
                     "[databases]\ns0 = host=127.0.0.1 port=5432 dbname=test user=app "
                     "replica_reads=1\ntest = shards=s0 tenant_from=user\n");
  terminal.serve("env -u PGBRAID_METRICS_PORT pgbraid watched.ini");
  Client client(terminal.port());
  client.sql("SELECT 1");
  for (const std::string& path : first_column(section("monitoring", "Monitoring")))
    EXPECT_EQ(http_get(terminal.metrics_port(), path).status, 200) << path;

  const std::string metrics = http_get(terminal.metrics_port(), "/metrics").body;
  for (const std::string& written : first_column(section("monitoring", "Metrics"))) {
    for (std::string name : expanded(written.starts_with('_') ? "pgbraid" + written : written)) {
      name += ' ';
      name = replaced(name, "* ", "");
      EXPECT_TRUE(contains(metrics, "# HELP " + name)) << name;
    }
  }
}

}  // namespace
}  // namespace pgbraid::test::manual
