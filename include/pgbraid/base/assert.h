#pragma once

#include <stdexcept>

namespace pgbraid {

// An invariant of this program does not hold. Code that can contain the damage, by closing the
// connections concerned, catches it. Anywhere else it is logged and ends the process.
class AssertionFailure : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

[[noreturn, gnu::cold, gnu::noinline]] void throw_assertion_failure(const char* file, int line,
                                                                    const char* condition);

}  // namespace pgbraid

// Checks an invariant, in release builds too. It is not for input, which may be wrong.
#define PGBRAID_ASSERT(condition)                    \
  (__builtin_expect(static_cast<bool>(condition), 1) \
       ? static_cast<void>(0)                        \
       : ::pgbraid::throw_assertion_failure(__FILE_NAME__, __LINE__, #condition))
