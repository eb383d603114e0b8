#pragma once

namespace pgbraid::app {

// The whole program. Returns the exit status: 0, or 1 for any failure.
[[nodiscard]] int run(int argc, const char* const* argv);

}  // namespace pgbraid::app
