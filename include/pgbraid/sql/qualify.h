#pragma once

#include <string>
#include <string_view>

namespace pgbraid::sql {

// `query` with pg_catalog before each operator, function, type and pg_* relation, so that no
// client's object can stand in for one. Operators then all bind alike, from the left: the query
// must use parentheses for any other order.
[[nodiscard]] std::string qualified(std::string_view query);

}  // namespace pgbraid::sql
