#include "pgbraid/stats/query_table.h"

#include <utility>

namespace pgbraid::stats {

QueryTable::QueryTable(Time now) : older_tick_(now), newer_tick_(now) {
  rest_.row.text = "(other)";
}

QueryTable::Entry& QueryTable::look_up(const Shape& shape, Duration backend_time) {
  const std::uint64_t key = key_of(shape);
  auto found = entries_.find(key);
  if (found == entries_.end()) {
    // Among very many shapes, only a slow or a frequent one is worth the cost of making room.
    constexpr Duration kSlow = std::chrono::milliseconds(10);
    if (entries_.size() >= kMostShapes) {
      if (std::exchange(missed_[key % missed_.size()], key) != key && backend_time < kSlow)
        return rest_;
      evict();
    }
    found = entries_.emplace(key, std::make_unique<Entry>()).first;
    QueryRow& row = found->second->row;
    row.id = shape.id;
    row.database = shape.database;
    row.text = shape.text;
  }
  slots_[key % slots_.size()] = {key, found->second.get()};
  return *found->second;
}

// Moves the figures of the sixteenth of the shapes that have done least of late to the rest.
void QueryTable::evict() {
  constexpr std::ptrdiff_t kEvicted = kMostShapes / 16;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranked;
  ranked.reserve(entries_.size());
  for (const auto& [key, entry] : entries_)
    ranked.emplace_back(entry->weight() - entry->forgotten, key);
  std::ranges::nth_element(ranked, ranked.begin() + kEvicted);
  ranked.resize(kEvicted);
  for (const auto& [weight, key] : ranked) {
    const std::unique_ptr<Entry> entry = std::move(entries_.extract(key).mapped());
    slots_[key % slots_.size()] = {};
    rest_.row += entry->row;
    rest_.sampled += entry->sampled;
    for (const auto mark : {&Entry::older, &Entry::newer}) {
      (rest_.*mark).calls += (*entry.*mark).calls;
      (rest_.*mark).backend_time += (*entry.*mark).backend_time;
    }
  }
}

void QueryTable::age(Time now) {
  constexpr Duration kTick = std::chrono::seconds(5);
  if (now - newer_tick_ < kTick) return;
  older_tick_ = std::exchange(newer_tick_, now);
  const auto tick = [](Entry& entry) {
    QueryRow& row = entry.row;
    entry.older = std::exchange(entry.newer, {row.calls, row.backend_time});
    entry.forgotten += (entry.weight() - entry.forgotten) / 64;  // It halves in four minutes.
    if (row.calls == entry.older.calls) return;
    for (TopName* top : {&row.tenant, &row.application, &row.why_alone}) top->fade();
  };
  for (const auto& [key, entry] : entries_) tick(*entry);
  tick(rest_);
}

void QueryTable::add_rows(std::vector<QueryRow>& rows, std::size_t most, Time now) const {
  const auto recent = [](const Entry* entry) {
    return std::pair(entry->row.backend_time - entry->older.backend_time,
                     entry->row.calls - entry->older.calls);
  };
  std::vector<const Entry*> chosen;
  chosen.reserve(entries_.size() + 1);
  for (const auto& [key, entry] : entries_) chosen.push_back(entry.get());
  if (rest_.row.calls > 0) chosen.push_back(&rest_);
  if (chosen.size() > most) {
    std::ranges::nth_element(chosen, chosen.begin() + static_cast<std::ptrdiff_t>(most),
                             std::greater{}, recent);
    chosen.resize(most);
  }
  using Seconds = std::chrono::duration<double>;
  const Seconds span = std::max<Duration>(now - older_tick_, std::chrono::seconds(1));
  for (const Entry* entry : chosen) {
    const auto [backend_time, calls] = recent(entry);
    QueryRow& row = rows.emplace_back(entry->row);
    row.recent_backends = backend_time / span;
    row.recent_calls = static_cast<double>(calls) / span.count();
  }
}

}  // namespace pgbraid::stats
