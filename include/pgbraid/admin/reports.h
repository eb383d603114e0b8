#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/admin/table.h"
#include "pgbraid/config/settings.h"
#include "pgbraid/stats/snapshot.h"

namespace pgbraid::admin {

// The data from which SHOW commands are rendered.
struct ReportInput {
  stats::Snapshot snapshot;
  std::vector<config::SettingRow> settings;  // With ConsoleReport::reads_settings.
};

// One SHOW command. Its columns do not depend on the data.
struct ConsoleReport {
  std::string_view name;
  void (*fill)(Table& table, const ReportInput& input);
  stats::Detail detail = {};
  bool admin_only = false;
  bool reads_settings = false;

  [[nodiscard]] Table render(const ReportInput& input) const {
    Table table;
    fill(table, input);
    return table;
  }
};

[[nodiscard]] std::span<const ConsoleReport> reports();

// The rows of SHOW LISTS.
struct ListRow {
  std::string_view name;
  std::int64_t items = 0;
};
[[nodiscard]] std::vector<ListRow> lists(const stats::Snapshot& snapshot);

}  // namespace pgbraid::admin
