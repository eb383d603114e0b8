#pragma once

#include "pgbraid/admin/reports.h"

namespace pgbraid::admin {

struct CacheLine {
  stats::CacheShapeRow figures;
  const stats::CacheRow* totals = nullptr;  // Null on the line of a shape.
};

// For each database that has a cache, a line of totals and then one for each shape.
[[nodiscard]] std::vector<CacheLine> cache_lines(const stats::Snapshot& snapshot);
void show_cache(Table& table, const ReportInput& input);

}  // namespace pgbraid::admin
