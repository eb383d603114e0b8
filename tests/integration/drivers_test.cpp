// Real drivers. Each program in tests/drivers prints a transcript, which must be the same through
// a transaction pool as directly.

#include "harness/harness.h"

namespace pgbraid::test {
namespace {

class Drivers : public testing::Test {
 protected:
  void SetUp() override {
    if (built_.empty()) GTEST_SKIP() << "PGBRAID_TEST_DRIVERS is not set";
    if (environment("PGBRAID_TEST_WORKERS", "1") != "1") GTEST_SKIP() << "runs with one worker";
  }

  static std::string source(const std::string& name) {
    return PGBRAID_SOURCE_DIR "/tests/drivers/" + name;
  }

  // `landmark` is part of a right transcript, so that two empty or broken ones do not pass.
  void compare(const Strings& program, std::string_view landmark) const {
    renew_database();
    const auto direct = play(program, Postgres::shared().port());
    ASSERT_EQ(direct.status, 0) << direct.output;
    ASSERT_TRUE(contains(direct.output, landmark)) << direct.output;

    renew_database();
    Pooler pooler(pool_of(3, {{"min_pool_size", "3"}, {"server_round_robin", "1"}}));
    open_every_backend(pooler);
    const auto pooled = play(program, pooler.port());
    EXPECT_EQ(pooled.status, 0);
    EXPECT_EQ(pooled.output, direct.output);
    pooler.expect_settled();
  }

  const std::string built_ = environment("PGBRAID_TEST_DRIVERS");

 private:
  static void renew_database() {
    auto& postgres = Postgres::shared();
    postgres.wipe();
    postgres.sql("SELECT lo_unlink(oid) FROM pg_largeobject_metadata");
    postgres.setup(read_file(source("schema.sql")));
  }

  // Then each transaction gets another backend than the last.
  static void open_every_backend(const Pooler& pooler) {
    for (Client holders[] = {hold_backend(pooler), hold_backend(pooler), hold_backend(pooler)};
         auto& holder : holders) {
      holder.sql("COMMIT");
    }
    auto client = pooler.connect();
    await("the backend to change", [&client] {
      const auto first = client.sql("SELECT pg_backend_pid()");
      return client.sql("SELECT pg_backend_pid()") != first;
    });
  }

  [[nodiscard]] Outcome play(const Strings& program, int port) const {
    const TempDir scratch;
    return run({program,
                {"PGHOST=127.0.0.1", "PGPORT=" + std::to_string(port), "PGUSER=app",
                 "PGDATABASE=test", "PGSSLMODE=disable", "TMPDIR=" + scratch.path(),
                 "PATH=" + Postgres::program("") + ":" + environment("PATH"),
                 "NODE_PATH=" + built_ + "/node_modules", "PYTHONUNBUFFERED=1", "PYTHONUTF8=1"}},
               2 * kPatience);
  }
};

// Debian's Python, by its full name, as only that one sees Debian's drivers.
TEST_F(Drivers, Psycopg) {
  compare({"/usr/bin/python3", source("with_psycopg.py")}, "tenants ('anvil,rocket',) ('nut',)");
}

TEST_F(Drivers, Asyncpg) {
  compare({"/usr/bin/python3", source("with_asyncpg.py")}, "['anvil,rocket', 'nothing', 'nut',");
}

TEST_F(Drivers, Jdbc) {
  compare({"java", "-XX:TieredStopAtLevel=1", "-cp", built_ + ":/usr/share/java/postgresql.jar",
           "WithJdbc"},
          "[cancelled, 57014, [anvil,rocket]]");
}

TEST_F(Drivers, Pgx) { compare({built_ + "/with_go", "pgx"}, "stale, then cured 0A000 [1 2]"); }

TEST_F(Drivers, DatabaseSql) { compare({built_ + "/with_go", "sql"}, "tenant nut nothing"); }

TEST_F(Drivers, NodePostgres) {
  compare({"node", source("with_node.js")}, R"(claimed [{"name":"job"}] [])");
}

TEST_F(Drivers, Pdo) { compare({"php", source("with_pdo.php")}, "ids 7 8 7"); }

TEST_F(Drivers, DumpAndRestore) { compare({source("with_pg_dump.sh")}, "bolt\tnut"); }

}  // namespace
}  // namespace pgbraid::test
