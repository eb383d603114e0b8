#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "pgbraid/sql/analysis.h"

namespace pgbraid::sql {

inline constexpr std::size_t kLongestShapeText = 1000;

// Returns the text as an operator may see it: on one line, without comments, and with "?" for each
// literal and for the value of a SET. It ends in "..." if it had to be cut.
[[nodiscard]] std::string shape_text(std::string_view text, Dialect dialect);

}  // namespace pgbraid::sql
