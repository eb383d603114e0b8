// UPGRADE: a new process takes over, and no client can tell.
#include <libpq-fe.h>

#include <future>

#include "login_support.h"
#include "shard_support.h"
#include "token_support.h"
#include "upgrade_support.h"

namespace pgbraid::test {
namespace upgrades {
namespace {

const Login kConsole{"postgres", "pgbouncer"};

// The payloads of the notifications that a query's reply brings.
void collect_payloads(const Reply& reply, Strings& payloads) {
  for (const Message& message : reply.messages) {
    if (message.type != 'A') continue;
    payloads.emplace_back(message.body.c_str() + message.body.find('\0', 4) + 1);
  }
}

void expect_cancellable(Client& client) {
  client.send(msg::query("SELECT pg_sleep(60)"));
  Postgres::shared().await_backends("wait_event = 'PgSleep'", 1);
  client.cancel();
  EXPECT_EQ(client.read_until().code(), "57014");
}

TEST(Upgrade, SessionsKeepAllTheirState) {
  Postgres::shared().setup("CREATE SEQUENCE s");
  Upgradable running({.more = alias_of_test("whole", "pool_mode=session")});
  Pooler& pooler = running.pooler;
  Client plain =
      pooler.connect({.parameters = {{"work_mem", "5MB"}}, .protocol = wire::kProtocol32});
  Client pinned = pooler.connect();
  Client session = pooler.connect({.database = "whole"});
  for (Client* client : {&plain, &pinned, &session}) {
    client->sql("SET work_mem = '7MB'; SET app.mark = 'é'; PREPARE by_sql(int) AS SELECT $1 + 1");
    client->exchange(msg::parse("named", "SELECT $1::int * 2") + msg::run("named", {"1"}) +
                     msg::sync());
  }
  const std::string drawn = plain.sql("SELECT nextval('s')");
  EXPECT_EQ(plain.sql("SELECT lastval()"), drawn);
  Strings backends;
  for (Client* client : {&pinned, &session}) {
    client->sql("CREATE TEMP TABLE t AS SELECT 1; DECLARE c CURSOR WITH HOLD FOR SELECT 42");
    client->sql("SELECT pg_advisory_lock(pg_backend_pid())");
    backends.push_back(client->sql("SELECT pg_backend_pid()"));
  }
  for (Client* client : {&plain, &pinned, &session})
    client->exchange(msg::parse("", "SELECT 'unnamed'") + msg::sync());
  Client console = pooler.connect(kConsole);
  console.exchange(msg::parse("v", "SHOW VERSION") + msg::sync());
  console.sql("SET max_client_conn = 77");
  const auto who = [&pooler] {
    std::set<std::string> all;
    for (auto row : pooler.console("SHOW CLIENTS").where("user", "app"))
      all.insert(row["id"] + row["addr"] + row["port"] + row["local_port"] + row["database"]);
    return all;
  };
  const auto clients = who();

  for (int round = 0; round < 2; ++round) {
    const pid_t old = running.pid();
    ASSERT_EQ(console.query("UPGRADE").error(), "");
    EXPECT_EQ(who(), clients);
    EXPECT_EQ(pooler.get("/readyz").status, 200);
    await("the old process to exit", [old] { return has_ended(old); });
  }

  for (Client* client : {&plain, &pinned, &session}) {
    EXPECT_EQ(client->exchange(msg::run("") + msg::sync()).rows(), "unnamed");
    EXPECT_EQ(client->sql("SELECT current_setting('work_mem'), current_setting('app.mark')"),
              "7MB|é");
    EXPECT_EQ(client->sql("EXECUTE by_sql(1)"), "2");
    EXPECT_EQ(client->exchange(msg::run("named", {"4"}) + msg::sync()).rows(), "8");
    expect_cancellable(*client);
  }
  EXPECT_EQ(plain.sql("SELECT lastval()"), drawn);
  EXPECT_EQ(plain.sql("RESET work_mem; SHOW work_mem"), "5MB");
  EXPECT_EQ(pinned.sql("SELECT pg_backend_pid() FROM t"), backends[0]);
  EXPECT_EQ(session.sql("SELECT pg_backend_pid() FROM t"), backends[1]);
  for (Client* client : {&pinned, &session}) {
    EXPECT_EQ(client->sql("FETCH c"), "42");
    EXPECT_EQ(client->sql("SELECT pg_advisory_unlock(pg_backend_pid())"), "t");
    client->sql("CLOSE c; DROP TABLE t");
  }
  EXPECT_EQ(console.exchange(msg::run("v") + msg::sync()).error(), "");
  EXPECT_EQ(pooler.console("SHOW CONFIG").where("key", "max_client_conn").at(0).at("value"), "77");
  Postgres::shared().await_backends("pid = " + backends[0], 0);  // Its pin has ended.
  EXPECT_EQ(Libpq(conninfo(pooler.port(), "host=" + pooler.directory().path())).sql("SELECT 1"),
            "1");
}

TEST(Upgrade, OpenTransactionsGoOnAndCountTowardsTheLimits) {
  Postgres::shared().setup("CREATE TABLE t (n int)");
  Upgradable running(pool_of(2));
  Pooler& pooler = running.pooler;
  Client writer = hold_backend(pooler);
  writer.sql("INSERT INTO t VALUES (1)");
  Client sleeper = hold_backend(pooler);
  Client deferred = pooler.connect();
  deferred.sql("BEGIN ISOLATION LEVEL SERIALIZABLE");
  Client queued = pooler.connect();
  queued.send(msg::query("SELECT 'queued'"));
  pooler.await_pools("cl_waiting", 1);

  running.upgrade();
  running.upgrade();
  pooler.await_pools("cl_waiting", 1);
  EXPECT_EQ(Postgres::shared().backends(), 2);
  expect_cancellable(sleeper);
  sleeper.sql("ROLLBACK");
  EXPECT_EQ(queued.read_until().rows(), "queued");
  EXPECT_EQ(deferred.sql("SHOW transaction_isolation"), "serializable");
  deferred.sql("COMMIT");
  EXPECT_TRUE(pooler.process().running());
  writer.sql("COMMIT");
  EXPECT_EQ(pooler.process().wait(), 0);
  EXPECT_EQ(writer.sql("SELECT n FROM t"), "1");
}

// The server itself refuses the role a connection beyond the pooler's limit.
TEST(Upgrade, BusyClientsAndNewLoginsMeetNoErrorAndNoLimitIsPassed) {
  Postgres& server = Postgres::shared();
  server.setup("CREATE TABLE t (n int); GRANT ALL ON t TO alice");
  server.sql("ALTER ROLE alice CONNECTION LIMIT 5");
  const std::size_t logged = server.log().size();
  Upgradable running({.settings = {{"max_user_connections", "5"}, {"min_pool_size", "2"}},
                      .more = alias_of_test("whole", "pool_mode=session")});
  const int port = running.pooler.port();
  std::atomic<int> written = 0;
  const auto write = [&written](Client& client, int number, int round) {
    if (round == 0) client.exchange(msg::parse("add", "INSERT INTO t VALUES ($1)") + msg::sync());
    client.sql("BEGIN");
    read_own_number(client, number, round);
    std::ignore = client.exchange(msg::run("add", {"1"}) + msg::sync()).rows();
    client.sql("COMMIT");
    ++written;
  };
  {
    const Crowd readers(port, 6, read_own_number, {"alice"});
    const Crowd writers(port, 4, write, {"alice"});
    const Crowd session(port, 1, write, {"alice", "whole"});
    const Crowd visitors(port, 2,
                         [port](Client& /*client*/, int number, int round) {
                           Client visitor(port, {"alice"});
                           read_own_number(visitor, number, round);
                         },
                         {"alice"});
    for (int left = std::stoi(environment("PGBRAID_TEST_ROUNDS", "3")); left >= 0; --left) {
      for (const Crowd* crowd : {&readers, &writers, &session, &visitors}) crowd->await_rounds(10);
      if (left > 0) running.upgrade();
    }
  }
  EXPECT_EQ(server.sql("SELECT count(*) FROM t"), std::to_string(written));
  EXPECT_FALSE(contains(server.log().substr(logged), "too many connections"));
  server.sql("ALTER ROLE alice CONNECTION LIMIT -1");
}

TEST(Upgrade, NoNotificationIsLostOrRepeated) {
  Upgradable running;
  Client idle = running.pooler.connect();
  Client busy = running.pooler.connect();
  for (Client* client : {&idle, &busy}) client->sql("LISTEN c");
  Strings heard_idle;
  Strings heard_busy;
  std::atomic<int> sent = 0;
  {
    const Crowd sender(Postgres::shared().port(), 1, [&sent](Client& client, int, int round) {
      client.sql(fmt::format("NOTIFY c, '{}'", round));
      ++sent;
      std::this_thread::sleep_for(Millis(1));
    });
    for (int round = 0; round < 2; ++round) {
      collect_payloads(busy.query("BEGIN; SELECT txid_current()"), heard_busy);
      running.upgrade();
      sender.await_rounds(20);
      collect_payloads(busy.query("COMMIT"), heard_busy);
    }
    sender.await_rounds(20);
  }
  Strings expected;
  expected.reserve(sent + 1);
  for (int i = 0; i < sent; ++i) expected.push_back(std::to_string(i));
  Postgres::shared().sql("NOTIFY c, 'last'");
  expected.emplace_back("last");
  for (auto [client, heard] : {std::pair{&idle, &heard_idle}, {&busy, &heard_busy}}) {
    while (heard->empty() || heard->back() != "last") collect_payloads({{client->read()}}, *heard);
    EXPECT_EQ(*heard, expected);
  }
  EXPECT_EQ(running.pooler.process().wait(), 0);
}

TEST(Upgrade, PausesAndDisabledDatabasesStay) {
  Upgradable running({.more = alias_of_test("off") + alias_of_test("shared", "tenant_from=user")});
  Pooler& pooler = running.pooler;
  Client waiting = pooler.connect();
  Client pinned = pooler.connect();
  Client listening = pooler.connect();
  Client tenant = pooler.connect({"alice", "shared"});
  pinned.sql("SELECT pg_advisory_lock(1)");
  listening.sql("LISTEN c");
  for (const char* command : {"DISABLE off", "PAUSE TENANT alice", "PAUSE test"})
    pooler.console(command);
  for (Client* client : {&waiting, &pinned, &tenant})
    client->send(msg::query("SELECT now()::text"));
  pooler.await_pools("cl_waiting", 2);

  running.upgrade();
  EXPECT_PRED2(contains, login_refusal(pooler, {.database = "off"}), "disabled");
  EXPECT_EQ(login_refusal(pooler), "");
  Postgres::shared().sql("NOTIFY c");
  EXPECT_EQ(listening.read().type, 'A');
  pooler.await_pools("cl_waiting", 2);
  const std::string resumed = Postgres::shared().sql("SELECT now()::text");
  pooler.console("RESUME test");
  pooler.console("RESUME TENANT alice");
  for (Client* client : {&waiting, &pinned, &tenant})
    EXPECT_GT(client->read_until().rows(), resumed);
  EXPECT_EQ(pooler.process().wait(), 0);

  pooler.console("PAUSE");
  running.upgrade();
  EXPECT_NO_THROW(pooler.console("RESUME"));
  pooler.console("SUSPEND");
  EXPECT_PRED2(contains, running.refusal(), "suspended");
}

TEST(Upgrade, APauseWaitsForTransactionsInTheOldProcess) {
  Upgradable running({.database = "tenant_from=user"});
  Client writer = hold_backend(running.pooler);
  running.upgrade();
  Client of_tenant = running.pooler.connect(kConsole);
  Client of_database = running.pooler.connect(kConsole);
  of_tenant.send(msg::query("PAUSE TENANT app"));
  of_database.send(msg::query("PAUSE test"));
  await("both pauses to wait", [&] {
    return running.pooler.console("SHOW CLIENTS").where("state", "active").size() == 3;
  });
  EXPECT_PRED2(contains, running.refusal(), "a console command is waiting");
  writer.sql("COMMIT");
  for (Client* console : {&of_tenant, &of_database}) EXPECT_EQ(console->read_until().error(), "");
}

TEST(Upgrade, TlsOnBothSidesAndLearntPasswordsSurvive) {
  Authority authority;
  const std::string stem = authority.issue("both", "IP:127.0.0.1");
  authority.share();
  Postgres server({.settings = fmt::format(
                       "ssl = on\nssl_cert_file = '{0}.crt'\nssl_key_file = '{0}.key'", stem),
                   .hba = "host all app all scram-sha-256\n"});
  const std::string secret = set_password(server, "app", "secret");
  Upgradable running({.settings = {{"client_tls_sslmode", "require"},
                                   {"client_tls_cert_file", stem + ".crt"},
                                   {"client_tls_key_file", stem + ".key"},
                                   {"server_tls_sslmode", "require"},
                                   {"auth_type", "scram-sha-256"}},
                      .userlist = userlist_of({{"app", secret}, {"postgres", "postgres"}}),
                      .server_port = server.port()});
  Pooler& pooler = running.pooler;
  {
    const std::string keywords = conninfo(pooler.port(), "sslmode=require password=secret");
    Libpq plain(keywords);
    Libpq pinned(keywords);
    plain.sql("SET work_mem = '7MB'");
    const std::string backend = pinned.sql("SELECT pg_backend_pid() FROM pg_advisory_lock(1)");
    running.upgrade();
    const pid_t second = running.pid();
    running.upgrade();
    await("the second process to exit", [second] { return has_ended(second); });

    EXPECT_EQ(plain.sql("SHOW work_mem"), "7MB");
    const std::string large(3'000'000, 'x');
    EXPECT_TRUE(plain.sql(fmt::format("SELECT '{}'", large)) == large);
    for (const auto& row : pooler.console("SHOW CLIENTS").where("user", "app")) {
      EXPECT_PRED2(contains, row.at("tls"), "TLS");
      EXPECT_EQ(row.at("addr") + ":" + row.at("local_port"),
                fmt::format("127.0.0.1:{}", pooler.port()));
    }
    auto sleep = std::async(std::launch::async, [&pinned] { pinned.sql("SELECT pg_sleep(60)"); });
    server.await_backends("wait_event = 'PgSleep'", 1);
    const std::unique_ptr<PGcancel, void (*)(PGcancel*)> cancel(PQgetCancel(pinned.get()),
                                                                PQfreeCancel);
    std::array<char, 256> why{};
    EXPECT_EQ(PQcancel(cancel.get(), why.data(), why.size()), 1);
    EXPECT_THROW(sleep.get(), std::runtime_error);
    EXPECT_EQ(pinned.sql("SELECT pg_backend_pid(), pg_advisory_unlock(1)"), backend + "|t");
    EXPECT_TRUE(pooler.process().running());
  }
  EXPECT_EQ(pooler.process().wait(), 0);
}

// A new process that goes through the first `steps` steps, and dies when it is sent the next.
std::string dying_successor(int steps) {
  return fmt::format(R"(#!/usr/bin/python3
import os, socket, struct
link = socket.socket(fileno=3)
link.setblocking(True)
def send(body):
    link.sendall(struct.pack("QQ", len(body), 0) + body)
def await_sockets():
    while not socket.recv_fds(link, 1 << 20, 253)[1]:
        pass
send(b"ready %d" % os.getpid())
await_sockets()
if {} > 1:
    send(struct.pack("i", 8))  # TookOver
    await_sockets()
os._exit(3)
)",
                     steps);
}

TEST(Upgrade, TheOldProcessCarriesOnWhateverStepFails) {
  Upgradable running({.more = alias_of_test("whole", "pool_mode=session")});
  Pooler& pooler = running.pooler;
  Client pinned = pooler.connect();
  Client session = pooler.connect({.database = "whole"});
  Client listening = pooler.connect();
  for (Client* client : {&pinned, &session}) client->sql("CREATE TEMP TABLE t AS SELECT 1");
  listening.sql("LISTEN c");
  const Crowd crowd(pooler.port(), 3, read_own_number);
  const auto expect_failure = [&](std::string_view cause) {
    SCOPED_TRACE(cause);
    EXPECT_PRED2(contains, running.refusal(), cause);
    EXPECT_EQ(running.pid(), pooler.process().pid());
    for (Client* client : {&pinned, &session}) EXPECT_EQ(client->sql("TABLE t"), "1");
    pooler.connect().sql("NOTIFY c");
    EXPECT_EQ(listening.read().type, 'A');
    EXPECT_EQ(pooler.get("/readyz").status, 200);
    crowd.await_rounds(5);
  };

  std::filesystem::remove(running.path());
  expect_failure("No such file");
  running.install_script("#!/bin/sh\nexit 7\n");
  expect_failure("exit status 7");
  running.install_script(
      fmt::format("#!/bin/sh\nPGBRAID_POOL_MODE=none exec {} \"$@\"\n", Pooler::program()));
  expect_failure("PGBRAID_POOL_MODE");
  for (const int steps : {1, 2}) {
    running.install_script(dying_successor(steps));
    expect_failure("exit status 3");
  }
  running.install_pgbraid();
  write_file(pooler.directory() / "pgbraid.ini", "[nonsense]\n");
  expect_failure("pgbraid.ini:1");
  pooler.rewrite();
  running.upgrade();
  for (Client* client : {&pinned, &session}) EXPECT_EQ(client->sql("TABLE t"), "1");
  crowd.await_rounds(5);
}

TEST(Upgrade, AnotherVersionOfTheFormatIsRefused) {
  const Launch launch;
  const Outcome outcome = run({{"python3", "-c", R"(
import os, socket, struct, subprocess, sys
ours, theirs = socket.socketpair()
greeting = b"pgbraid upgrade format 0"
ours.sendall(struct.pack("QQ", len(greeting), 0) + greeting)
environment = dict(os.environ, UPGRADE_SOCKET_FD=str(theirs.fileno()))
status = subprocess.call(sys.argv[1:], env=environment, pass_fds=[theirs.fileno()])
print("answer:", ours.recv(1000)[16:].decode())
sys.exit(status)
)",
                                Pooler::program(), launch.ini()}});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_PRED2(contains, outcome.output, "answer: it speaks \"pgbraid upgrade format");
}

TEST(Upgrade, ASignalStartsItAndSystemdIsToldTheNewMainProcess) {
  const TempDir directory;
  DatagramInbox systemd(directory / "notify");
  Upgradable running({.environment = {"NOTIFY_SOCKET=" + directory / "notify"}});
  Pooler& pooler = running.pooler;
  Client client = hold_backend(pooler);
  pooler.options().settings["listen_port"] = "1";  // This waits for a restart.
  pooler.rewrite();
  pooler.signal(SIGURG);
  const std::string told = systemd.next("MAINPID=");
  EXPECT_EQ(told, fmt::format("MAINPID={}", running.pid()));
  EXPECT_FALSE(contains(read_file(fmt::format("/proc/{}/status", running.pid())),
                        fmt::format("PPid:\t{}\n", pooler.process().pid())));
  EXPECT_EQ(pooler.console("SHOW CONFIG").where("key", "listen_port").at(0).at("value"),
            std::to_string(pooler.port()));

  // `systemctl stop` signals every process of the unit.
  pooler.signal(SIGINT);
  kill(running.pid(), SIGINT);
  systemd.next("STOPPING=1");
  EXPECT_EQ(client.query("COMMIT").error(), "");
  await("the new process to exit", [&] { return running.pid() == 0; });
  EXPECT_EQ(pooler.process().wait(), 0);
}

// Stand-ins for systemd's programs answer from the pidfile, and note a restart.
TEST(Upgrade, ThePackageUpgradesAServiceThatCanAndRestartsOneThatCannot) {
  Upgradable running;
  Client client = running.pooler.connect();
  const TempDir tools;
  const auto upgrade_service = [&tools](const std::string& show_main_pid) {
    write_file(tools / "systemctl", "#!/bin/sh\n" + show_main_pid);
    write_file(tools / "deb-systemd-invoke", "#!/bin/sh\necho \"$@\"");
    must_run({{"chmod", "+x", tools / "systemctl", tools / "deb-systemd-invoke"}});
    return must_run({{PGBRAID_SOURCE_DIR "/config/package/upgrade-service"},
                     {"PATH=" + tools.path() + ":" + environment("PATH")}});
  };
  EXPECT_EQ(upgrade_service("echo 0"), "");
  EXPECT_EQ(upgrade_service(fmt::format("echo {}", getpid())), "try-restart pgbraid.service\n");
  EXPECT_EQ(upgrade_service("cat " + running.pidfile()), "");
  EXPECT_NE(running.pid(), running.pooler.process().pid());
  EXPECT_EQ(client.sql("SELECT 1"), "1");
}

// The old process must open a server connection for this login, in a pool of one.
TEST(Upgrade, ALoginThatWasUnderWayGetsAServerWithinTheLimit) {
  Upgradable running(pool_of(1));
  Client late = Client::unstarted(running.pooler.port());
  const std::string startup =
      msg::startup({{"user", "app"}, {"database", "test"}, {"work_mem", "3MB"}});
  late.send(startup.substr(0, 1));
  Client early = running.pooler.connect();
  running.upgrade();
  early.sql("BEGIN; SELECT txid_current()");
  late.send(startup.substr(1));
  await("the slot to be asked for",
        [&] { return contains(running.pooler.log(), "waiting for room"); });
  EXPECT_EQ(Postgres::shared().backends(), 1);
  early.sql("COMMIT");
  EXPECT_EQ(late.read_until().error(), "");
  EXPECT_EQ(late.sql("SHOW work_mem"), "3MB");
  EXPECT_EQ(running.pooler.process().wait(), 0);
}

}  // namespace
}  // namespace upgrades

TEST_F(Tokens, AnUpgradeKeepsEachTokenItsScopeAndItsExpiry) {
  Upgradable running(options({{"auth_type", "jwt"}}));
  install(running.pooler);
  Client lasting = log_in(running.pooler, token("1"));
  Client borrowing = log_in(running.pooler, token("1"));
  borrowing.sql("BEGIN");
  borrowing.sql(set_local("2"));
  Client expiring = log_in(running.pooler, token("3", 3));
  running.pooler.signal(SIGURG);
  EXPECT_EQ(running.pooler.process().wait(), 0);

  EXPECT_EQ(borrowing.sql(kItems), "item 2");
  borrowing.sql("COMMIT");
  EXPECT_EQ(borrowing.sql(kItems), "item 1");
  lasting.query("SET app.tenant_id = '2'");
  EXPECT_EQ(lasting.sql(kItems), "item 1");
  EXPECT_PRED2(contains, expiring.read_until().error(), "token has expired");
}

TEST_F(Shards, AnUpgradeKeepsEachClientWithItsTenantsShard) {
  PoolerOptions options = sharded(kByRange);
  options.more += fmt::format(
      "[databases]\nwhole = shards=s0,s1,s2 tenant_from=app.tenant_id pool_mode=session {}\n",
      kByRange);
  Upgradable running(options);
  Client plain = running.pooler.connect(app_);
  Client pinned = running.pooler.connect(app_);
  Client deferred = running.pooler.connect(app_);
  Client session = running.pooler.connect({.database = "whole"});
  for (Client* client : {&plain, &pinned, &session}) client->sql("SET app.tenant_id = 'm'");
  pinned.sql("SELECT pg_advisory_lock(1) FROM here");
  deferred.sql("BEGIN");
  deferred.sql("SET LOCAL app.tenant_id = 'm'");
  running.upgrade();
  for (Client* client : {&plain, &pinned, &deferred, &session})
    EXPECT_EQ(client->sql(kWhichShard), "s1");
  for (Client* client : {&pinned, &session})
    EXPECT_NE(client->query("SET app.tenant_id = 'x'; SELECT name FROM here").error(), "");
}

}  // namespace pgbraid::test
