#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace pgbraid {

// Returns `text` with its ASCII letters in lower case.
[[nodiscard]] std::string lower(std::string_view text);

// Returns the integer that makes up the whole of `text`, or nothing if it is none or does not fit.
template <typename Integer>
[[nodiscard]] std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

// Removes a quoted string from the front of `in`, whose first character is the quote, and returns
// its content. A doubled quote stands for itself. Returns nothing if the string is never closed.
[[nodiscard]] std::optional<std::string> take_quoted(std::string_view& in);

}  // namespace pgbraid
