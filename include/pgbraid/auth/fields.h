#pragma once

#include <optional>
#include <string_view>

#include "pgbraid/base/text.h"

// Pieces of the texts that SCRAM's secrets and messages are made of.
namespace pgbraid::auth {

// Removes the text up to `separator`, and the separator; all of it if there is none.
inline std::string_view take_field(std::string_view& text, char separator) {
  const std::size_t end = text.find(separator);
  const auto field = text.substr(0, end);
  text.remove_prefix(end == std::string_view::npos ? text.size() : end + 1);
  return field;
}

[[nodiscard]] inline std::optional<int> read_positive(std::string_view digits) {
  const auto number = parse_integer<int>(digits);
  return number > 0 ? number : std::nullopt;
}

}  // namespace pgbraid::auth
