// Server passwords that come from a command, TLS settings of one database, and a user with two
// secrets.
#include <algorithm>
#include <cstdio>

#include "login_support.h"
#include "manual_support.h"
#include "upgrade_support.h"

namespace pgbraid::test::rotation {
namespace {

// A server that has TLS, and asks alice for SCRAM and bob for a plain password, as the clouds do.
struct GuardedServer {
  static GuardedServer& shared() {
    static GuardedServer instance;
    return instance;
  }

  PostgresOptions options() {
    const std::string stem = authority.issue("server", "IP:127.0.0.1");
    authority.share();
    return {fmt::format("ssl = on\nssl_cert_file = '{0}.crt'\nssl_key_file = '{0}.key'\n", stem),
            "host all alice all scram-sha-256\nhost all bob all password\n"};
  }

  Authority authority;
  Postgres postgres{options()};
};

class PasswordCommand : public testing::Test {
 protected:
  PasswordCommand() {
    set_script(
        fmt::format("echo \"$PGUSER@$PGHOST:$PGPORT\" >>{0}/runs; cat {0}/token", files_.path()));
    issue_token("hush-1");
  }

  // The file is replaced whole, as a run may be reading it.
  void replace(const std::string& name, const std::string& text) const {
    write_file(files_ / "new", text);
    ASSERT_EQ(std::rename((files_ / "new").c_str(), (files_ / name).c_str()), 0);
  }
  void set_script(const std::string& text) const { replace("script", text + "\n"); }
  void issue_token(const std::string& token) {
    set_password(server_, "bob", token);
    replace("token", token + "\r\n");
  }
  [[nodiscard]] long runs() const {
    const std::string lines = read_file(files_ / "runs");
    return std::count(lines.begin(), lines.end(), '\n');
  }
  [[nodiscard]] PoolerOptions options(Parameters settings = {}) const {
    return {.settings = std::move(settings),
            .database = fmt::format("user=bob password_command='sh {}'", files_ / "script"),
            .server_port = server_.port()};
  }
  // Has the pooler log in to the server anew.
  static std::string after_reconnect(Pooler& pooler) {
    pooler.console("RECONNECT");
    return try_login(pooler, "");
  }

  Postgres& server_ = GuardedServer::shared().postgres;
  TempDir files_;
};

TEST_F(PasswordCommand, RunsOnceForManyLoginsAndAgainWhenTheServerRefusesItsPassword) {
  Pooler pooler(options({{"verbose", "2"}}));
  {
    const Client holders[] = {hold_backend(pooler), hold_backend(pooler), hold_backend(pooler)};
    EXPECT_EQ(read_file(files_ / "runs"), fmt::format("bob@127.0.0.1:{}\n", server_.port()));
  }
  pooler.reload();
  EXPECT_EQ(after_reconnect(pooler), "ok:bob");
  EXPECT_EQ(runs(), 1);

  issue_token("hush-2");
  EXPECT_EQ(after_reconnect(pooler), "ok:bob");
  EXPECT_EQ(runs(), 2);
  EXPECT_FALSE(contains(pooler.log(), "hush"));
  EXPECT_PRED2(contains,
               run({{Pooler::program(), "check", pooler.directory() / "pgbraid.ini"}}).output,
               "logged in as bob");
}

TEST_F(PasswordCommand, ItsPasswordOutlivesAnUpgrade) {
  Upgradable service(options());
  EXPECT_EQ(try_login(service.pooler, ""), "ok:bob");
  service.upgrade();
  EXPECT_EQ(after_reconnect(service.pooler), "ok:bob");
  EXPECT_EQ(runs(), 1);
}

TEST_F(PasswordCommand, IsRenewedWithNoLoginAsking) {
  const Pooler pooler(options({{"password_command_ttl", "0.2"}}));
  EXPECT_EQ(try_login(pooler, ""), "ok:bob");
  const long before = runs();
  await("two renewals", [&] { return runs() >= before + 2; });
}

TEST_F(PasswordCommand, AFailedRenewalLeavesTheLastPasswordInUse) {
  Pooler pooler(options());
  EXPECT_EQ(try_login(pooler, ""), "ok:bob");
  set_script("exit 3");
  // The renewal is due at half of the time to live.
  pooler.console("SET password_command_ttl = 0.001");
  pooler.await_log("password_command failed: it exited with status 3");
  pooler.console("SET password_command_ttl = 300");
  EXPECT_EQ(after_reconnect(pooler), "ok:bob");
  EXPECT_GE(pooler.metric("pgbraid_password_command_failures_total"), 1);
}

TEST_F(PasswordCommand, AFailureNamesItsCauseAndShowsNoOutput) {
  Pooler pooler(options({{"verbose", "2"}}));
  const std::pair<std::string, std::string> cases[] = {
      {"echo hush; echo hush >&2; exit 3", "it exited with status 3"},
      {files_ / "absent", "it exited with status 127 (command not found)"},
      {"true", "it printed nothing"},
      {"echo hush; echo hush", "it printed more than one line"},
      {"yes hush", "it printed more than 65535 bytes"}};
  for (const auto& [script, cause] : cases) {
    set_script(script);
    await(cause, [&, cause = cause] {
      return contains(try_login(pooler, ""), "password_command failed: " + cause);
    });
  }
  const Outcome checked = run({{Pooler::program(), "check", pooler.directory() / "pgbraid.ini"}});
  EXPECT_EQ(checked.status, 1);
  EXPECT_PRED2(contains, checked.output, "password_command failed");
  EXPECT_FALSE(contains(pooler.log() + checked.output, "hush"));

  set_script("cat " + files_ / "token");
  await("the command to work", [&] { return try_login(pooler, "") == "ok:bob"; });
}

TEST_F(PasswordCommand, OneThatHangsHoldsUpNobodyElseAndIsKilled) {
  set_script(fmt::format("sleep 60 & echo $! >{0}/new; mv {0}/new {0}/pid; wait", files_.path()));
  PoolerOptions hanging = options({{"password_command_timeout", "0.5"}});
  hanging.more = fmt::format("other = host=127.0.0.1 port={} dbname=test\n", server_.port());
  const Pooler pooler(hanging);
  Client waiting = Client::unstarted(pooler.port());
  waiting.send(msg::startup({{"user", "app"}, {"database", "test"}}));
  await("the command to start", [&] { return !read_file(files_ / "pid").empty(); });
  const std::string child = fmt::format("/proc/{}/cmdline", std::stoi(read_file(files_ / "pid")));
  EXPECT_EQ(pooler.connect({.database = "other"}).sql("SELECT 1"), "1");
  EXPECT_PRED2(contains, waiting.read_until().error(), "it timed out after 0.5 s");
  await("its child to be killed", [&] { return read_file(child).empty(); });
}

TEST_F(PasswordCommand, ServesEachClientsUserOnTheManualsLine) {
  set_password(server_, "alice", "for alice");
  set_password(server_, "bob", "for bob");
  set_script("echo \"for $PGUSER\"");
  std::string line = manual_block("authentication", "password_command");
  line = line.substr(line.find("rds ="));
  line = replaced(line, "/usr/local/bin/db-token", "sh " + files_ / "script");
  line = replaced(line, "/etc/pgbraid/rds.pem", GuardedServer::shared().authority.certificate());
  line = replaced(line, "db.example.com",
                  fmt::format("127.0.0.1 port={} dbname=test", server_.port()));
  expect_logins(Pooler({.more = line}),
                {{"dbname=rds user=alice", "ok:alice"}, {"dbname=rds user=bob", "ok:bob"}});
}

TEST(DatabaseTls, ALineOverridesTheSettingsForItsDatabaseAlone) {
  GuardedServer& server = GuardedServer::shared();
  const Authority stranger;
  const auto line = [&](const std::string& name, const std::string& keys) {
    return fmt::format("{} = host=127.0.0.1 port={} dbname=test {}\n", name, server.postgres.port(),
                       keys);
  };
  const std::string verified = "server_tls_sslmode=verify-full server_tls_ca_file=";
  Pooler pooler({.settings = {{"server_tls_sslmode", "require"}},
                 .database = "server_tls_sslmode=disable",
                 .more = line("inherits", "") + line("old", "server_tls_protocols=tlsv1.2") +
                         line("trusted", verified + server.authority.certificate()) +
                         line("*", verified + stranger.certificate()),
                 .server_port = server.postgres.port()});
  const std::string version =
      "SELECT coalesce(version, 'clear') FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
  expect_logins(pooler,
                {{"", "ok:clear"},
                 {"dbname=inherits", "ok:TLSv1.3"},
                 {"dbname=old", "ok:TLSv1.2"},
                 {"dbname=trusted", "ok:TLSv1.3"},
                 {"dbname=unlisted", "certificate"}},
                version);

  Client changed = pooler.connect();
  Client unchanged = pooler.connect({.database = "old"});
  pooler.options().database = "server_tls_sslmode=prefer";
  pooler.reload();
  EXPECT_EQ(changed.sql(version), "TLSv1.3");
  EXPECT_EQ(unchanged.sql(version), "TLSv1.2");

  pooler.options().database = verified + "{dir}/absent.crt";
  EXPECT_THROW(pooler.reload(), std::runtime_error);
  pooler.await_log("server TLS of database test: cannot use TLS CA file");
}

std::string both(const std::string& first, const std::string& second) {
  return fmt::format("\"postgres\" \"postgres\"\n\"alice\" \"{}\" or \"{}\"\n", first, second);
}

TEST(TwoSecrets, EitherLogsInWhicheverTheServerHolds) {
  Postgres& server = GuardedServer::shared().postgres;
  for (const char* method : {"scram-sha-256", "md5", "plain"}) {
    Pooler pooler({.settings = {{"auth_type", method}},
                   .userlist = both("new", "old"),
                   .server_port = server.port()});
    for (const char* held : {"old", "new"}) {
      set_password(server, "alice", held);
      pooler.console("RECONNECT");
      expect_logins(pooler, {{"user=alice password=old", "ok:alice"},
                             {"user=alice password=new", "ok:alice"},
                             {"user=alice password=other", "authentication failed"}});
    }
    pooler.options().userlist = userlist_of({{"postgres", "postgres"}, {"alice", "new"}});
    pooler.reload();
    expect_logins(pooler, {{"user=alice password=old", "authentication failed"},
                           {"user=alice password=new", "ok:alice"}});
  }
}

TEST(TwoSecrets, AScramSecretKeepsItsKeyWhenAnotherJoinsIt) {
  Postgres& server = GuardedServer::shared().postgres;
  const std::string old = set_password(server, "alice", "old");
  Pooler pooler({.settings = {{"auth_type", "scram-sha-256"}},
                 .userlist = userlist_of({{"postgres", "postgres"}, {"alice", old}}),
                 .server_port = server.port()});
  Libpq connected(conninfo(pooler.port(), "user=alice password=old"));
  pooler.options().userlist =
      replaced(replaced(manual_block("authentication", "old secret"), "old secret", old),
               "new secret", "new") +
      "\"postgres\" \"postgres\"\n";
  pooler.reload();
  pooler.console("RECONNECT");
  EXPECT_EQ(connected.sql("SELECT current_user"), "alice");
  EXPECT_PRED2(contains,
               run({{Pooler::program(), "check", pooler.directory() / "pgbraid.ini"}}).output,
               "the server holds the same SCRAM secret for alice");
  expect_logins(pooler,
                {{"user=alice password=old", "ok:alice"}, {"user=alice password=new", "ok:alice"}});

  pooler.options().userlist = both(set_password(server, "alice", "new"), old);
  pooler.reload();
  pooler.await_log("can check only one of the two secrets of user alice");
}

}  // namespace
}  // namespace pgbraid::test::rotation
