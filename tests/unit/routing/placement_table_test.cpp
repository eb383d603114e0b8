#include "pgbraid/routing/placement_table.h"

#include <gtest/gtest.h>

namespace pgbraid::routing {
namespace {

TEST(PlacementTable, ReadsTheLinesOfItsOwnVersionOnly) {
  const auto reading =
      parse_placements({"format\t1\t9", "move\t5\tcutover\ts0\ts1\tslot\tt\tf", "tenant\t5\ta\tb",
                        "placement\t4\ts2\tc\td", "slot\t77\tslot"});
  ASSERT_TRUE(reading);
  EXPECT_EQ(reading->revision, 9);
  const MoveStatus& move = reading->moves.at(0);
  EXPECT_TRUE(move.running && !move.pausing && move.source == "s0" && move.target == "s1");
  EXPECT_EQ(move.tenants, std::vector<std::string>{"a\tb"});
  EXPECT_EQ(reading->placements.at("c\td").shard, "s2");
  EXPECT_EQ(reading->slot_bytes.at("slot"), 77);
  EXPECT_FALSE(parse_placements({"format\t2\t9"}));
  EXPECT_EQ(parse_placements({}).value().revision, 0);
}

TEST(PlacementTable, TheLaterMoveHoldsInWhateverOrderShardsAreRead) {
  PlacementView view;
  EXPECT_TRUE(view.merge({{"group", {"s2", 2}}, {"a", {"s0", 1}}}));
  EXPECT_FALSE(view.merge({{"group", {"s1", 1}}}));
  EXPECT_EQ(view.find("b", "group")->shard, "s2");
  EXPECT_EQ(view.find("a", "group")->shard, "s0");
  EXPECT_EQ(view.find("b", "b"), nullptr);
}

TEST(PlacementTable, AShardIsUsedOnlyUnderALease) {
  const Time now = Clock::now();
  PlacementView view;
  view.confirmed_until["s1"] = now + kPlacementLease;
  EXPECT_FALSE(view.confirms("s0", now));
  EXPECT_TRUE(view.confirms("s1", now));
  EXPECT_FALSE(view.confirms("s1", now + kPlacementLease));
}

}  // namespace
}  // namespace pgbraid::routing
