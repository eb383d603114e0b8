#pragma once

#include <string_view>
#include <vector>

#include "pgbraid/sql/analysis.h"

namespace pgbraid::sql {

// The places in which a query of the system catalogs takes the OID of a type.
struct TypeIdOperands {
  std::vector<std::string_view> literals;  // Numbers and strings in the text, in order.
  std::vector<std::size_t> parameters;     // Numbered from 1.
};

// Finds the constants and parameters that are compared with a column such as pg_type.oid, cast to
// regtype, or passed to format_type().
[[nodiscard]] TypeIdOperands type_id_operands(std::string_view text, Dialect dialect);

// Whether a column of that name, in a catalog about types, holds the OID of a type.
[[nodiscard]] bool is_type_id_column(std::string_view name);

}  // namespace pgbraid::sql
