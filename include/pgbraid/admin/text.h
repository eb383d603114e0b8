#pragma once

#include <string>
#include <string_view>

namespace pgbraid::admin {

// Clients choose their own names, in any encoding, and one bad byte makes Prometheus refuse a whole
// scrape. This spells each byte that is not UTF-8, and each control character, as \xNN.
[[nodiscard]] std::string printable(std::string_view text);

[[nodiscard]] constexpr bool is_printable_ascii(char c) { return c >= ' ' && c <= '~'; }

}  // namespace pgbraid::admin
