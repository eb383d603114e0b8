#include <unistd.h>

#include "routing_support.h"

namespace pgbraid::test {
namespace {

// The status page as a browser holds it after a few polls. Only loopback can be reached.
std::string rendered_page(const Pooler& pooler) {
  const TempDir profile;
  Strings arguments = {"chromium",
                       "--headless",
                       "--disable-gpu",
                       "--disable-quic",
                       "--no-first-run",
                       "--disable-background-networking",
                       "--disable-component-update",
                       "--disable-sync",
                       "--disable-dev-shm-usage",
                       "--no-proxy-server",
                       "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                       "--user-data-dir=" + profile.path(),
                       "--virtual-time-budget=5000",
                       "--dump-dom",
                       fmt::format("http://127.0.0.1:{}/", pooler.metrics_port())};
  if (geteuid() == 0) arguments.emplace_back("--no-sandbox");  // Or it refuses to start.
  return must_run({arguments, {"XDG_CONFIG_HOME=" + profile.path()}});
}

TEST(StatusPage, ShowsThePoolWithNamesAsTextAndNoSecretOrSql) {
  if (environment("PGBRAID_TEST_WORKERS", "1") != "1") GTEST_SKIP() << "runs with one worker";
  PoolerOptions options = pool_of(1);
  options.more = fmt::format(
      "s0 = host=127.0.0.1 port={0} dbname=test user=app password=classified\n"
      "s1 = host=127.0.0.1 port={0} dbname=test\n"
      "app = shards=s0,s1 tenant_from=app.tenant_id\n",
      Postgres::shared().port());
  options.userlist += "\"carol\" \"classified\"\n";
  Pooler pooler(options);
  Client tenant = pooler.connect(tenant_login("<b>acme</b>"));
  tenant.sql("SELECT 'classified', pg_sleep(0)");
  Client pinned = pooler.connect({.parameters = {{"application_name", "<img src=x alt=\"&\">"}}});
  pinned.sql("CREATE TEMP TABLE classified AS SELECT 'classified'::text");
  Client waiter = pooler.connect();
  waiter.send(msg::query("SELECT 'classified'"));
  pooler.await_pools("cl_waiting", 1);

  const std::string page = rendered_page(pooler);
  for (const char* part :
       {">active<", "1 client is waiting for test as app: 1 of 1 backend in use is pinned",
        "<strong>1</strong>", "class=\"line\" d=\"M", "<section id=\"pools\">",
        "<section id=\"tenants\">", "<section id=\"shards\">", "<section id=\"pins\">",
        ">on its shards<", ">&lt;b&gt;acme&lt;/b&gt;", ">&lt;img src=x alt=\"&amp;\"&gt;<"}) {
    EXPECT_PRED2(contains, page, part);
  }
  for (const char* part : {"<b>", "<img src=x", "NaN", "undefined"}) {
    EXPECT_FALSE(contains(page, part)) << part << " in " << page;
  }
  const std::string served = page + pooler.get("/status.json").body + pooler.get("/metrics").body;
  for (const char* part : {"classified", "SELECT", "pg_sleep"}) {
    EXPECT_FALSE(contains(served, part)) << part;
  }
}

void await_reason(const Pooler& pooler, const std::string& sentence) {
  std::string status;
  EXPECT_TRUE(wait_until([&] {
    status = pooler.get("/status.json").body;
    return contains(status, sentence);
  })) << sentence
      << " is not in " << status;
}

TEST(StatusPage, BlamesALongTransaction) {
  const Pooler pooler(pool_of(1));
  Client slow = hold_backend(pooler);
  slow.send(msg::query("SELECT pg_sleep(60)"));
  Client waiter = pooler.connect();
  waiter.send(msg::query("SELECT 1"));
  await_reason(pooler, "test as app: 1 of 1 backend in use is in a long transaction");
  slow.cancel();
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

TEST(StatusPage, BlamesAServerThatIsDown) {
  const Port closed;
  const Pooler pooler({.server_port = closed.number()});
  Client waiter = Client::unstarted(pooler.port());
  waiter.send(msg::startup({{"user", "app"}, {"database", "test"}}));
  await_reason(pooler, "the server is down or refusing connections");
}

}  // namespace
}  // namespace pgbraid::test
