#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <string_view>

#include "pgbraid/cache/plan.h"

namespace pgbraid::cache {

// The output of each of a plan's InitPlans that only computes a value, by the words with which the
// plan's expressions refer to it: `$0`, or from PostgreSQL 17 on `(InitPlan 1).col1`.
using InitPlans = absl::flat_hash_map<std::string, std::string>;

struct ScannedColumn {
  std::string_view alias;
  std::string_view name;
  config::TenantType type;
};

// Returns the only value that the column can have in a row that meets `condition`, which is an
// expression as EXPLAIN (VERBOSE) prints it. It understands a conjunction in which the column is
// compared with a constant or a custom setting, and gives nothing for anything else.
[[nodiscard]] std::optional<std::string> required_value(std::string_view condition,
                                                        const ScannedColumn& column,
                                                        const InitPlans& init_plans,
                                                        SettingLookup setting);

}  // namespace pgbraid::cache
