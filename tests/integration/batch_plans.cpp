// Batches keep statements on their backend. A kept one must answer as a fresh one would, even right
// after a change that did not pass through the pooler.
#include <fmt/core.h>
#include <fmt/format.h>

#include "integration/batching_support.h"

namespace pgbraid::test {
namespace {

class KeptPlans : public Batching {
 protected:
  // Sends the request until the server has long had a plan for it.
  void settle(const std::string& request) {
    int in_a_row = 0;
    await("the read to be batched again and again", [&] {
      const auto before = batched();
      EXPECT_EQ(client.exchange(request).code(), "");
      in_a_row = batched() > before ? in_a_row + 1 : 0;
      return in_a_row >= 10;
    });
  }

  // The change is made behind the pooler's back, and must alter the reply.
  void expect_noticed(const std::string& request, const std::string& change) {
    settle(request);
    const std::string before = direct.exchange(request).text();
    server.sql(change);
    const std::string pooled = client.exchange(request).text();
    const std::string after = direct.exchange(request).text();
    EXPECT_NE(after, before) << change;
    EXPECT_EQ(pooled, after) << change;
  }

  void on_both(const std::string& sql) {
    client.sql(sql);
    direct.sql(sql);
  }

  Client client = pooler.connect();
  Client direct{server.port()};
};

TEST_F(KeptPlans, AStatementServesManyBatchesButNotForEver) {
  const std::string read = "SELECT i FROM other WHERE i = 7";
  const auto parsed_after_a_read = [&] {
    client.sql(read);
    return client.sql(
        "SELECT prepare_time FROM pg_prepared_statement() WHERE statement ~ '^SELECT i FROM "
        "other'");
  };
  std::string first;
  await("two batches to share a statement", [&] {
    first = parsed_after_a_read();
    return !first.empty() && parsed_after_a_read() == first;
  });
  await("it to be parsed anew", [&] { return parsed_after_a_read() != first; });
}

TEST_F(KeptPlans, AReadOfPartitionsGetsNoGenericPlan) {
  if (server.sql("SHOW server_version_num") < "140000") GTEST_SKIP() << "plans are counted from 14";
  client.sql(R"(CREATE TABLE parts (i int) PARTITION BY LIST (i);
                CREATE TABLE part PARTITION OF parts DEFAULT)");
  for (int i = 1; i <= 8; ++i) {  // A generic plan would lock them all.
    client.sql(fmt::format("CREATE TABLE part{0} PARTITION OF parts FOR VALUES IN ({0})", i));
  }
  const auto read = msg::query("SELECT i FROM parts WHERE i = 1");
  settle(read);
  expect_direct_replies(Strings(8, read));
  EXPECT_EQ(client.sql("SELECT generic_plans FROM pg_prepared_statements WHERE statement ~ "
                       "'^SELECT i FROM parts'"),
            "0");
}

TEST_F(KeptPlans, ATableEarlierInTheSearchPathIsNoticed) {
  on_both("CREATE SCHEMA IF NOT EXISTS front; SET search_path = front, public");
  const std::string open = "; GRANT SELECT ON ALL TABLES IN SCHEMA front TO app";
  expect_noticed(msg::query("SELECT count(*) FROM other WHERE i = 7"),
                 "CREATE TABLE front.other (i int)" + open);
  client.sql("CREATE TABLE front.spare (n int)");
  expect_noticed(
      msg::extended("SELECT EXISTS (SELECT FROM counter WHERE n = $1)", {"0"}) + msg::sync(),
      "ALTER TABLE front.spare RENAME TO counter");
}

TEST_F(KeptPlans, NewColumnsAndParameterTypesAreNoticed) {
  on_both("SET TimeZone = 'UTC'");
  client.sql("CREATE TABLE events AS SELECT '2020-01-01 00:00'::timestamp AS at");
  expect_noticed(msg::query("SELECT count(*) FROM events WHERE at = '2020-01-01 02:00+02'"),
                 "SET TimeZone = 'UTC'; ALTER TABLE events ALTER at TYPE timestamptz");
  expect_noticed(msg::query("SELECT * FROM other"), "ALTER TABLE other ADD j int");
  expect_noticed(msg::query("SELECT * FROM other"), "ALTER TABLE other RENAME j TO k");
}

TEST_F(KeptPlans, ARenamedFieldIsNoticed) {
  client.sql("CREATE TYPE pair AS (a int, b int); CREATE TABLE pairs AS SELECT (1, 2)::pair AS p");
  expect_noticed(
      msg::query("SELECT (p).a FROM pairs"),
      "ALTER TYPE pair RENAME ATTRIBUTE a TO z; ALTER TYPE pair RENAME ATTRIBUTE b TO a");
}

TEST_F(KeptPlans, LosingTheBypassOfRowSecurityIsNoticedAmongFewRolesOrMany) {
  on_both("SET ROLE alice");
  for (const std::string roles : {"0", "250"}) {
    const std::string for_each = "DO $$ BEGIN FOR n IN 1.." + roles + " LOOP EXECUTE '";
    server.sql(for_each + "CREATE ROLE extra' || n; END LOOP; END $$; ALTER ROLE alice BYPASSRLS");
    expect_noticed(msg::query("SELECT count(*) FROM t"), "ALTER ROLE alice NOBYPASSRLS");
    server.sql(for_each + "DROP ROLE extra' || n; END LOOP; END $$");
  }
}

TEST_F(KeptPlans, LosingARoleIsNoticed) {
  server.sql(R"(
    CREATE ROLE managers; GRANT managers TO alice;
    CREATE POLICY everything ON t TO managers USING (true);
    CREATE SCHEMA closed; GRANT USAGE ON SCHEMA closed TO managers;
    CREATE TABLE closed.plans AS SELECT 1 AS i; GRANT SELECT ON closed.plans TO PUBLIC)");
  on_both("SET ROLE alice");
  expect_noticed(msg::query("SELECT count(*) FROM t"), "REVOKE managers FROM alice");
  server.sql("GRANT managers TO alice");
  expect_noticed(msg::query("SELECT i FROM closed.plans"), "REVOKE managers FROM alice");
  server.sql("DROP OWNED BY managers; DROP ROLE managers");
}

TEST_F(KeptPlans, AnErrorThatOnlyPlanningMeetsIsNotLost) {
  const auto divide = [](const char* by, const char* row) {
    return msg::extended("SELECT 100 / $1::int FROM other WHERE i = $2", {by, row}) + msg::sync();
  };
  settle(divide("1", "7"));
  EXPECT_EQ(direct.exchange(divide("0", "-1")).code(), "22012");
  EXPECT_EQ(client.exchange(divide("0", "-1")).code(), "22012");
}

TEST_F(KeptPlans, TheTimeInALiteralMovesOn) {
  const std::string read = "SELECT 'now'::timestamptz FROM other";
  settle(msg::query(read));
  const std::string earlier = client.sql(read);
  EXPECT_NE(client.sql(read), earlier);
}

TEST_F(KeptPlans, OutliveTheirRemovalAndTheirLimit) {
  const auto read = msg::query("SELECT i FROM other");
  for (const auto* removal :
       {"DEALLOCATE ALL", "DO $$BEGIN EXECUTE 'DEALLOC' || 'ATE ALL'; END$$"}) {
    settle(read);
    client.sql(removal);
    EXPECT_EQ(client.exchange(read).rows(), "7");
  }
  settle(read);
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < 3 * 150; ++i)
      ASSERT_EQ(client.sql(fmt::format("SELECT i + {} FROM other", i / 3)),
                std::to_string(7 + i / 3));
  }
  EXPECT_LT(std::stoi(client.sql("SELECT count(*) FROM pg_prepared_statements")), 128 + 30);
}

}  // namespace
}  // namespace pgbraid::test
