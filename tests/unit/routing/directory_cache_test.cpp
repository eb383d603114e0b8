#include "pgbraid/routing/directory_cache.h"

#include <gtest/gtest.h>

#include <thread>

namespace pgbraid::routing {
namespace {

using namespace std::chrono_literals;
using Next = DirectoryCache::Next;

class DirectoryCacheTest : public testing::Test {
 protected:
  Next ask(std::string_view tenant) {
    return cache.wait(tenant, now, [this](const DirectoryCache::Answer& answer) {
      told += !answer ? "!" : answer->has_value() ? std::to_string(answer->value()) : "?";
    });
  }
  void learn(std::string_view tenant, const DirectoryCache::Answer& answer) {
    ASSERT_EQ(ask(tenant), Next::kLookUp);
    ASSERT_EQ(cache.finish(tenant, answer, now), Next::kNothing);
  }

  DirectoryCache cache{60s, 2};
  Time now{1h};
  std::string told;
};

TEST_F(DirectoryCacheTest, ConcurrentMissesMakeOneLookup) {
  std::atomic<int> lookups = 0;
  std::atomic<int> answers = 0;
  {
    std::vector<std::jthread> threads(8);
    for (auto& thread : threads) {
      thread = std::jthread([&] {
        if (cache.wait("a", now, [&](const auto& answer) { answers += answer.value() == 3U; }) ==
            Next::kNothing)
          return;
        ++lookups;
        EXPECT_EQ(cache.finish("a", 3U, now), Next::kNothing);
      });
    }
  }
  EXPECT_EQ(lookups, 1);
  EXPECT_EQ(answers, 8);
}

TEST_F(DirectoryCacheTest, AnAnswerOlderThanAnInvalidationIsNeverUsed) {
  ASSERT_EQ(ask("a"), Next::kLookUp);
  ASSERT_EQ(ask("a"), Next::kNothing);
  cache.invalidate("a");
  EXPECT_EQ(cache.finish("a", 1U, now), Next::kLookUp);
  cache.invalidate_all();
  EXPECT_EQ(cache.finish("a", 2U, now), Next::kLookUp);
  EXPECT_FALSE(cache.find("a", now));
  EXPECT_EQ(cache.finish("a", 3U, now), Next::kNothing);
  EXPECT_EQ(told, "33");

  const auto hit = cache.find("a", now).value();
  EXPECT_TRUE(cache.still_good(hit, now));
  cache.invalidate("a");
  EXPECT_FALSE(cache.still_good(hit, now) || cache.find("a", now));
}

TEST_F(DirectoryCacheTest, AnswersAgeAndFailuresAreNotKept) {
  learn("known", 1U);
  learn("unknown", std::nullopt);
  learn("failed", fail("down"));
  EXPECT_EQ(told, "1?!");
  EXPECT_TRUE(cache.find("known", now + 59s) && cache.find("unknown", now));
  EXPECT_FALSE(cache.find("known", now + 60s) || cache.find("unknown", now + 1s) ||
               cache.find("failed", now));
}

TEST_F(DirectoryCacheTest, EntriesAndLookupsAreBounded) {
  learn("a", 1U);
  learn("b", 2U);
  EXPECT_TRUE(cache.find("a", now));
  learn("c", 3U);
  EXPECT_EQ(cache.size(), 2U);
  EXPECT_FALSE(cache.find("b", now));
  EXPECT_TRUE(ask("x") == Next::kLookUp && ask("y") == Next::kLookUp && ask("z") == Next::kNothing);
  EXPECT_EQ(told, "123!");
}

}  // namespace
}  // namespace pgbraid::routing
