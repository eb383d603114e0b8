#include "pgbraid/base/assert.h"

#include <fmt/core.h>

namespace pgbraid {

void throw_assertion_failure(const char* file, int line, const char* condition) {
  throw AssertionFailure(fmt::format("{}:{}: assertion failed: {}", file, line, condition));
}

}  // namespace pgbraid
