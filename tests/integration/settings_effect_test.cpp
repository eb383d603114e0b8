// Settings that no other file exercises: each changes what a client, a server or the kernel sees.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "harness/relay.h"
#include "login_support.h"
#include "process_support.h"

namespace pgbraid::test {
namespace {

TEST(Effect, ClientLimitsRefuseOnlyThoseTheyCover) {
  const std::string other = alias_of_test("other");
  const std::pair<PoolerOptions, bool> cases[] = {
      // Whether the limit is the database's rather than the user's.
      {{.settings = {{"max_db_client_connections", "1"}}, .more = other}, true},
      {{.database = "max_db_client_connections=1", .more = other}, true},
      {{.settings = {{"max_user_client_connections", "1"}}, .more = other}, false},
      {{.more = other + "[users]\napp = max_user_client_connections=1"}, false}};
  for (const auto& [options, by_database] : cases) {
    const Pooler pooler(options);
    const auto first = pooler.connect();
    const Login same_database{"alice", "test"};
    const Login same_user{"app", "other"};
    EXPECT_PRED2(contains, login_refusal(pooler, by_database ? same_database : same_user),
                 by_database ? "(max_db_client_connections)" : "(max_user_client_connections)");
    EXPECT_EQ(login_refusal(pooler, by_database ? same_user : same_database), "");
  }
}

TEST(Effect, ServerLimitsQueueASecondClient) {
  const std::string other = alias_of_test("other");
  const std::pair<PoolerOptions, Login> cases[] = {
      {{.settings = {{"max_user_connections", "1"}}, .more = other}, {"app", "other"}},
      {{.more = other + "[users]\napp = max_user_connections=1"}, {"app", "other"}},
      {{.settings = {{"max_server_connections", "1"}}, .more = other}, {"alice", "other"}},
      {{.database = "max_db_connections=1"}, {"alice"}},
      {{.database = "pool_size=1"}, {}},
      {{.database = "pool_size=5", .more = "[users]\napp = pool_size=1"}, {}}};
  for (const auto& [options, login] : cases) {
    SCOPED_TRACE(options.database + options.more);
    Pooler pooler(options);
    auto second = pooler.connect(login);
    auto holder = hold_backend(pooler);
    second.send(msg::query("SELECT 2"));
    pooler.await_pools("cl_waiting", 1);
    Postgres::shared().await_backends("true", 1);
    holder.sql("COMMIT");
    EXPECT_EQ(second.read_until().rows(), "2");
  }
}

TEST(Effect, DatabasesAndUsersHaveTheirOwnReserveAndMinimum) {
  for (const auto* where : {"reserve_pool=1", "\n[users]\napp = reserve_pool_size=1"}) {
    PoolerOptions options = pool_of(1, {{"reserve_pool_timeout", "0.01"}});
    options.database = where;
    const Pooler pooler(options);
    const auto holder = hold_backend(pooler);
    EXPECT_EQ(pooler.connect().sql("SELECT 1"), "1");
  }
  const Pooler unvisited({.database = "user=alice min_pool_size=2"});
  Postgres::shared().await_backends("usename = 'alice'", 2);
}

TEST(Effect, AUsersModeBeatsTheDatabasesAndLastsUntilItsClientLeaves) {
  Pooler pooler({.database = "pool_mode=statement", .more = "[users]\nalice = pool_mode=session"});
  EXPECT_PRED2(contains, pooler.connect().query("BEGIN").error(), "statement pooling");
  auto alice = pooler.connect({"alice"});
  pooler.options().more = "";
  pooler.reload();
  EXPECT_EQ(alice.query("BEGIN").status(), 'T');
  EXPECT_PRED2(contains, pooler.connect({"alice"}).query("BEGIN").error(), "statement pooling");
}

TEST(Effect, AUsersTimeoutSparesOthers) {
  const Parameters causes = {{"client_idle_timeout", "SELECT 1"},
                             {"idle_transaction_timeout", "BEGIN; SELECT 1"},
                             {"transaction_timeout", "BEGIN; SELECT 1"}};
  for (const auto& [setting, sql] : causes) {
    const Pooler pooler({.more = fmt::format("[users]\nalice = {}=0.1", setting)});
    auto other = pooler.connect();
    other.sql(sql);
    auto alice = pooler.connect({"alice"});
    alice.send(msg::query(sql));
    EXPECT_PRED2(contains, alice.read_until('E').error(), "timeout") << setting;
    EXPECT_EQ(other.sql("SELECT 2"), "2");
  }
}

TEST(Effect, AQueuedClientIsToldOnceAndThenTimedOut) {
  for (const auto* where : {"query_wait_timeout=0.4", "\n[users]\napp = query_wait_timeout=0.4"}) {
    PoolerOptions options = pool_of(1, {{"query_wait_notify", "50ms"}});
    options.database = where;
    const Pooler pooler(options);
    auto client = pooler.connect();
    const auto holder = hold_backend(pooler);
    const Reply reply = client.query("SELECT pg_sleep(0)");
    EXPECT_TRUE(reply.types().starts_with("NE")) << reply.text();
    EXPECT_PRED2(contains, reply.error(), "query_wait_timeout");
  }
}

TEST(Effect, ADatabasesStartupValuesHoldUnlessTheClientHasItsOwn) {
  const Pooler pooler(
      {.database =
           "client_encoding=LATIN1 datestyle=German timezone=Asia/Tokyo application_name=x"});
  const char* show = "SHOW client_encoding; SHOW datestyle; SHOW timezone; SHOW application_name";
  EXPECT_EQ(pooler.connect({.parameters = {{"TimeZone", "UTC"}}}).sql("SHOW timezone"), "UTC");
  EXPECT_EQ(pooler.connect().sql(show), "LATIN1,German, DMY,Asia/Tokyo,x");
}

TEST(Effect, IgnoringOptionsSparesWhatPgBouncerTracks) {
  const Pooler pooler({.settings = {{"ignore_startup_parameters", "options"},
                                    {"track_extra_parameters", "IntervalStyle, search_path"}}});
  auto client = pooler.connect(
      {.parameters = {{"options", "-c TimeZone=Asia/Tokyo -c work_mem=9MB --search-path=shop"}}});
  EXPECT_EQ(client.sql("SHOW timezone; SHOW work_mem; SHOW search_path"), "Asia/Tokyo,4MB,shop");
  EXPECT_EQ(login_refusal(pooler, {.parameters = {{"options", "-e"}}}), "");
}

TEST(Effect, TheGreetingCarriesTheNoticeAndTheClientsAddress) {
  const Pooler pooler(
      {.settings = {{"login_notify_message", "be kind"}, {"application_name_add_host", "1"}}});
  auto client = pooler.connect({.parameters = {{"application_name", "shop"}}});
  EXPECT_PRED2(contains, client.greeting().text(), "be kind");
  EXPECT_PRED2(contains, client.sql("SHOW application_name"), "shop - 127.0.0.1:");
}

TEST(Effect, SimpleQueriesCanBeBanned) {
  for (const auto* mode : {"session", "transaction"}) {
    const Pooler pooler({.settings = {{"disable_pqexec", "1"}, {"pool_mode", mode}}});
    auto client = pooler.connect();
    EXPECT_EQ(client.exchange(msg::extended("SELECT 1") + msg::sync()).rows(), "1");
    EXPECT_PRED2(contains, client.query("SELECT 1").error(), "PQexec disallowed") << mode;
  }
}

TEST(Effect, EachLimitOnAClientNamesItself) {
  const std::string sync = msg::sync();
  const std::tuple<const char*, const char*, Strings> cases[] = {
      {"max_client_statements",
       "1",
       {msg::parse("a", "SELECT 1") + sync, msg::parse("b", "SELECT 2") + sync}},
      {"max_client_channels", "1", {msg::query("LISTEN a"), msg::query("LISTEN b")}},
      {"max_client_settings", "1", {msg::query("SET a.a = 1"), msg::query("SET a.b = 1")}},
      {"max_statement_size",
       "1kB",
       {msg::query("SELECT 1"), msg::query("SELECT 1" + std::string(2000, ' '))}},
      {"max_buffered_bytes",
       "1MB",
       {msg::query("SELECT 1"), msg::query("SELECT 1" + std::string(8 << 20, ' '))}}};
  for (const auto& [setting, limit, requests] : cases) {
    Pooler pooler({.settings = {{setting, limit}}});
    auto client = pooler.connect();
    EXPECT_EQ(client.exchange(requests[0]).error(), "") << setting;
    EXPECT_PRED2(contains, client.exchange(requests[1]).error(), setting);
    pooler.expect_settled();
  }
}

TEST(Effect, ResetAndCheckQueriesRun) {
  const Parameters cases[] = {
      {{"server_reset_query", "INSERT INTO t VALUES (1)"}, {"server_reset_query_always", "1"}},
      {{"server_check_query", "INSERT INTO t VALUES (1)"}, {"server_check_delay", "0.01"}}};
  Postgres::shared().setup("CREATE TABLE t (i int)");
  for (const Parameters& settings : cases) {
    Postgres::shared().sql("DELETE FROM t");
    const Pooler pooler(pool_of(1, settings));
    auto client = pooler.connect();
    await(settings.begin()->first, [&] { return client.sql("SELECT count(*) FROM t") != "0"; });
  }
}

TEST(Effect, FastCloseEndsASessionOnAnOutdatedServerAfterItsTransaction) {
  Pooler pooler({.settings = {{"pool_mode", "session"}, {"server_fast_close", "1"}}});
  auto client = hold_backend(pooler);
  pooler.console("RECONNECT");
  EXPECT_EQ(client.sql("SELECT 1; COMMIT"), "1");
  EXPECT_TRUE(client.read_until().closed());
}

TEST(Effect, ADatabaseHasItsOwnLifetimeAndAnEmptyPoolIsForgotten) {
  Pooler pooler({.settings = {{"pool_idle_timeout", "0.05"}}, .database = "server_lifetime=0.05"});
  pooler.connect().sql("SELECT 1");
  EXPECT_TRUE(
      wait_until([&] { return pooler.console("SHOW POOLS").where("database", "test").empty(); }));
}

TEST(Effect, ARejectedLoginIsRetriedOnlyAfterThePauseOrForANewClient) {
  const Relay relay(Postgres::shared().port());
  Pooler pooler({.settings = {{"server_login_retry", "600"}}, .server_port = relay.port()});
  std::array clients{pooler.connect(), pooler.connect(), pooler.connect()};
  const int before = relay.connections_accepted();
  pooler.options().database = "dbname=absent";
  pooler.reload();
  for (Client& client : clients) EXPECT_PRED2(contains, client.query("SELECT 1").error(), "absent");
  EXPECT_EQ(relay.connections_accepted(), before + 1);
  EXPECT_PRED2(contains, login_refusal(pooler), "absent");
  EXPECT_EQ(relay.connections_accepted(), before + 2);
}

TEST(Effect, SuspendDropsAClientThatStaysBusy) {
  Pooler pooler({.settings = {{"suspend_timeout", "0.05"}}});
  auto client = pooler.connect();
  client.send(msg::query("SELECT pg_sleep(60)"));
  Postgres::shared().await_backends("wait_event = 'PgSleep'", 1);
  pooler.console("SUSPEND");
  pooler.console("RESUME");
  EXPECT_PRED2(contains, client.read_until().error(), "suspend_timeout");
}

TEST(Effect, ScramUsesTheConfiguredIterations) {
  const Pooler pooler({.settings = {{"auth_type", "scram-sha-256"}, {"scram_iterations", "77"}},
                       .userlist = userlist_of({{"app", "secret"}})});
  for (const auto* user : {"app", "stranger"}) {
    auto client = Client::unstarted(pooler.port());
    client.start({user});
    const std::string first = "n,,n=,r=nonce";
    client.send(msg::frame('p', std::string("SCRAM-SHA-256") + '\0' +
                                    msg::int32(static_cast<int>(first.size())) + first));
    EXPECT_TRUE(client.read().body.ends_with(",i=77")) << user;
  }
}

TEST(Effect, ConffileNamesTheNextReloadsFileAndIncludesAreFollowed) {
  Pooler pooler({.settings = {{"conffile", "{dir}/next.ini"}},
                 .files = {{"next.ini", "%include {dir}/pgbraid.ini\n" + alias_of_test("next")}}});
  EXPECT_PRED2(contains, login_refusal(pooler, {"app", "next"}), "no such database");
  pooler.reload();
  EXPECT_EQ(login_refusal(pooler, {"app", "next"}), "");
}

TEST(Effect, SettingsWithNoObjectSaySo) {
  const Parameters unused = {{"job_name", "a"},     {"service_name", "a"},
                             {"pkt_buf", "9000"},   {"track_extra_parameters", "a"},
                             {"sbuf_loopcnt", "1"}, {"dns_zone_check_period", "1"},
                             {"resolv_conf", "a"}};
  const Pooler pooler({.settings = unused});
  for (const auto& [setting, value] : unused) pooler.await_log(setting + " has no effect");
}

TEST(Effect, TlsVersionsAndCiphersAreThoseConfigured) {
  Authority authority;
  const std::string stem = authority.issue("both");
  authority.share();
  const Postgres server(
      {.settings =
           fmt::format("ssl = on\nssl_cert_file = '{0}.crt'\nssl_key_file = '{0}.key'", stem)});
  const std::tuple<const char*, const char*, const char*> cases[] = {
      {"tlsv1.2", "_tls_ciphers", "ECDHE-ECDSA-AES128-GCM-SHA256"},
      {"tlsv1.3", "_tls13_ciphers", "TLS_CHACHA20_POLY1305_SHA256"}};
  for (const auto& [version, list, cipher] : cases) {
    Parameters settings = {{"client_tls_sslmode", "require"},
                           {"client_tls_cert_file", stem + ".crt"},
                           {"client_tls_key_file", stem + ".key"},
                           {"client_tls_ecdhcurve", "prime256v1"}};
    for (const std::string side : {"client", "server"})
      settings.insert({{side + "_tls_protocols", version}, {side + list, cipher}});
    const Pooler pooler({.settings = settings, .server_port = server.port()});
    expect_logins(pooler, {{"sslmode=require", cipher}},
                  "SELECT cipher FROM pg_stat_ssl WHERE pid = pg_backend_pid()");
    const Outcome seen = run({{"openssl", "s_client", "-brief", "-starttls", "postgres", "-connect",
                               fmt::format("127.0.0.1:{}", pooler.port())}});
    EXPECT_PRED2(contains, seen.output, cipher);
    EXPECT_PRED2(contains, seen.output, "prime256v1");
  }
}

TEST(Effect, TheUnixSocketHasItsModeAndGroup) {
  const gid_t group = geteuid() == 0 ? 65534 : getegid();
  const Pooler pooler(
      {.settings = {{"unix_socket_mode", "0660"}, {"unix_socket_group", std::to_string(group)}}});
  struct stat file{};
  stat((pooler.directory() / fmt::format(".s.PGSQL.{}", pooler.port())).c_str(), &file);
  EXPECT_EQ(file.st_mode & 0777, 0660U);
  EXPECT_EQ(file.st_gid, group);
}

template <typename Value = int>
Value socket_option(const Socket& socket, int level, int name) {
  Value value{};
  socklen_t size = sizeof value;
  getsockopt(socket.descriptor(), level, name, &value, &size);
  return value;
}

// The options of the listener and of each TCP connection, in the order of their descriptors.
// Nothing if this machine does not let one process look at another's sockets.
std::optional<Strings> tcp_options_of(Pooler& pooler) {
  const Socket process(static_cast<int>(syscall(SYS_pidfd_open, pooler.process().pid(), 0)));
  Strings seen;
  for (int fd = 0; fd < 200; ++fd) {
    const Socket copy(static_cast<int>(syscall(SYS_pidfd_getfd, process.descriptor(), fd, 0)));
    if (fd == 0 && !copy.open()) return std::nullopt;
    if (socket_option(copy, SOL_SOCKET, SO_PROTOCOL) != IPPROTO_TCP) continue;
    const auto tcp = [&](int name) { return socket_option(copy, IPPROTO_TCP, name); };
    // For a listener, the kernel reports the backlog in tcpi_sacked.
    const auto info = socket_option<tcp_info>(copy, IPPROTO_TCP, TCP_INFO);
    seen.push_back(
        info.tcpi_state == TCP_LISTEN
            ? fmt::format("{} {}", info.tcpi_sacked, tcp(TCP_DEFER_ACCEPT) > 0)
            : fmt::format("{} {} {} {} {} {}", socket_option(copy, SOL_SOCKET, SO_KEEPALIVE),
                          tcp(TCP_KEEPIDLE), tcp(TCP_KEEPINTVL), tcp(TCP_KEEPCNT),
                          tcp(TCP_USER_TIMEOUT), socket_option(copy, SOL_SOCKET, SO_SNDBUF) / 2));
  }
  return seen;
}

TEST(Effect, TcpSettingsReachTheSocketsOfBothSides) {
  Pooler pooler(pool_of(1, {{"tcp_keepidle", "41"},
                            {"tcp_keepintvl", "42"},
                            {"tcp_keepcnt", "43"},
                            {"tcp_user_timeout", "44000"},
                            {"tcp_socket_buffer", "45000"},
                            {"listen_backlog", "46"},
                            {"metrics_port", "0"}}));
  const auto client = hold_backend(pooler);
  const auto seen = tcp_options_of(pooler);
  if (!seen) GTEST_SKIP() << "cannot look at another process's sockets";
  EXPECT_EQ(*seen, (Strings{"46 true", "1 41 42 43 44000 45000", "1 41 42 43 44000 45000"}));
}

TEST(Effect, ByDefaultServersAreProbedAndTheBacklogIsLong) {
  Pooler pooler(pool_of(1, {{"metrics_port", "0"}}));
  const auto client = hold_backend(pooler);
  const auto seen = tcp_options_of(pooler);
  if (!seen) GTEST_SKIP() << "cannot look at another process's sockets";
  const int backlog = std::min(4096, std::stoi(read_file("/proc/sys/net/core/somaxconn")));
  EXPECT_EQ(seen->front(), fmt::format("{} true", backlog));
  const auto is_probed = [](const std::string& one) { return one.starts_with("1 15 5 6 0 "); };
  EXPECT_EQ(std::count_if(seen->begin(), seen->end(), is_probed), 1);
}

TEST(Effect, MetricsListenOnlyWhereTold) {
  const Pooler pooler({.settings = {{"metrics_addr", "127.0.0.2"}}});
  EXPECT_FALSE(Socket::connect(pooler.metrics_port()).open());
  EXPECT_PRED2(contains, read_file("/proc/net/tcp"),
               fmt::format("0200007F:{:04X} 00000000:0000 0A", pooler.metrics_port()));
}

}  // namespace
}  // namespace pgbraid::test
