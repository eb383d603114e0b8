#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/sql/analysis.h"

namespace pgbraid::sql {

// A query with parameters in place of some of its literals. Reuse one, and it allocates nothing.
struct Parameterized {
  std::string text;
  std::string types;                     // The parameters' type OIDs, as on the wire.
  std::vector<std::string_view> values;  // In text format; they point into the original.
};

// Replaces each small integer and plain string that is the whole right side of a comparison in a
// FROM or WHERE clause. There a parameter of the literal's own type, or of none, means just what
// the literal does.
void parameterize(std::string_view text, Dialect dialect, Parameterized& out);

// Whether anything is computed from a parameter, as in 100 / $1 or lower($1). That may fail while a
// plan is made for the values, yet never be reached in a generic plan. A cast counts if `typed`,
// as it then converts a value of a declared type.
[[nodiscard]] bool computes_with_parameters(std::string_view text, Dialect dialect, bool typed);

}  // namespace pgbraid::sql
