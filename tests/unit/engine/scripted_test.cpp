// Chosen scripts, each under several schedules.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "world.h"

namespace pgbraid::engine::test {
namespace {

// Comes between a client's transactions, and leaves things of its own under the same names.
const Part kNeighbour{
    "P s1 SELECT 21 FROM t|S|wait|Q SET app.a TO 'c2a'|wait|Q PREPARE s2 AS SELECT 22 FROM t|wait|"
    "Q SELECT 23 ,sneak() FROM t|wait|P - SELECT 24 FROM t|B - -|E -|S|wait|B - s1|E -|S|wait",
    {{"search_path", "c2s"}}};

void expect_transparent(const Part& part) {
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    // Pieces of one byte split both streams at every offset.
    const Plan plan{{part, kNeighbour}, seed, 1 + seed % 2, seed < 2 ? 1U : 4096U};
    ASSERT_NO_THROW(World(plan).run()) << part.script << ", seed " << seed;
  }
}

}  // namespace

TEST(Scripted, GivesWhatADirectConnectionWould) {
  const char* const scripts[] = {
      // Statements follow their client.
      "P s1 SELECT 11 FROM t|S|wait|D S s1|B - s1|E -|S|wait|C S s1|S|wait|B - s1|E -|S",
      "P - SELECT 11 FROM t|S|wait|B - -|E -|S|wait|Q |wait|B - -|E -|S",
      "P s1 SELECT 11 FROM t|E p|P s2 SELECT 12 FROM t|C S s1|S|B - s1|E -|S|B - s2|S",
      "Q PREPARE s2 AS SELECT 11 FROM t|wait|Q EXECUTE s2|wait|P s2 SELECT 12 FROM t|S",
      "P s1 SELECT 11 FROM t|S|wait|Q BEGIN; DEALLOCATE s1|wait|B - s1|S|Q COMMIT",
      "Q PREPARE s1 AS SELECT 11 ,sneak() FROM scoped|Q SET search_path TO 'c1b'|wait|Q EXECUTE s1",
      "Q PREPARE s2 AS SELECT 11 FROM t|P - EXECUTE s2|S|wait|D S -|S",
      "Q PREPARE s2 AS SELECT 10 FROM t|wait|Q BEGIN|P - SELECT 11 FROM t|E p|S|Q EXECUTE s2|B - -",
      // So do settings, whatever becomes of the transaction.
      "Q SET app.a TO 'c1a'; COMMIT; SELECT 11 /0 FROM t|wait|Q SELECT 12 FROM t",
      "Q BEGIN|Q SET role TO 'c1a'|Q ROLLBACK|wait|Q SELECT 11 FROM t",
      "Q SET work_mem TO 'c1a'|Q RESET ALL|Q SELECT 11 FROM t|Q DISCARD ALL|Q SELECT 12 FROM t",
      "P - DISCARD ALL|B - -|E -|E p|S|wait|Q SELECT 11 FROM t",
      // A simple query among extended messages.
      "P - SELECT 11 FROM missing|Q SET app.a TO 'c1a'|Q DISCARD ALL|S|wait|Q SELECT 12 FROM t",
      "P - INSERT INTO t VALUES (11)|B - -|E -|Q EXECUTE s2|S",
      // Portals, Flush and COPY.
      "Q BEGIN|wait|D P -|S|Q ROLLBACK",
      "P - SELECT 11 FROM t|B p -|E p 1|H|wait|E p|S|wait|E p|S",
      "Q COPY t FROM STDIN|wait|d 11|c|Q COPY t FROM STDIN|d bad|d 12|c|F",
      "P - COPY t FROM STDIN|B - -|E -|S|wait|d 11|f|S",
      "Q BEGIN|Q SELECT 11 FROM missing|wait|Q COMMIT|Q LISTEN s1|wait",
      "Q LISTEN s1; LISTEN s2|wait|Q BEGIN|Q UNLISTEN *|Q ROLLBACK|wait|Q UNLISTEN s1|wait",
  };
  for (const char* script : scripts) expect_transparent({script, {{"work_mem", "c1s"}}});
}

TEST(Scripted, ASessionFindsNothingOfTheLastUser) {
  expect_transparent({"D S -|S|B - s1|S|Q EXECUTE s2|Q SELECT 11 FROM t", {}, Mode::kSession});
}

TEST(Scripted, DeallocatedStatementsDoNotPileUp) {
  Part part;
  for (int i = 0; i < 60; ++i) {
    const std::string name = "n" + std::to_string(i);
    part.script += "Q PREPARE " + name + " AS SELECT 11 FROM t|wait|";
    part.script += "Q DEALLOCATE " + name + "|wait|";
  }
  World world({.parts = {part}, .backends = 1});
  world.run();
  EXPECT_LT(world.most_statements, 20U);
}

TEST(Scripted, ReadsOfClientsWithDifferentSettingsShareBatches) {
  Plan plan{.backends = 1, .always_batch = true, .stalls = false};
  for (const std::string n : {"1", "2", "3", "4"}) {
    // The third client's reads fail, which keeps their shape out of batches for a while.
    const std::string rest = n == "3" ? " ,abs() FROM scoped|" : " FROM scoped|";
    Part& part = plan.parts.emplace_back(Part{fmt::format("P s1 SELECT {}0{}S|wait|", n, rest)});
    if (n != "2") part.startup = {{"app.a", "c" + n}, {"search_path", n == "3" ? "c3b" : "c" + n}};
    for (int i = 0; i < 8; ++i)
      part.script += fmt::format("B - s1|E -|S|Q SELECT {}1{}wait|", n, rest);
  }
  World world(plan);
  world.run();
  EXPECT_GT(world.count(stats::Count::kBatchedReads), 8U);
}

TEST(Scripted, CodeThatAMigrationAddsLeaksNothing) {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    Plan plan{.seed = seed, .backends = 1 + seed % 2, .always_batch = seed % 3 == 0};
    if (seed >= 6) plan.migration_step = 25 * seed;
    for (const std::string n : {"1", "2", "3"}) {
      Part& part = plan.parts.emplace_back();
      for (int i = 0; i < 24; ++i) {
        if (!plan.migration_step && n == "1" && i == 3)
          part.script += "Q CREATE FUNCTION abs()|wait|";
        part.script += "Q SELECT " + n + "1 ,abs() FROM t|wait|";
      }
    }
    World world(plan);
    ASSERT_NO_THROW(world.run()) << "seed " << seed;
    EXPECT_GT(world.count(stats::Count::kScrubs), 0U);
  }
}

}  // namespace pgbraid::engine::test
