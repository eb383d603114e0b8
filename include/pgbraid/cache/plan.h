#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/cache/change_log.h"
#include "pgbraid/cache/tables.h"

namespace pgbraid::cache {

// The rows whose change could change a read's result.
struct Dependencies {
  std::vector<Scope> scopes;
  std::string tenant;  // One of the tenants to which its scans are limited; empty if there is none.
  std::string whole_table;  // A table with the tenant column on all of whose rows it depends.
};

// Gives the value of a custom setting during the read, if that is known.
using SettingLookup = absl::FunctionRef<std::optional<std::string_view>(std::string_view name)>;
// Asked for this name, it gives what that function has returned.
inline constexpr std::string_view kSealedTenant = "pgbraid.tenant()";

// Finds them from the read's plan, as EXPLAIN (VERBOSE, FORMAT JSON) gave it for the same values,
// role and settings. A plan does not show what functions read, so `read_by_code` has the bare names
// of those relations. The error says why the read cannot be cached.
[[nodiscard]] Result<Dependencies> find_dependencies(std::string_view plan,
                                                     std::span<const std::string> read_by_code,
                                                     const Tables& tables, SettingLookup setting);

}  // namespace pgbraid::cache
