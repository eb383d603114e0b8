#pragma once

#include <string_view>

#include "pgbraid/catalog/contents.h"
#include "reachable_effects.h"

namespace pgbraid::catalog {

// Returns what a built-in function that is not IMMUTABLE does, whatever its arguments. A function
// that is in none of the lists counts as opaque.
[[nodiscard]] ReachableEffects builtin_reach(std::string_view function);

// The same for a call in a stored expression, where some arguments may be known.
[[nodiscard]] ReachableEffects builtin_call_reach(std::string_view function,
                                                  const StoredExpression::Call& call);

// What a function's declared volatility says of it.
[[nodiscard]] Traits volatility_traits(const Definition& function);

// Whether a user's function is compiled code that leaves no session state. Only a superuser can add
// such a function. Without this trust, installing citext would make every `=` opaque.
[[nodiscard]] bool is_trusted_compiled(const Definition& function);

// What a call of such a function says of a result, whether a text names it or not.
[[nodiscard]] Traits trusted_compiled_traits(const Definition& function);

// Whether every server has this function or type, so that no snapshot is needed to judge it.
[[nodiscard]] bool is_universal_function(std::string_view name);
[[nodiscard]] bool is_universal_type(std::string_view name);

// Whether the function reads or writes a sequence or a large object.
[[nodiscard]] bool is_data_function(std::string_view name);
// Whether it is one of the catalogs in which drivers look up types and settings as they connect.
[[nodiscard]] bool is_schema_catalog(std::string_view name);

// Whether it is a catalog, a function or a type through which a query can give or take a type's
// OID.
[[nodiscard]] bool shows_type_ids(std::string_view name);

}  // namespace pgbraid::catalog
