#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/sql/analysis.h"

namespace pgbraid::sql {

// Whether it can stand in a name that needs no quoting anywhere: ASCII letters, digits and _.
[[nodiscard]] constexpr bool is_word_byte(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

// The first `limit` different names and keywords of the text that have only such bytes, as the
// server would read them.
[[nodiscard]] std::vector<std::string> plain_names(std::string_view text, Dialect dialect,
                                                   std::size_t limit);

}  // namespace pgbraid::sql
