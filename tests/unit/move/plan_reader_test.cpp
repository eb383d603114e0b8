#include <gtest/gtest.h>

#include "pgbraid/move/command.h"

namespace pgbraid::move {
namespace {

TEST(PlanReader, TakesTheMovesOfOneDatabase) {
  const std::string plan =
      "\xEF\xBB\xBFmove\t\"x\"\ts0\ts1\r\ndatabase other: 1 of 1 tenants move (100.0%)\r\n"
      "  shard  tenants before\r\n\r\n"
      "move\t\"a \\\"b\\\"\\t\"\ts0\ts2\r\nmove  \"é\"   s1  s2 \r\n"
      "database app: 2 of 5 tenants move (40.0%)\r\n";
  EXPECT_EQ(read_plan(plan, "app").value(),
            (std::vector<Order>{{"a \"b\"\t", "s2", "s0"}, {"é", "s2", "s1"}}));
  EXPECT_EQ(read_plan(plan, "other").value().size(), 1U);
}

TEST(PlanReader, RefusesWhatIsNotAWholePlan) {
  for (const char* text :
       {"", "acme\n", "move\t\"a\"\ts0\ts1\n", "move\ta\ts0\ts1\ndatabase app: 1\n",
        "database app: only in the new file\n"})
    EXPECT_FALSE(read_plan(text, "app")) << text;
}

}  // namespace
}  // namespace pgbraid::move
