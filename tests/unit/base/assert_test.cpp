#include "pgbraid/base/assert.h"

#include <gtest/gtest.h>

#include <string>

namespace pgbraid {
namespace {

TEST(Assert, EvaluatesOnceAndNamesWhatFailed) {
  int calls = 0;
  PGBRAID_ASSERT(++calls == 1);
  std::string message;
  try {
    PGBRAID_ASSERT(++calls == 1);
  } catch (const AssertionFailure& failure) {
    message = failure.what();
  }
  EXPECT_EQ(calls, 2);
  EXPECT_TRUE(message.starts_with("assert_test.cpp:")) << message;
  EXPECT_TRUE(message.ends_with("++calls == 1")) << message;
}

}  // namespace
}  // namespace pgbraid
