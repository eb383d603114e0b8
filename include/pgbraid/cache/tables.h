#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/result.h"
#include "pgbraid/cache/pgoutput.h"
#include "pgbraid/config/tenant_key.h"

namespace pgbraid::cache {

// A relation that holds rows, as the change feed sees it.
struct Table {
  // Why some changes to it would not be in the feed.
  enum class Gap : char {
    kNone = '-',
    kNotATable = 'k',  // A sequence, a materialized view or a foreign table.
    kUnlogged = 'u',
    kUnpublished = 'p',
    kFiltered = 'f',  // It is published with a row filter or a column list.
  };

  Oid oid = 0;
  std::string schema, name;
  Gap gap = Gap::kUnpublished;
  // Set if it has the tenant column, and equal values of that are sure to be spelt alike.
  std::optional<config::TenantType> tenant_type;

  // A sentence about the gap.
  [[nodiscard]] std::string obstacle() const;
};

// A database's tables at one moment, and which of them a publication covers. It is immutable.
class Tables {
 public:
  // A query that gives one column. It expects the search path to be pg_catalog.
  [[nodiscard]] static std::string query(std::string_view publication,
                                         std::string_view tenant_column);
  [[nodiscard]] static Result<Tables> read(std::span<const std::string> rows,
                                           std::string tenant_column);

  [[nodiscard]] const std::string& tenant_column() const { return tenant_column_; }
  // Those of that name, in any schema.
  [[nodiscard]] std::span<const Table> named(std::string_view name) const;
  [[nodiscard]] const Table* find(std::string_view schema, std::string_view name) const;

 private:
  std::string tenant_column_;
  absl::flat_hash_map<std::string, std::vector<Table>> by_name_;
};

}  // namespace pgbraid::cache
