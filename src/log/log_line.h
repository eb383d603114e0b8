#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "pgbraid/log/log.h"

namespace pgbraid::log {

// Returns `text` as valid UTF-8 on one line, with escapes for bad bytes and control characters.
[[nodiscard]] std::string escaped(std::string_view text);

// A whole line, with its newline.
[[nodiscard]] std::string format_line(std::chrono::system_clock::time_point time, Level level,
                                      std::string_view text, bool json);

}  // namespace pgbraid::log
