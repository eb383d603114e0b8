#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pgbraid::admin {

// Clients choose their own names, in any encoding, and one bad byte makes Prometheus refuse a whole
// scrape. This spells each byte that is not UTF-8, and each control character, as \xNN. So it does
// with marks that change the direction of text or break its line.
[[nodiscard]] std::string printable(std::string_view text);

// A name, and a server's error, cut so that they leave room for the rest of a sentence.
[[nodiscard]] std::string brief(std::string_view name, std::size_t most_bytes = 64);
[[nodiscard]] inline std::string brief_error(std::string_view error) { return brief(error, 240); }

// Such as "1 client is" or "2 clients are".
[[nodiscard]] std::string counted(std::int64_t count, std::string_view one, std::string_view many);

[[nodiscard]] constexpr bool is_printable_ascii(char c) { return c >= ' ' && c <= '~'; }

}  // namespace pgbraid::admin
