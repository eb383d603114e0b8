// A READ COMMITTED transaction that has only read holds no backend, and its client cannot tell.
#include <csignal>

#include "integration/batching_support.h"

namespace pgbraid::test {
namespace {

class Backendless : public Batching {
 protected:
  // Each worker learns for itself which settings a server accepts.
  Backendless() : Batching({{"batch_reads", "always"}, {"workers", "1"}}) {
    pooler.connect().sql("SET app.tenant = 1; SET app.actor = 1");  // The pooler learns the names.
    await_tripwire(pooler, "TABLE other");
  }

  static Strings queries(const Strings& texts) {
    Strings requests;
    for (const std::string& text : texts) requests.push_back(msg::query(text));
    return requests;
  }

  // Every reply must be that of a direct connection. Returns whether the client held a backend
  // after each request, as a string of 0 and 1.
  std::string play(const Strings& requests) {
    Client direct(server.port());
    Strings expected;
    for (const std::string& request : requests) expected.push_back(direct.exchange(request).text());
    server.setup("UPDATE counter SET n = 0");
    auto client = pooler.connect();
    std::string held;
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const Reply reply = client.exchange(requests[i]);
      EXPECT_EQ(reply.text(), expected[i]) << Message{'>', requests[i]}.text();
      const bool open = reply.status() != 'I' && server.backends("state LIKE 'idle in%'") > 0;
      held += open ? '1' : '0';
    }
    return held;
  }

  const std::string who =
      "SELECT concat(current_setting('app.tenant', true)), current_user FROM other";
};

TEST_F(Backendless, WhatFrameworksSendNeedsNoBackendBetweenReads) {
  EXPECT_EQ(
      play(queries(
          {"BEGIN",
           "SELECT set_config('app.tenant', '2', true), set_config('app.actor', 'u', true) AS u",
           who, "SAVEPOINT a", "SET LOCAL app.tenant = 0", who, "ROLLBACK TO a", who, "RELEASE a",
           "ROLLBACK", who})),
      "00000000000");
  EXPECT_EQ(play(queries({"START TRANSACTION READ ONLY",
                          "SET TRANSACTION ISOLATION LEVEL READ COMMITTED", who, "COMMIT"})),
            "0000");
  const std::string read = "SELECT v FROM t WHERE i = $1";
  EXPECT_EQ(
      play({msg::parse("named", read) + msg::sync(),
            msg::parse("", "BEGIN") + msg::bind("") + msg::execute() + msg::extended(read, {"1"}) +
                msg::sync(),
            msg::extended("SELECT set_config($1, $2, true)", {"app.tenant", "1"}) + msg::sync(),
            msg::run("named", {"2"}) + msg::extended(who) + msg::sync(),
            msg::extended("COMMIT") + msg::sync()}),
      "00000");
  EXPECT_EQ(pooler.metric("pgbraid_backendless_transactions_total"), 3);
}

TEST_F(Backendless, ARoleIsSetWithoutABackendOnceOneHasAcceptedIt) {
  if (server.major_version() < 14) GTEST_SKIP() << "it reports settings that have not changed";
  server.setup("GRANT SELECT ON other TO alice");
  const auto as = [this](const std::string& role) {
    return queries({"BEGIN", "SET LOCAL ROLE " + role, "SET LOCAL app.tenant = 1",
                    "SELECT count(*) FROM t", who, "COMMIT", who});
  };
  EXPECT_EQ(play(as("alice")), "0111100");
  EXPECT_EQ(play(as("alice")), "0000000");
  EXPECT_EQ(play(as("postgres")), "0111100");
  EXPECT_EQ(play(as("postgres")), "0111100");
}

TEST_F(Backendless, TheFirstStatementThatNeedsOneGetsTheWholeTransaction) {
  for (const char* needy :
       {"UPDATE counter SET n = n + 1 RETURNING n", "SELECT i FROM other FOR UPDATE",
        "SELECT now() = now() FROM other", "SELECT 'now'::timestamptz = 'now' FROM other",
        "SELECT txid_current() > 0", "DECLARE c CURSOR FOR TABLE other",
        "SELECT 1 / (i - 7) FROM other", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
        "RELEASE absent", "SAVEPOINT select", "SELECT length(v), v FROM blobs WHERE i > 3",
        "SET app.actor = 5"}) {
    EXPECT_EQ(play(queries({"BEGIN", "SET LOCAL app.tenant = 1", "SAVEPOINT a",
                            "SET LOCAL app.tenant = 2", who, needy, "ROLLBACK TO a", who, "COMMIT",
                            "TABLE counter", who})),
              "00000111000")
        << needy;
  }
  EXPECT_EQ(play(queries({"BEGIN", who, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "END"})),
            "0010");
  EXPECT_EQ(play(queries({"BEGIN READ ONLY", who, "UPDATE counter SET n = 1", "END"})), "0010");
  EXPECT_EQ(play({msg::query("BEGIN"),
                  msg::parse("", "TABLE t") + msg::bind("") + msg::execute("", 2) + msg::sync(),
                  msg::execute("", 2) + msg::sync(), msg::query("END")}),
            "0110");
}

TEST_F(Backendless, AHigherIsolationLevelKeepsItsSnapshot) {
  for (const char* begin :
       {"BEGIN ISOLATION LEVEL REPEATABLE READ", "BEGIN ISOLATION LEVEL SERIALIZABLE"}) {
    auto client = pooler.connect();
    client.sql(begin);
    client.sql("SELECT set_config('app.tenant', '1', true)");
    const std::string before = server.sql("UPDATE counter SET n = n + 1 RETURNING n - 1");
    EXPECT_EQ(client.sql("TABLE counter"), before);
    client.sql("COMMIT");
  }
}

TEST_F(Backendless, ACancelAbortsItUntilARollback) {
  auto client = pooler.connect();
  for (const auto* text : {"BEGIN", "SET LOCAL app.tenant = 2", "SAVEPOINT a"}) client.sql(text);
  for (const auto* rollback : {"ROLLBACK TO a", "ROLLBACK TO a; SELECT"}) {
    {
      auto holder = hold_backend(pooler);
      client.send(msg::query(who));
      pooler.await_pools("cl_waiting", 1);
      client.cancel();
      EXPECT_EQ(client.read_until().status(), 'E');
      EXPECT_EQ(client.query(who).code(), "25P02");
      holder.sql("COMMIT");
    }
    client.sql(rollback);
    EXPECT_EQ(client.sql(who), "2|app");
  }
}

TEST_F(Backendless, ItsOwnStatementTimeoutCoversTheQueue) {
  const Strings texts{"BEGIN", "SET LOCAL statement_timeout = 60"};
  play(queries(texts));
  auto client = pooler.connect();
  const auto holder = hold_backend(pooler);
  for (const std::string& text : texts) client.sql(text);
  EXPECT_EQ(client.query(who).code(), "57014");
}

TEST_F(Backendless, ASettingAcknowledgedForRoutingIsLeftToTheServer) {
  pooler.options().more = "sharded = shards=test tenant_from=app.tenant";
  pooler.reload();
  const auto outcome = [](Client client, const std::string& setting) {
    client.sql("BEGIN");
    std::string code = client.query("SET LOCAL " + setting).code();
    client.query("SET LOCAL app.tenant = 1");
    const std::string late_code = client.query("TABLE other").code();
    return (code.empty() ? late_code : code) + client.parameters().at("TimeZone");
  };
  for (const char* setting : {"TimeZone = 'Asia/Tokyo'", "lock_timeout = 'x'",
                              "transaction_isolation = 'serializable'"}) {
    EXPECT_EQ(outcome(pooler.connect({"app", "sharded"}), setting),
              outcome(Client(server.port()), setting));
  }
}

TEST_F(Backendless, ASetAndResetAroundARequestNeedNoServer) {
  auto client = pooler.connect({.parameters = {{"app.actor", "first"}}});
  {
    auto holder = hold_backend(pooler);
    for (const auto* text : {"SET app.tenant = 1", "SET app.actor = 2", "RESET app.tenant"})
      client.sql(text);
    EXPECT_EQ(client.query("RESET app.actor").text(),
              Client(server.port()).query("RESET app.actor").text());
    holder.sql("COMMIT");
  }
  EXPECT_EQ(client.sql("SELECT current_setting('app.tenant'), current_setting('app.actor')"),
            "|first");
}

// psycopg sends each statement of a pipeline as it comes, and a Flush when it wants the results.
TEST_F(Backendless, APipelineThatComesInPiecesIsBatched) {
  Strings replies;
  const auto before = batched();
  for (const int port : {server.port(), pooler.port()}) {
    Client client(port);
    client.send(msg::extended("SELECT v FROM t WHERE i = $1", {"1"}));
    pooler.console("SHOW VERSION");  // By now the pooler has seen the first piece.
    client.send(msg::extended("TABLE other") + msg::flush());
    replies.push_back(client.read_until('C', 2).text());
    replies.back() +=
        client.exchange(msg::extended("UPDATE other SET i = i / 0") + msg::sync()).text();
  }
  EXPECT_EQ(replies[1], replies[0]);
  EXPECT_EQ(batched(), before + 2);
}

TEST_F(Backendless, NotificationsWaitForItsEnd) {
  auto client = pooler.connect();
  auto witness = pooler.connect();
  client.sql("LISTEN news");
  witness.sql("LISTEN news");
  client.sql("BEGIN");
  server.sql("NOTIFY news");
  witness.read_until('A');
  EXPECT_EQ(client.query("TABLE other").types(), "TDCZ");
  const std::string end = client.query("COMMIT").types();
  EXPECT_PRED2(contains, end + client.query("").types(), "A");
}

TEST_F(Backendless, AShutdownLetsItFinish) {
  auto client = pooler.connect();
  auto late = pooler.connect();
  client.sql("BEGIN");
  client.sql("TABLE other");
  pooler.signal(SIGINT);
  await("the shutdown to begin", [&] { return late.query("TABLE other").closed(); });
  for (const auto* text : {"TABLE other", "UPDATE counter SET n = 5", "COMMIT"}) client.sql(text);
  EXPECT_EQ(pooler.process().wait(), 0);
  EXPECT_EQ(server.sql("TABLE counter"), "5");
}

TEST(BackendlessFailover, EndsItUnlessTheOperatorHasPaused) {
  Postgres server;
  server.setup("CREATE TABLE t AS SELECT 1 AS i");
  auto options = pool_of(1, {{"batch_reads", "always"}, {"server_login_retry", "0.05"}});
  options.server_port = server.port();
  Pooler pooler(options);
  for (const bool paused : {true, false}) {
    await_tripwire(pooler, "TABLE t");
    auto client = pooler.connect();
    client.sql("BEGIN");
    client.sql("TABLE t");
    if (paused) pooler.console("PAUSE");
    // Two runs of a server are told apart by the second in which they start.
    server.await_rows("SELECT now() > pg_postmaster_start_time() + '1 s'", "t");
    server.restart();
    if (paused) pooler.console("RESUME");
    EXPECT_EQ(client.query("TABLE t").code(), paused ? "" : "40001");
    client.sql("ROLLBACK");
    EXPECT_EQ(client.sql("TABLE t"), "1");
  }
}

}  // namespace
}  // namespace pgbraid::test
