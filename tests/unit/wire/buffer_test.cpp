#include "pgbraid/base/buffer.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

namespace pgbraid {
namespace {

TEST(Buffer, BehavesLikeAQueueOfBytes) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable on purpose.
  Buffer buffer;
  std::string model;
  for (int step = 0; step < 5000; ++step) {
    const std::size_t size = random() % (std::size_t{1} << random() % 15);
    const std::string bytes = std::to_string(step) + std::string(size, static_cast<char>(step));
    switch (random() % 5) {
      case 0:
        buffer.append(bytes);
        model += bytes;
        break;
      case 1: {
        const auto room = buffer.prepare(bytes.size() * 2);
        ASSERT_GE(room.size(), bytes.size() * 2);
        buffer.commit(bytes.copy(room.data(), bytes.size()));
        model += bytes;
        break;
      }
      case 2:
        buffer.shrink();
        break;
      default:
        buffer.consume(std::min(size * 2, model.size()));
        model.erase(0, size * 2);
    }
    ASSERT_EQ(buffer.view(), model) << "step " << step;
  }
}

TEST(Buffer, GivesItsStorageBackWhenEmptied) {
  constexpr std::size_t kLarge = std::size_t{16} << 20;
  Buffer buffer;
  ASSERT_GE(buffer.prepare(kLarge).size(), kLarge);
  buffer.append("ab");
  EXPECT_GE(Buffer::bytes_lent(), kLarge / 2);
  buffer.shrink();
  EXPECT_LT(Buffer::bytes_lent(), kLarge / 2);
  EXPECT_EQ(buffer.view(), "ab");
  buffer.consume(2);
  EXPECT_EQ(buffer.data(), nullptr);
}

TEST(Buffer, MoveReplacesTheContents) {
  Buffer first;
  Buffer second;
  first.append("new");
  second.append("old");
  second = std::move(first);
  const Buffer third(std::move(second));
  EXPECT_EQ(third.view(), "new");
}

}  // namespace
}  // namespace pgbraid
