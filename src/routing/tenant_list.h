#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/result.h"

namespace pgbraid::routing {

// What errors call the list, which has no path.
inline constexpr std::string_view kTenantListName = "tenant list";

struct ListedTenant {
  int line = 0;
  std::string key;
  std::optional<double> size;  // All tenants of a list have one, or none has.
};

struct TenantList {
  std::vector<ListedTenant> tenants;  // Never empty.
  std::vector<std::string> remarks;   // One for each row that was taken for a heading or a total.
};

// Reads a column of keys and an optional column of sizes, as a spreadsheet or psql saves them.
// A size that could mean two numbers, such as 3.400 between semicolons, is an error.
[[nodiscard]] Result<TenantList> read_tenant_list(std::string_view text);

}  // namespace pgbraid::routing
