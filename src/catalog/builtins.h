#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "graph.h"

namespace pgbraid::catalog {

// Returns what a built-in function that is not IMMUTABLE does, whatever its arguments. A function
// that is in none of the lists counts as opaque.
[[nodiscard]] ReachableEffects builtin_reach(std::string_view function);

// The same for a call whose text we do not have, given its first argument if that is a constant.
[[nodiscard]] ReachableEffects builtin_call_reach(std::string_view function,
                                                  const std::optional<std::string>& constant);

// Whether every server has this function or type, so that no snapshot is needed to judge it.
[[nodiscard]] bool is_universal_function(std::string_view name);
[[nodiscard]] bool is_universal_type(std::string_view name);

// Whether the function reads or writes a sequence or a large object.
[[nodiscard]] bool is_data_function(std::string_view name);
// Whether it is one of the catalogs in which drivers look up types and settings as they connect.
[[nodiscard]] bool is_schema_catalog(std::string_view name);

}  // namespace pgbraid::catalog
