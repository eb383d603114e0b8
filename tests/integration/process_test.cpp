// The command line, signals, logs and systemd's protocols.
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <sstream>

#include "process_support.h"

namespace pgbraid::test {
namespace {

bool path_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

void expect_exit(const Command& command, int status, std::string_view says) {
  const Outcome outcome = run(command, kPatience);
  EXPECT_EQ(outcome.status, status) << outcome.output;
  EXPECT_PRED2(contains, outcome.output, says);
}

void await_port_closed(int port) {
  await("the port to close", [&] { return !Socket::connect(port).open(); });
}

Libpq unix_login(Pooler& pooler, std::string_view more) {
  return Libpq(conninfo(pooler.port(), fmt::format("host={} {}", pooler.directory().path(), more)));
}

TEST(Start, FlagsGiveTheirTextAndStatus) {
  const Launch launch;
  const std::tuple<Strings, int, const char*> cases[] = {
      {{"--help"}, 0, "Usage:"},
      {{"-V"}, 0, "PgBouncer 1.26.1 (pgbraid "},
      {{"--frobnicate"}, 1, "unknown option --frobnicate"},
      {{"-R"}, 1, "so_reuseport"},
      {{"-d"}, 1, "needs the setting pidfile"},
      {{"-u", "pgbraid-no-such-user"}, 1, "does not exist"}};
  for (const auto& [flags, status, says] : cases) expect_exit(launch.command(flags), status, says);
  expect_exit({{Pooler::program()}}, 1, "name a configuration file");
  expect_exit({{Pooler::program(), launch.directory / "absent.ini"}}, 1, "absent.ini");
}

TEST(Start, ABadOneNamesItsCauseAndLeavesNoPidfile) {
  Port taken;
  taken.listen();
  const Launch launch;
  const std::string pidfile = launch.directory / "pid";
  const Parameters causes = {
      {"pool_mod = session", "pool_mode"},
      {"listen_addr =\nunix_socket_dir =", "nowhere to listen"},
      {fmt::format("listen_port = {}", taken.number()), "in use"},
      {fmt::format("metrics_port = {}", taken.number()), std::to_string(taken.number())},
      {"logfile = " + launch.directory / "absent/log", "cannot open log file"},
      {"tcp_keepcnt = 100000", "tcp_* settings"}};
  for (const auto& [line, cause] : causes) {
    launch.configure(fmt::format("pidfile = {}\n{}", pidfile, line));
    expect_exit(launch.command(), 1, cause);
    EXPECT_FALSE(path_exists(pidfile)) << line;
  }
}

TEST(Start, ASecondProcessLeavesTheFirstAlone) {
  Launch launch;
  const std::string pidfile = launch.directory / "pid";
  launch.configure("pidfile = " + pidfile);
  const pid_t first = launch.start().pid();
  expect_exit(launch.command(), 1, "which is running");
  launch.configure("");
  expect_exit(launch.command(), 1, "unix socket is in use");
  EXPECT_EQ(read_file(pidfile), fmt::format("{}\n", first));
  EXPECT_EQ(
      Libpq(conninfo(launch.port.number(), "host=" + launch.directory.path())).sql("SELECT 1"),
      "1");
}

TEST(Start, WhatAKilledProcessLeftIsNoObstacle) {
  Launch launch;
  launch.configure("pidfile = " + launch.directory / "pid");
  Process& killed = launch.start();
  killed.signal(SIGKILL);
  killed.wait();
  write_file(launch.directory / "log", "");
  launch.start();
  EXPECT_EQ(launch.connect().sql("SELECT 1"), "1");
}

TEST(Start, ADaemonServesByTheTimeItsParentExits) {
  const Launch launch;
  const std::string pidfile = launch.directory / "pid";
  launch.configure("listen_addr =\nunix_socket_dir =\npidfile = " + pidfile);
  expect_exit(launch.command({"-d"}), 1, "nowhere to listen");

  launch.configure("pidfile = " + pidfile);
  expect_exit(launch.command({"-d"}), 0, "process up");
  const pid_t daemon = std::stoi(read_file(pidfile));
  EXPECT_EQ(getsid(daemon), daemon);
  EXPECT_NO_THROW(launch.connect().sql("SELECT 1"));
  kill(daemon, SIGQUIT);
  EXPECT_TRUE(wait_until([&] { return !path_exists(pidfile); }));
}

TEST(Start, BecomesTheUserOfTheFlagOrTheSetting) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root";
  for (const bool by_flag : {true, false}) {
    Launch launch;
    launch.configure(by_flag ? "user = root" : "user = nobody");
    give_to_unprivileged(launch.directory.path());
    Command command = launch.command(by_flag ? Strings{"-u", "nobody"} : Strings{});
    command.environment = {"ASAN_OPTIONS=detect_leaks=0"};  // It cannot trace after setuid().
    const auto status = read_file(fmt::format("/proc/{}/status", launch.start(command).pid()));
    for (const auto* ids : {"Uid:\t65534\t65534\t65534", "Gid:\t65534\t65534", "Groups:\t65534 \n"})
      EXPECT_PRED2(contains, status, ids);
    EXPECT_EQ(launch.connect().sql("SELECT 1"), "1");
  }
}

TEST(Start, RaisesItsDescriptorLimitAndSaysWhenThatIsNotEnough) {
  for (const int clients : {100, 1000}) {
    Launch launch;
    launch.configure(fmt::format("max_client_conn = {}", clients));
    const pid_t pid = launch.start(launch.command({}, {"prlimit", "--nofile=64:512"})).pid();
    rlimit limit{};
    prlimit(pid, RLIMIT_NOFILE, nullptr, &limit);
    EXPECT_EQ(limit.rlim_cur, 512U);
    EXPECT_EQ(contains(launch.log(), "cannot fit"), clients == 1000);
  }
}

TEST(Start, AUrlIsAWholeConfiguration) {
  Launch launch;
  const Port metrics;
  launch.start({{Pooler::program(),
                 fmt::format("postgresql://app@127.0.0.1:{}/test", Postgres::shared().port())},
                {"PGPASSWORD=s3cret", fmt::format("PGBRAID_LISTEN_PORT={}", launch.port.number()),
                 fmt::format("PGBRAID_METRICS_PORT={}", metrics.number()),
                 "PGBRAID_UNIX_SOCKET_DIR=" + launch.directory.path()}});
  const int port = launch.port.number();
  Libpq console(conninfo(port, "password=s3cret dbname=pgbouncer"));
  console.sql("RELOAD");
  EXPECT_EQ(console.sql("SHOW CONFIG").find("s3cret"), std::string::npos);
  EXPECT_PRED2(contains, console.sql("SHOW CONFIG"), "pool_mode|transaction");
  EXPECT_EQ(Libpq(conninfo(port, "password=s3cret")).sql("SELECT current_user"), "app");
  EXPECT_FALSE(Libpq(conninfo(port, "password=wrong")).connected());
  EXPECT_EQ(http_get(metrics.number(), "/metrics").status, 200);
  EXPECT_FALSE(contains(launch.log(), "s3cret"));
}

TEST(Start, TheEnvironmentOverridesTheFileAtEveryLoad) {
  Pooler pooler({.settings = {{"default_pool_size", "3"}},
                 .environment = {"PGBRAID_DEFAULT_POOL_SIZE=7", "PGBRAID_SERVICE_HOST=x"}});
  pooler.reload();
  EXPECT_EQ(pooler.console("SHOW DATABASES").where("name", "test").at(0).at("pool_size"), "7");
  pooler.await_log("PGBRAID_SERVICE_HOST");
  Launch launch;
  Command bad = launch.command();
  bad.environment = {"PGBRAID_POOL_MODE=sometimes"};
  expect_exit(bad, 1, "PGBRAID_POOL_MODE");
}

TEST(Start, DebiansStockFileLoadsWithEveryCommentedLineOnOrOff) {
  const std::string stock = read_file("/etc/pgbouncer/pgbouncer.ini");
  if (!contains(stock, ";* = host=testserver")) GTEST_SKIP() << "cannot read the stock file";
  for (const bool uncomment : {false, true}) {
    Launch launch;
    std::istringstream lines(stock);
    std::string text;
    for (std::string line; std::getline(lines, line);) {
      const bool setting = line.starts_with(';') && !line.starts_with(";;") && contains(line, " =");
      if (uncomment && setting) line.erase(0, 1);
      // Nothing of this machine's own PgBouncer is to be touched.
      for (const std::string_view path :
           {"/var/log/postgresql", "/var/run/postgresql", "/etc/pgbouncer"}) {
        if (const auto at = line.find(path); at != std::string::npos)
          line.replace(at, path.size(), launch.directory.path());
      }
      text += line + '\n';
    }
    write_file(launch.ini(), fmt::format("{}listen_port = {}\n", text, launch.port.number()));
    launch.start();
    Libpq console(conninfo(launch.port.number(),
                           "user=pgbouncer dbname=pgbouncer host=" + launch.directory.path()));
    EXPECT_EQ(contains(console.sql("SHOW DATABASES"), "forcedb"), uncomment);
    EXPECT_EQ(contains(launch.log(), "pkt_buf has no effect"), uncomment);
  }
}

TEST(Signals, Usr1PausesAndUsr2Resumes) {
  Pooler pooler;
  auto client = pooler.connect();
  client.sql("SELECT 1");
  pooler.signal(SIGUSR1);
  Postgres::shared().await_backends("true", 0);
  client.send(msg::query("SELECT 2"));
  pooler.await_pools("cl_waiting", 1);
  pooler.signal(SIGUSR2);
  EXPECT_EQ(client.read_until().rows(), "2");
}

TEST(Signals, IntWaitsForTransactionsButNotForIdleClients) {
  Pooler pooler;
  auto idle = pooler.connect();
  auto holder = hold_backend(pooler);
  pooler.signal(SIGINT);
  await_port_closed(pooler.port());
  EXPECT_PRED2(contains, unix_login(pooler, "").error(), "shutting down");
  EXPECT_NO_THROW(unix_login(pooler, "dbname=pgbouncer user=postgres").sql("SHOW POOLS"));
  EXPECT_EQ(holder.sql("SELECT 2; COMMIT"), "2");
  EXPECT_EQ(pooler.process().wait(), 0);
  EXPECT_TRUE(idle.read_until().closed());
}

TEST(Signals, TermServesItsClientsUntilTheyLeaveAndWaitsForNoConsole) {
  Pooler pooler;
  auto client = pooler.connect();
  pooler.signal(SIGTERM);
  await_port_closed(pooler.port());
  EXPECT_PRED2(contains, unix_login(pooler, "").error(), "shutting down");
  Libpq console = unix_login(pooler, "dbname=pgbouncer user=postgres");
  EXPECT_PRED2(contains, console.sql("SHOW CLIENTS"), "app");
  EXPECT_EQ(client.sql("SELECT 1"), "1");
  client.socket().close();
  EXPECT_EQ(pooler.process().wait(), 0);
  EXPECT_FALSE(path_exists(pooler.directory() / fmt::format(".s.PGSQL.{}", pooler.port())));
}

TEST(Signals, ASecondOneEndsTheWait) {
  for (const int second : {SIGINT, SIGTERM, SIGQUIT}) {
    Pooler pooler;
    const auto holder = hold_backend(pooler);
    pooler.signal(SIGTERM);
    await_port_closed(pooler.port());
    pooler.signal(second);
    EXPECT_EQ(pooler.process().wait(), 0) << second;
  }
}

TEST(Signals, TheConsoleShutsDownInTheSameWays) {
  for (const std::string mode : {"", "WAIT_FOR_SERVERS", "WAIT_FOR_CLIENTS"}) {
    Pooler pooler;
    auto holder = hold_backend(pooler);
    pooler.connect({"postgres", "pgbouncer"}).query("SHUTDOWN " + mode);
    await_port_closed(pooler.port());
    if (!mode.empty()) holder.sql("COMMIT");
    if (mode == "WAIT_FOR_CLIENTS") holder.socket().close();
    EXPECT_EQ(pooler.process().wait(), 0) << mode;
  }
}

TEST(Signals, HupReopensARotatedLogEvenIfTheFilesAreBad) {
  Launch launch;
  const std::string path = launch.directory / "file";
  launch.configure("logfile = " + path);
  Process& process = launch.start(launch.command({"-q"}), "file");
  Client(launch.port.number(), {"app", "pgbouncer"}).sql("SHOW VERSION");
  for (const auto* outcome : {"configuration reloaded", "reload failed"}) {
    ASSERT_EQ(rename(path.c_str(), (path + ".1").c_str()), 0);
    process.signal(SIGHUP);
    await(outcome, [&] { return contains(read_file(path), outcome); });
    launch.configure("nonsense");
  }
  EXPECT_EQ(launch.log(), "");
}

TEST(Log, HasAStatsLineEachPeriodAndCanBeJson) {
  Pooler pooler({.settings = {{"stats_period", "1"}, {"log_format", "json"}}});
  EXPECT_NE(login_refusal(pooler, {"a\"b\n\\"}), "");
  pooler.await_log(R"("level":"LOG","message":"stats: 0 xacts/s, 0 queries/s, )");
  write_file(pooler.directory() / "copy", pooler.log());
  const auto messages = must_run(
      {{"python3", "-c",
        "import json, sys\nfor line in open(sys.argv[1]): print(json.loads(line)['message'])",
        pooler.directory() / "copy"}});
  EXPECT_PRED2(contains, messages, "user=a\"b\n\\");
}

TEST(Log, EachKindOfLineHasItsSwitch) {
  const Parameters lines = {{"log_connections", "login attempt"},
                            {"log_disconnections", "closing because"},
                            {"log_pooler_errors", "pooler error"}};
  for (const auto& [off, unused] : lines) {
    Pooler pooler({.settings = {{off, "0"}}});
    pooler.connect().sql("SELECT 1");
    EXPECT_NE(login_refusal(pooler, {"app", "absent"}), "");
    pooler.signal(SIGTERM);
    pooler.process().wait();
    for (const auto& [setting, line] : lines)
      EXPECT_EQ(contains(pooler.log(), line), setting != off) << off << ": " << line;
  }
}

TEST(Log, VerboseAddsDebuggingLines) {
  for (const std::string how : {"", "-v", "verbose = 1"}) {
    Launch launch;
    if (how != "-v") launch.configure(how);
    Process& process = launch.start(launch.command(how == "-v" ? Strings{how} : Strings{}));
    send_cancel(launch.port.number(), "12345678");
    Client stranger = Client::unstarted(launch.port.number());
    stranger.socket().half_close();
    stranger.read_until();
    process.signal(SIGQUIT);
    process.wait();
    EXPECT_EQ(contains(launch.log(), " DEBUG "), !how.empty()) << how;
  }
}

TEST(Log, GoesToSyslog) {
  const TempDir dev;
  DatagramInbox syslog(dev / "log");
  const Strings wrapper = Launch::seeing({{"/dev", dev.path()}});
  if (wrapper.empty()) GTEST_SKIP() << "needs a mount namespace";
  Launch launch;
  launch.configure("syslog = 1\nsyslog_ident = braid\nsyslog_facility = local3");
  const pid_t pid = launch.start(launch.command({}, wrapper)).pid();
  const std::string message = syslog.next("process up");
  EXPECT_TRUE(message.starts_with("<158>")) << message;  // local3.info
  EXPECT_PRED2(contains, message, fmt::format("braid[{}]", pid));
}

TEST(Systemd, IsToldOfEachChangeOfState) {
  const TempDir directory;
  DatagramInbox systemd(directory / "notify");
  Pooler pooler({.settings = {{"stats_period", "1"}, {"log_stats", "0"}},
                 .environment = {"NOTIFY_SOCKET=" + directory / "notify"}});
  systemd.next("READY=1");
  systemd.next("STATUS=stats: ");
  pooler.signal(SIGHUP);
  systemd.next("RELOADING=1\nMONOTONIC_USEC=");
  systemd.next("READY=1");
  pooler.signal(SIGINT);
  systemd.next("STOPPING=1");
  EXPECT_EQ(pooler.process().wait(), 0);
  EXPECT_FALSE(contains(pooler.log(), "stats: "));
}

TEST(Systemd, APassedSocketReplacesTheListenersAndKeepsItsEarlyClients) {
  Port passed;
  passed.listen();
  Client early = Client::unstarted(passed.number());
  Launch launch;
  const Socket inherited(dup(passed.descriptor()));
  const auto script =
      fmt::format("LISTEN_PID=$$ LISTEN_FDS=1 exec \"$@\" 3<&{}", inherited.descriptor());
  launch.start(launch.command({}, {"bash", "-c", script, "-"}));
  early.start();
  EXPECT_EQ(early.sql("SELECT 1"), "1");
  EXPECT_FALSE(Socket::connect(launch.port.number()).open());
}

}  // namespace
}  // namespace pgbraid::test
