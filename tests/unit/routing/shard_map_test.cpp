#include "pgbraid/routing/shard_map.h"

#include <sstream>

#include "pgbraid/routing/plan.h"
#include "unit/config/loading.h"

namespace pgbraid::routing {
namespace {

using config::expect_holds;

config::SnapshotPtr sharded(const std::string& keys, const std::string& tenants = "") {
  return config::loaded("[databases]\ns0 =\ns1 =\ns2 =\nbig =\napp = tenant_from=app.t " + keys +
                        "\n[tenants]\n" + tenants);
}

std::string home(const config::SnapshotPtr& snapshot, const std::string& tenant) {
  const ShardMap map(snapshot, snapshot->database("app"));
  const ShardRoute route = map.route(tenant);
  if (route.kind == ShardRoute::Kind::kNeedsDirectory)
    return "ask " + std::string(route.directory_key.text());
  return route.kind == ShardRoute::Kind::kShard ? map.shards()[route.shard].name
                                                : map.refusal(tenant);
}

const std::string kRanges = "shards=s0,s1,s2 shard_by=range shard_bounds=09,100 tenant_type=bigint";
const std::string kDirectory =
    " shard_by=directory directory_db=s0 directory_query='SELECT $1' tenant_type=bigint";

TEST(ShardMap, RangesGroupsAndNamedShards) {
  const auto snapshot =
      sharded(kRanges, "giant = shard=big\n001 = group=giant\n2 = group=500\n3 = shard=s1");
  const config::TextPair cases[] = {{"-5", "s0"},     {"8", "s0"},   {"9", "s1"},
                                    {"0099", "s1"},   {"100", "s2"}, {"1", "big"},
                                    {"02", "s2"},     {"3", "s1"},   {"x", "not a valid bigint"},
                                    {"", "SET app.t"}};
  for (const auto& [tenant, shard] : cases) expect_holds(home(snapshot, tenant), shard);
}

TEST(ShardMap, EqualKeysAndGroupsLandTogether) {
  for (const std::string scheme : {"ring", "hash"}) {
    const auto snapshot = sharded("shards=big:0,s0,s1,s2 tenant_type=bigint shard_by=" + scheme,
                                  "100 = group=1\n101 = group=1\n102 = group=1");
    for (const char* same : {"001", "+1", "100", "101", "102"})
      EXPECT_EQ(home(snapshot, same), home(snapshot, "1"));
    for (int i = 0; i < 10; ++i) EXPECT_EQ(home(snapshot, std::to_string(i))[0], 's');
  }
}

TEST(ShardMap, TheDirectoryIsAskedForTheNormalKey) {
  const auto snapshot = sharded("shards=s0,s1" + kDirectory, "1 = shard=s1\n2 = group=9");
  EXPECT_EQ(home(snapshot, "007"), "ask 7");
  EXPECT_EQ(home(snapshot, "2"), "ask 9");
  EXPECT_EQ(home(snapshot, "1"), "s1");
}

TEST(Rehoming, TellsHarmlessChangesFromMoves) {
  const auto changes = [](const config::SnapshotPtr& before, const config::SnapshotPtr& after) {
    std::string out;
    for (const auto& change : rehomed(before, after)) {
      if (change.whole_database) out += "all";
      for (const auto& tenant : change.tenants) out += tenant + " ";
    }
    return out;
  };
  EXPECT_EQ(changes(sharded("shards=s0,s1"), sharded("shards=s1,s0,big:0", "a = weight=2")), "");
  EXPECT_EQ(changes(sharded("shards=s0,s1"), sharded("shards=s0,s1:2")), "all");
  EXPECT_EQ(changes(sharded(""), sharded("shards=s0")), "all");
  EXPECT_EQ(changes(sharded("shards=s0,s1 shard_by=hash"), sharded("shards=s1,s0 shard_by=hash")),
            "all");
  EXPECT_EQ(changes(sharded("shards=s0" + kDirectory), sharded("shards=s0,s1" + kDirectory)), "");
  EXPECT_EQ(changes(sharded(kRanges, "04 = shard=s2\n2 = group=1"),
                    sharded(kRanges, "1 = shard=big\n2 = group=1\n3 = shard=s0")),
            "1 2 4 ");
}

TEST(Plan, ShowsMovesAndBalance) {
  const auto run = [](const std::string& list) {
    std::istringstream in(list);
    return plan(sharded(kRanges), sharded(kRanges, "1 = shard=big"), in, std::cerr);
  };
  const std::string text = run("\xEF\xBB\xBF"
                               "1,30\r\n\r\n\"2\"\t10\r\n 50 | 60\r\n")
                               .value();
  expect_holds(text, "move\t\"1\"\ts0\tbig\ndatabase app: 1 of 3 tenants move (30.0% by size)");
  expect_holds(text, "2, size 40 (40.0%)");
  const config::TextPair cases[] = {{"", "empty"},
                                    {"1\nx", "list:2: tenant \"x\""},
                                    {"1\n01", "twice"},
                                    {"1,5\n2", "every line"},
                                    {"id,size", "header"}};
  for (const auto& [list, error] : cases) config::expect_refusal(run(list), error);
}

}  // namespace
}  // namespace pgbraid::routing
