#include "pgbraid/routing/placement.h"

#include <gtest/gtest.h>

namespace pgbraid::routing {
namespace {

TEST(PartitionHash, MatchesPostgres) {
  using enum config::TenantType;
  // Remainders for modulus 9973, from satisfies_hash_partition on PostgreSQL 15.
  const struct {
    config::TenantType type;
    const char* key;
    std::size_t remainder;
  } vectors[] = {
      {kBigint, "0", 4474},
      {kBigint, "1", 5046},
      {kBigint, "-1", 426},
      {kBigint, "7", 759},
      {kBigint, "2147483647", 1896},
      {kBigint, "2147483648", 3314},
      {kBigint, "-2147483649", 1896},
      {kBigint, "1234567890123", 8420},
      {kBigint, "9223372036854775807", 3314},
      {kBigint, "-9223372036854775808", 1896},
      {kText, "a", 123},
      {kText, "abcdefghi", 739},
      {kText, "abcdefghijk", 1356},
      {kText, "abcd", 1382},
      {kText, "abcdefghijklmnopqrstuvw", 2293},
      {kText, "abc", 2573},
      {kText, "abcdefghijklm", 3149},
      {kText, "Müller GmbH", 3289},
      {kText, "abcdefgh", 5062},
      {kText, "abcdefghijkl", 6829},
      {kText, "abcdefghijklmnopqrstuvwx", 6885},
      {kText, "abcdefghijklmnopqrstuvwxyz", 9127},
      {kText, "株式会社テスト", 9702},
      {kText, "abcde", 9879},
      {kUuid, "eccbc87e-4b5c-e2fe-2830-8fd9f2a7baf3", 1916},
      {kUuid, "00000000-0000-0000-0000-000000000000", 2039},
      {kUuid, "c81e728d-9d4c-2f63-6f06-7f89cc14862c", 2472},
      {kUuid, "ffffffff-ffff-ffff-ffff-ffffffffffff", 4594},
      {kUuid, "c4ca4238-a0b9-2382-0dcc-509a6f75849b", 8813},
  };
  for (const auto& [type, key, remainder] : vectors) {
    EXPECT_EQ(hash_remainder(config::TenantKey::parse(type, key).value(), 9973), remainder) << key;
  }
}

// Users' rows lie where the ring says: if this fails, mend the code and not the vector.
TEST(Ring, IsFixedWhateverTheOrder) {
  const std::vector<config::Shard> orders[] = {
      {{"s0", 1}, {"s1", 1}, {"s2", 2}, {"s3", 1}},
      {{"s3", 1}, {"spare", 0}, {"s2", 2}, {"s0", 1}, {"s1", 1}}};
  for (const auto& shards : orders) {
    const Ring ring(shards);
    std::string owners;
    for (int i = 0; i < 64; ++i)
      owners += shards[ring.owner("tenant-" + std::to_string(i))].name[1];
    EXPECT_EQ(owners, "3223202223130311210002212221123131202312212213002032303223213201");
  }
}

TEST(Ring, AFifthShardTakesAFifthAndNothingElseMoves) {
  const Ring four({{"s0"}, {"s1"}, {"s2"}, {"s3"}});
  const Ring five({{"s0"}, {"s1"}, {"s2"}, {"s3"}, {"s4"}});
  int counts[5] = {};
  for (int i = 0; i < 50'000; ++i) {
    const std::string key = std::to_string(i);
    const std::size_t owner = five.owner(key);
    ASSERT_TRUE(owner == 4 || owner == four.owner(key)) << key;
    ++counts[owner];
  }
  for (const int count : counts) EXPECT_NEAR(count, 10'000, 1'000);
}

}  // namespace
}  // namespace pgbraid::routing
