#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pgbraid::notify {

// Converts between two encodings, named as PostgreSQL names them. Returns nothing if it cannot.
[[nodiscard]] std::optional<std::string> convert(std::string_view text, std::string_view from,
                                                 std::string_view to);

}  // namespace pgbraid::notify
