#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "pgbraid/sql/analysis.h"

namespace pgbraid::sql {

inline constexpr std::size_t kLongestShapeText = 1000;

struct ShapeText {
  std::string text;
  // Whether a "?" stands for a word, which shape_of() does not take for a literal.
  bool hides_word = false;
};

// Returns the text as an operator may see it: on one line, without comments, and with "?" for each
// literal and for the value of a SET. It ends in "..." if it had to be cut.
[[nodiscard]] ShapeText shape_text(std::string_view text, Dialect dialect);

}  // namespace pgbraid::sql
