#include "pgbraid/base/hash.h"

#include <gtest/gtest.h>

namespace pgbraid {
namespace {

TEST(Digest, DependsOnEveryByteAndOnOrder) {
  EXPECT_EQ(digest("tenant"), digest(std::string("tenant")));
  EXPECT_NE(digest(""), digest({"\0", 1}));
  EXPECT_NE(chain(digest("a"), "b"), chain(digest("b"), "a"));
  EXPECT_NE(chain(digest("ab"), "c"), chain(digest("a"), "bc"));
  EXPECT_NE(chain(Digest{}, Digest{}), Digest{});
}

}  // namespace
}  // namespace pgbraid
