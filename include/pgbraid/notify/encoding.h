#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pgbraid::notify {

// `text` in another encoding, both named as PostgreSQL names them. Nothing if it has no such form.
[[nodiscard]] std::optional<std::string> convert(std::string_view text, std::string_view from,
                                                 std::string_view to);

}  // namespace pgbraid::notify
