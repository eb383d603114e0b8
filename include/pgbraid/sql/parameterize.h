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

// Replaces the literals that a parameter of their own type, or for a string of none, can stand for
// with no change of meaning:
// - a small integer or plain string that is the whole right side of a comparison, or a whole item
//   of an IN list, in a FROM or WHERE clause;
// - a number or plain string that an INSERT or UPDATE stores, or adds to a column.
//
// There is one exception, which only the server can reveal: a string that is stored in an interval
// column is read by the column's fields, such as HOUR, and a parameter is not.
void parameterize(std::string_view text, Dialect dialect, Parameterized& out);

// Whether a parameter follows DO UPDATE. A plan for its value may fail, as in storing 99999 in a
// smallint, where a generic plan meets no conflict and so no error.
[[nodiscard]] bool has_conflict_parameters(std::string_view text, Dialect dialect);

// Whether anything is computed from a parameter, as in 100 / $1 or lower($1). That may fail while a
// plan is made for the values, yet never be reached in a generic plan. A cast counts if `typed`,
// as it then converts a value of a declared type.
[[nodiscard]] bool computes_with_parameters(std::string_view text, Dialect dialect, bool typed);

}  // namespace pgbraid::sql
