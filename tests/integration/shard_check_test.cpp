// `pgbraid check` compares the shards of a database.
#include <set>

#include "manual_terminal.h"
#include "one_dsn_support.h"

namespace pgbraid::test {
namespace {

class ShardCheck : public OneDsn {
 protected:
  // Checks the manual's second step, or a variant of it.
  static Outcome check(const std::string& from = "app =", const std::string& to = "app =") {
    const manual::Terminal terminal(server->port());
    std::string ini = replaced(manual_block("sharding", "s1:0 tenant_from"),
                               "tenant_column=", "home_tables=jobs tenant_column=");
    ini = replaced(ini, from, to);
    ini = replaced(ini, "host=db1 dbname=saas", "host=127.0.0.1 port=5432 dbname=home user=app");
    ini = replaced(ini, "host=db2 dbname=saas", "host=127.0.0.1 port=5432 dbname=away user=app");
    terminal.write("pgbraid.ini", "[pgbouncer]\nauth_type = any\n" + ini);
    return terminal.attempt(manual_block("sharding", "pgbraid check"));
  }
};

TEST_F(ShardCheck, PrintsSqlThatInterleavesSequences) {
  Client home = direct("home");
  Client away = direct("away");
  home.sql("SELECT setval('issues_id_seq', 5000)");
  const Outcome before = check();
  EXPECT_NE(before.status, 0);
  EXPECT_PRED2(contains, before.output, "s0 and s1 have the same schema");
  // The home table's sequence is drawn on by one shard.
  EXPECT_PRED2(contains, before.output, "two shards: public.issues_id_seq\n");
  for (const auto& [name, shard] : {std::pair{"s0", &home}, {"s1", &away}}) {
    const std::size_t begin = before.output.find(fmt::format("-- On {}:", name));
    ASSERT_NE(begin, std::string::npos) << before.output;
    shard->sql(before.output.substr(begin, before.output.find("COMMIT;", begin) + 7 - begin));
  }
  const Outcome after = check();
  EXPECT_EQ(after.status, 0) << after.output;
  std::set<long> drawn;
  for (int i = 0; i < 20; ++i)
    drawn.insert(std::stol((i % 2 == 0 ? home : away).sql("SELECT nextval('issues_id_seq')")));
  EXPECT_EQ(drawn.size(), 20U);
  EXPECT_GT(*drawn.begin(), 5000);

  home.sql("ALTER SEQUENCE issues_id_seq INCREMENT 1 MAXVALUE 9999 RESTART 1");
  away.sql("ALTER SEQUENCE issues_id_seq INCREMENT 1 RESTART 10000");
  EXPECT_EQ(check().status, 0);
}

TEST_F(ShardCheck, NamesEachDifferenceOnce) {
  direct("home").sql("CREATE TABLE extra (id int PRIMARY KEY); CREATE INDEX by_id ON issues (id)");
  direct("away").sql(
      "ALTER TYPE status ADD VALUE 'late'; ALTER TABLE tenants ALTER issues TYPE bigint, ADD x "
      "int; "
      "CREATE SCHEMA pgbraid; CREATE TABLE pgbraid.fences (); INSERT INTO jobs DEFAULT VALUES");
  const Outcome outcome = check();
  EXPECT_NE(outcome.status, 0);
  for (const char* line :
       {"table public.extra is on s0 but not on s1", "index public.by_id is on s0 but not on s1",
        "column public.tenants.x is on s1 but not on s0", "type public.status differs",
        R"(column public.tenants.issues differs: s0 has "integer" and s1 has "bigint")",
        "the home table public.jobs has rows on s1"}) {
    EXPECT_PRED2(contains, outcome.output, line);
  }
  for (const char* noise : {"extra.id", "extra_pkey", "fences", "order of"})
    EXPECT_FALSE(contains(outcome.output, noise)) << outcome.output;
  EXPECT_PRED2(contains, check("=tenant_id", "=tenant").output, "no table on s0 has the column");
}

}  // namespace
}  // namespace pgbraid::test
