// Random stateful operations from several clients, each compared with its own direct connection.
// PGBRAID_TEST_SEED is the first seed and PGBRAID_TEST_ROUNDS says how many to try.
#include <array>
#include <random>

#include "harness/harness.h"
#include "harness/scenario.h"

namespace pgbraid::test {
namespace {

// In these, # stands for a random digit from 1 to 3. None can block or depend on timing.
constexpr std::array kRandomSql = {
    "SET work_mem = '#MB'",
    "SET LOCAL work_mem = '1#MB'",
    "SET app.tenant = #",
    "SELECT set_config('app.tenant', '#', true)",
    "SELECT set_tenant(#)",
    "SET search_path = s#, public",
    "SET TimeZone = 'Etc/GMT+#'",
    "SET application_name = 'name#'",
    "SET default_transaction_read_only = on",
    "SET ROLE alice",
    "RESET ROLE",
    "RESET work_mem",
    "RESET ALL",
    "DISCARD ALL",
    "BEGIN",
    "BEGIN",
    "COMMIT",
    "COMMIT",
    "COMMIT",
    "ROLLBACK",
    "ROLLBACK",
    "SAVEPOINT p",
    "ROLLBACK TO p",
    "SELECT 1/0",
    "PREPARE s# AS SELECT #",
    "EXECUTE s#",
    "DEALLOCATE s#",
    "INSERT INTO entries VALUES (#)",
    "SELECT count(*), sum(i) FROM entries",
    "SELECT i FROM t",
};

// Only one client runs these, so that the pool stays small.
constexpr std::array kRandomPinningSql = {
    "SELECT pg_try_advisory_lock(#)",
    "SELECT pg_advisory_unlock(#)",
    "SELECT pg_advisory_unlock_all()",
    "CREATE TEMP TABLE tmp AS SELECT #",
    "TABLE tmp",
    "DROP TABLE tmp",
    "DECLARE c CURSOR WITH HOLD FOR SELECT generate_series(1, 9)",
    "FETCH # FROM c",
    "CLOSE ALL",
};

constexpr std::string_view kShowState =
    "SELECT current_user, coalesce(current_setting('app.tenant', true), ''), "
    "current_setting('work_mem'), current_setting('search_path'), current_setting('TimeZone')";

class RandomScenario : public Scenario {
 public:
  explicit RandomScenario(unsigned seed) : random_(seed) {
    given(R"(CREATE FUNCTION set_tenant(int) RETURNS text LANGUAGE sql AS
             $$SELECT set_config('app.tenant', $1::text, false)$$;
             CREATE TABLE entries (i int); CREATE TABLE t AS SELECT 0 AS i;
             CREATE SCHEMA s1; CREATE TABLE s1.t AS SELECT 1 AS i;
             CREATE SCHEMA s2; CREATE TABLE s2.t AS SELECT 2 AS i;
             GRANT USAGE ON SCHEMA s1, s2 TO alice; GRANT ALL ON entries, t, s1.t, s2.t TO alice)");
    a.sql("SELECT 1").pins();
    b.login({.parameters = {{"options", "-c app.tenant=9 -c work_mem=9MB"}}});
    const std::array actors{&a, &b, &c};
    for (int i = 0; i < 150; ++i) add_step(*actors.at(below(actors.size()))).may_fail();
  }

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }

  std::string filled(std::string text) {
    for (char& letter : text) {
      if (letter == '#') letter = static_cast<char>('1' + below(3));
    }
    return text;
  }

  std::string statement(const Actor& actor) {
    const bool pinning = &actor == &a && below(3) == 0;
    return filled(pinning ? kRandomPinningSql.at(below(kRandomPinningSql.size()))
                          : kRandomSql.at(below(kRandomSql.size())));
  }

  Step& add_step(Actor& actor) {
    const auto first = statement(actor);
    const auto second = statement(actor);
    switch (below(12)) {
      case 0:
        return actor.sql(first + "; " + second);
      case 1:
        return actor.send(msg::extended(first) + msg::sync() + msg::query(second));
      case 2:
        return actor.prepare(filled("s#"), below(2) == 0 ? "SELECT i FROM t" : kShowState);
      case 3:
        return actor.run(filled("s#"));
      case 4:
        return actor.send(msg::close(filled("s#")) + msg::sync());
      case 5:
      case 6:
        return actor.sql(kShowState);
      case 7:
      case 8:
        return actor.extended(first);
      default:
        return actor.sql(first);
    }
  }

  std::mt19937 random_;
};

TEST(Property, EachClientSeesWhatItsOwnConnectionWould) {
  const auto first = std::stoul(environment("PGBRAID_TEST_SEED", "1"));
  const auto rounds = std::stoul(environment("PGBRAID_TEST_ROUNDS", "4"));
  for (auto seed = first; seed < first + rounds; ++seed) {
    Postgres::shared().wipe();
    ASSERT_NO_THROW(RandomScenario(static_cast<unsigned>(seed)).compare()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace pgbraid::test
