#include "pgbraid/cache/store.h"

#include <gtest/gtest.h>

#include "pgbraid/cache/admission.h"

namespace pgbraid::cache {
namespace {

using namespace std::chrono_literals;

struct StoreTest : testing::Test {
  StoreTest() { store.set_capacity(100'000); }

  void add(std::uint64_t key, std::uint64_t owner, Duration cost, std::size_t size = 500) {
    store.insert(
        {key, 0},
        std::make_shared<Entry>(Entry{
            .reply = std::string(size, 'x'), .cost = cost, .owner = {owner, 0}, .usage = usage}));
    ASSERT_LE(store.bytes(), 100'000U);
    ASSERT_EQ(store.bytes(), usage->bytes);
  }
  [[nodiscard]] bool has(std::uint64_t key) const { return store.find({key, 0}).entry != nullptr; }

  Store store;
  std::shared_ptr<Usage> usage = std::make_shared<Usage>();
};

TEST_F(StoreTest, KeepsWhatSavesMostForItsBytes) {
  add(1, 1, 1s);
  add(2, 1, 1ms, 10'000);
  add(3, 1, 1ms);
  for (int hit = 0; hit < 50; ++hit)
    ASSERT_TRUE(store.hit({3, 0}, [](const Entry&) { return true; }));
  for (std::uint64_t key = 10; key < 1000; ++key) add(key, 1, 1ms);
  EXPECT_TRUE(has(1));
  EXPECT_FALSE(has(2));
  EXPECT_TRUE(has(3));
}

TEST_F(StoreTest, LoudOwnersDoNotPushOutQuietOnes) {
  for (std::uint64_t owner = 1; owner <= 20; ++owner) add(owner, owner, 1ms);
  for (std::uint64_t key = 100; key < 3000; ++key) add(key, 100 + key % 3, 10s);
  for (std::uint64_t owner = 1; owner <= 20; ++owner) EXPECT_TRUE(has(owner));
  store.set_capacity(0);
  EXPECT_EQ(usage->entries, 0U);
}

TEST(Admission, StopsFillingWhatIsNeverUsed) {
  Admission admission;
  int fills = 0;
  for (int read = 0; read < 1000; ++read)
    fills += admission.admits_new(digest(std::to_string(read))) ? 1 : 0;
  EXPECT_LT(fills, 50);
  EXPECT_TRUE(admission.admits_new(digest("999")));
  for (int read = 0; read < 1000; ++read) fills += admission.admits_again(false) ? 1 : 0;
  EXPECT_LT(fills, 150);
  EXPECT_TRUE(admission.admits_again(true));
}

}  // namespace
}  // namespace pgbraid::cache
