#pragma once

#include <cstdlib>
#include <string>
#include <tl/expected.hpp>
#include <utility>

namespace pgbraid {

// A value, or a sentence that names the cause of the failure.
template <typename T = void, typename E = std::string>
using Result = tl::expected<T, E>;

[[nodiscard]] inline tl::unexpected<std::string> fail(std::string why) {
  return tl::unexpected<std::string>(std::move(why));
}

// For a step that only a mistake in this program could make fail.
inline void assume(const Result<>& result) {
  if (!result) std::abort();
}

}  // namespace pgbraid
