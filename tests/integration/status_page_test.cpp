#include <csignal>

#include "harness/browser.h"
#include "routing_support.h"

namespace pgbraid::test {
namespace {

// The selected cell's text changes each second, and so would be replaced.
void expect_selection_to_last(Browser& browser) {
  const std::string selected = browser.evaluate(
      "(getSelection().selectAllChildren(document.querySelector('#holders tbody tr')), "
      "getSelection())");
  EXPECT_PRED2(contains, selected, "idle in transaction");
  browser.await_value("document.querySelector('#holders .outdated') !== null", "true");
  EXPECT_EQ(browser.evaluate("getSelection()"), selected);
}

void expect_figures_to_fit_a_phone(Browser& browser) {
  browser.narrow(375);
  EXPECT_EQ(browser.evaluate("[document.documentElement, ...document.querySelectorAll('.scroll')]"
                             ".filter((box) => box.scrollWidth > box.clientWidth)"
                             ".map((box) => box.parentElement?.id ?? 'page')"),
            "");
}

void expect_freeze_to_show(Browser& browser, Pooler& pooler) {
  pooler.signal(SIGSTOP);
  const bool shown =
      wait_until([&] { return contains(browser.evaluate("document.title"), "does not answer"); });
  pooler.signal(SIGCONT);
  EXPECT_TRUE(shown);
  browser.await_value("document.querySelector('.line').getAttribute('d').split('M').length > 2",
                      "true");
}

TEST(StatusPage, ShowsThePoolWithNamesAsTextAndNoSecretOrSql) {
  if (environment("PGBRAID_TEST_WORKERS", "1") != "1") GTEST_SKIP() << "runs with one worker";
  PoolerOptions options = pool_of(1, {{"metrics_check_servers", "1"}});
  options.more = fmt::format(
      "s0 = host=127.0.0.1 port={0} dbname=test user=app password=classified\n"
      "s1 = host=127.0.0.1 port={0} dbname=test\n"
      "app = shards=s0,s1 tenant_from=app.tenant_id\n",
      Postgres::shared().port());
  options.userlist += "\"carol\" \"classified\"\n";
  Pooler pooler(options);
  Client tenant = pooler.connect(tenant_login("<b>acme</b>"));
  tenant.sql("SELECT 'classified', pg_sleep(0)");
  Client holder = pooler.connect(tenant_login("\u202e" + std::string(120, 'W')));
  holder.sql("BEGIN; SELECT txid_current(), 'classified'");
  Client pinned = pooler.connect({.parameters = {{"application_name", "<img src=x alt=\"&\">"}}});
  pinned.sql("SELECT pg_advisory_lock(1), 'classified' AS classified");

  Browser browser(fmt::format("http://127.0.0.1:{}/", pooler.metrics_port()));
  browser.await_value("document.querySelector('.line').getAttribute('d')", "h0");
  // A client waits behind pins for only a few seconds, which a browser may take to start.
  Client waiter = pooler.connect();
  waiter.send(msg::query("SELECT 'classified'"));
  browser.await_value("document.title", "1 client is waiting");
  const std::string page = browser.evaluate("document.documentElement.outerHTML");
  for (const char* part :
       {">active<", "<title>⚠ 1 client is waiting", "<section id=\"holders\">",
        "\\xe2\\x80\\xaeWWW",
        "1 client is waiting for test as app: 1 of 1 backend in use is pinned",
        "<strong>1</strong>", "class=\"line\" d=\"M", "<section id=\"pools\">",
        "<section id=\"tenants\">", "<section id=\"shards\">", "<section id=\"pins\">",
        ">on its shards<", ">&lt;b&gt;acme&lt;/b&gt;", ">&lt;img src=x alt=\"&amp;\"&gt;<"}) {
    EXPECT_PRED2(contains, page, part);
  }
  for (const char* part : {"<b>", "<img src=x", "NaN", "undefined", "\u202e"}) {
    EXPECT_FALSE(contains(page, part)) << part << " in " << page;
  }
  const std::string served = page + pooler.get("/status.json").body + pooler.get("/metrics").body;
  for (const char* part : {"classified", "SELECT", "pg_sleep"}) {
    EXPECT_FALSE(contains(served, part)) << part;
  }
  expect_selection_to_last(browser);
  expect_figures_to_fit_a_phone(browser);
  pooler.console("SET metrics_show_sql = 1");
  EXPECT_PRED2(contains, pooler.get("/status.json").body, "SELECT txid_current(), ?");
  expect_freeze_to_show(browser, pooler);
}

void await_reason(const Pooler& pooler, const std::string& sentence) {
  std::string status;
  EXPECT_TRUE(wait_until([&] {
    status = pooler.get("/status.json").body;
    return contains(status, sentence);
  })) << sentence
      << " is not in " << status;
}

constexpr const char* kGreen = R"("health":"good")";

TEST(StatusPage, BlamesALongTransactionAsDoesTheLog) {
  const Pooler pooler(pool_of(1));
  Client slow = hold_backend(pooler);
  slow.send(msg::query("SELECT pg_sleep(60)"));
  Client waiter = pooler.connect();
  waiter.send(msg::query("SELECT 1"));
  await_reason(pooler, "test as app: 1 of 1 backend in use is in a long transaction");
  pooler.await_log(
      "WARNING 1 client is waiting for test as app: 1 of 1 backend in use is in a long");
  slow.cancel();
  slow.read_until();
  slow.sql("ROLLBACK");
  waiter.read_until();
  const std::string log = pooler.log();
  EXPECT_EQ(log.find("is waiting for"), log.rfind("is waiting for"));
}

TEST(StatusPage, BlamesALoudTenant) {
  PoolerOptions options = pool_of(1);
  options.database = "tenant_from=app.tenant_id";
  const Pooler pooler(options);
  std::vector<Client> clients;
  for (const char* tenant : {"loud", "loud", "loud", "quiet"}) {
    clients.push_back(pooler.connect(tenant_login(tenant, "test")));
  }
  clients.front().send(msg::query("SELECT pg_sleep(60)"));
  Postgres::shared().await_backends("wait_event = 'PgSleep'", 1);
  for (std::size_t i = 1; i < clients.size(); ++i) clients[i].send(msg::query("SELECT 1"));
  await_reason(pooler,
               "3 clients are waiting for test as app: tenant loud holds 1 backend and "
               "has 2 waiting.");
  clients.front().cancel();
}

TEST(StatusPage, CountsLoginsThatKillHoldsAsWaiting) {
  Pooler pooler;
  pooler.console("KILL test");
  std::vector<Client> held;
  while (held.size() < 2) {
    held.push_back(Client::unstarted(pooler.port()));
    held.back().send(msg::startup({{"user", "app"}, {"database", "test"}}));
  }
  await_reason(pooler, "2 clients are waiting for test as app: the database is paused.");
  held.pop_back();
  await_reason(pooler, "1 client is waiting");
  pooler.console("RESUME test");
  EXPECT_EQ(held.front().read_until().status(), 'I');
  EXPECT_EQ(pooler.pools("cl_waiting"), 0);
  EXPECT_EQ(pooler.pools("cl_active"), 1);
}

TEST(StatusPage, FollowsAServerThatNoClientIsUsing) {
  Postgres server;
  PoolerOptions options = pool_of(2, {{"metrics_check_servers", "1"}, {"server_login_retry", "0"}});
  options.server_port = server.port();
  Pooler pooler(options);
  Client client = pooler.connect();
  await_reason(pooler, kGreen);
  const auto down = [&] {
    return pooler.metric("pgbraid_server_down") + pooler.metric("pgbraid_host_down");
  };
  server.stop();
  await_reason(pooler, "of test is down: Connection refused");
  EXPECT_EQ(down(), 2);
  // A login that fails leaves its mark on the pool, and no client comes to clear it.
  Client::unstarted(pooler.port()).send(msg::startup({{"user", "app"}, {"database", "test"}}));
  pooler.await_log("server login failed");
  server.start();
  await_reason(pooler, kGreen);
  EXPECT_EQ(down(), 0);
  EXPECT_FALSE(contains(server.log(), "startup packet"));
}

TEST(StatusPage, ReadingItCannotLoadAServerThatIsFull) {
  Postgres& server = Postgres::shared();
  server.sql("ALTER ROLE app CONNECTION LIMIT 0");
  PoolerOptions options = pool_of(1, {{"metrics_check_servers", "1"}});
  constexpr int kPools = 12;
  for (int i = 0; i < kPools; ++i)
    options.more += fmt::format("d{} = host=127.0.0.1 port={} dbname=test\n", i, server.port());
  Pooler pooler(options);
  for (int i = 0; i < kPools; ++i) {
    const std::string name = fmt::format("d{}", i);
    Client client = Client::unstarted(pooler.port());
    client.send(msg::startup({{"user", "app"}, {"database", name}}));
    await("a failed login", [&] { return contains(pooler.log(), name + "/app@(unconnected)"); });
  }
  await("quiet pools", [&] { return pooler.pools("cl_waiting") + pooler.pools("sv_login") == 0; });

  const std::size_t start = server.log().size();
  const auto refusals = [&] {
    const std::string log = server.log().substr(start);
    return std::ranges::count(log, '\n');
  };
  const auto began = std::chrono::steady_clock::now();
  await("two checks", [&] { return pooler.get("/metrics").status == 200 && refusals() >= 2; });
  const auto counted = refusals();
  EXPECT_LE(counted,
            2 + (std::chrono::steady_clock::now() - began) / std::chrono::milliseconds(500));
  server.sql("ALTER ROLE app CONNECTION LIMIT -1");
  await_reason(pooler, kGreen);
}

TEST(StatusPage, GivesAServersErrorUnderItsShardsName) {
  PoolerOptions options;
  options.more = fmt::format(
      "s0 = host=127.0.0.1 port={0} dbname=test\n"
      "s1 = host=127.0.0.1 port={0} dbname=absent\n"
      "app = shards=s0,s1 tenant_from=app.tenant_id\n[tenants]\nlost = shard=s1\n",
      Postgres::shared().port());
  const Pooler pooler(options);
  pooler.connect(tenant_login("lost")).query("SELECT * FROM pg_class, t");
  await_reason(pooler,
               R"(reach shard s1 of app as app failed: database \"absent\" does not exist)");
}

TEST(StatusPage, IsNotGreenWhileClientsAreHeldBackRefusedOrTimedOut) {
  Pooler pooler(pool_of(1, {{"max_client_conn", "2"}}));
  for (const auto& [command, undo, sentence] :
       {std::tuple{"PAUSE", "RESUME", "The pooler is paused"},
        {"PAUSE test", "RESUME test", "Requests for test are paused"},
        {"DISABLE test", "ENABLE test", "Logins to test are refused"}}) {
    pooler.console(command);
    await_reason(pooler, sentence);
    pooler.console(undo);
    await_reason(pooler, kGreen);
  }
  const Client holder = hold_backend(pooler, {.parameters = {{"application_name", "billing"}}});
  await_reason(pooler, "The pool of test as app is full");
  await_reason(pooler, R"("application":"billing")");
  Client waiter = pooler.connect();
  await_reason(pooler, "max_client_conn is reached");
  EXPECT_PRED2(contains, Client::unstarted(pooler.port()).start().error(), "max_client_conn");
  pooler.console("SET query_wait_timeout = 0.05");
  waiter.query("SELECT 1");
  await_reason(pooler, "1 login was refused in the last 30 s (max_client_conn)");
  await_reason(pooler, "1 client timed out in the last 30 s (query_wait_timeout)");
  EXPECT_EQ(pooler.metric("pgbraid_login_refusals_total", "reason=\"max_client_conn\""), 1);
  EXPECT_EQ(pooler.metric("pgbraid_timeouts_total"), 1);
}

TEST(StatusPage, BlamesAServerThatIsDown) {
  const Port closed;
  const Pooler pooler({.server_port = closed.number()});
  Client waiter = Client::unstarted(pooler.port());
  waiter.send(msg::startup({{"user", "app"}, {"database", "test"}}));
  await_reason(pooler, "the server is down or refusing connections");
}

}  // namespace
}  // namespace pgbraid::test
