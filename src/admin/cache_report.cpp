#include "pgbraid/admin/cache_report.h"

#include <algorithm>

namespace pgbraid::admin {

std::vector<CacheLine> cache_lines(const stats::Snapshot& snapshot) {
  using stats::Count;
  std::vector<CacheLine> lines;
  for (const stats::CacheRow& cache : snapshot.caches) {
    const auto database =
        std::ranges::find(snapshot.databases, cache.database, &stats::DatabaseRow::name);
    if (database == snapshot.databases.end()) continue;
    const stats::Counters& counters = database->counters;
    lines.push_back({{cache.database, 0, "", cache.obstacle, counters[Count::kCacheHits],
                      counters[Count::kCacheMisses],
                      std::chrono::microseconds(counters[Count::kCacheSavedMicros])},
                     &cache});
    for (const stats::CacheShapeRow& shape : snapshot.cache_shapes) {
      if (shape.database == cache.database) lines.push_back({shape});
    }
  }
  return lines;
}

void show_cache(Table& table, const ReportInput& input) {
  table.list(cache_lines(input.snapshot), [&table](const CacheLine& line) {
    const stats::CacheShapeRow& row = line.figures;
    table.text("database", row.database)
        .text_or_null("query_id", stats::query_id_text(row.id))
        .text_or_null("query", row.text)
        .numeric("hits", row.hits)
        .numeric("misses", row.misses)
        .numeric("saved_time", stats::micros(row.saved));
    const stats::CacheRow totals = line.totals != nullptr ? *line.totals : stats::CacheRow{};
    for (const auto& [name, value] :
         {std::pair<const char*, std::uint64_t>{"entries", totals.entries},
          {"bytes", totals.bytes},
          {"lag_bytes", totals.lag_bytes},
          {"lag_time", stats::micros(totals.lag)}}) {
      line.totals != nullptr ? table.numeric(name, value) : table.null(name, Type::kNumeric);
    }
    table.text_or_null("reason", row.remark);
  });
}

}  // namespace pgbraid::admin
