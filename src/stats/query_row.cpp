#include "pgbraid/stats/query_row.h"

#include <fmt/format.h>

#include <map>
#include <numeric>
#include <utility>

namespace pgbraid::stats {

Duration Latencies::percentile(unsigned percent) const {
  const std::uint64_t count = std::accumulate(buckets_.begin(), buckets_.end(), std::uint64_t{0});
  const std::uint64_t rank = (count * percent + 99) / 100;
  std::size_t bucket = 0;
  for (std::uint64_t seen = buckets_[0]; seen < rank;) seen += buckets_[++bucket];
  if (bucket + 1 == buckets_.size()) return longest_;
  const std::uint64_t bound = (5 + bucket % 4) << (bucket / 4 + kUnitBits);
  return std::min<Duration>(longest_, std::chrono::nanoseconds(bound));
}

Latencies& Latencies::operator+=(const Latencies& other) {
  for (std::size_t i = 0; i < buckets_.size(); ++i) buckets_[i] += other.buckets_[i];
  longest_ = std::max(longest_, other.longest_);
  return *this;
}

void TopName::add(std::string_view name, std::uint64_t weight) {
  constexpr std::size_t kMostCandidates = 8;
  constexpr std::size_t kLongestName = 128;
  name = name.substr(0, kLongestName);
  const auto known = std::ranges::find(candidates_, name, &Candidate::name);
  if (known != candidates_.end()) {
    known->weight += weight;
  } else if (candidates_.size() < kMostCandidates) {
    candidates_.push_back({std::string(name), weight});
  } else {
    Candidate& least = *std::ranges::min_element(
        candidates_, {}, [](const Candidate& each) { return each.weight + each.inherited; });
    least = {std::string(name), weight, least.weight + least.inherited};
  }
}

void TopName::fade() {
  for (Candidate& candidate : candidates_) {
    candidate.weight -= candidate.weight / 64;
    candidate.inherited -= candidate.inherited / 64;
  }
}

std::string_view TopName::get() const {
  if (candidates_.empty()) return {};
  return std::ranges::max_element(candidates_, {}, &Candidate::weight)->name;
}

TopName& TopName::operator+=(const TopName& other) {
  for (const Candidate& candidate : other.candidates_) add(candidate.name, candidate.weight);
  return *this;
}

std::string QueryRow::reason() const {
  std::vector<std::string> parts;
  for (const auto& [way, why] :
       {std::pair<std::string_view, std::string_view>{"pinned", why_pinned},
        {"scrubbed", why_scrubbed},
        {"alone", why_alone.get()}}) {
    if (!why.empty()) parts.push_back(fmt::format("{}: {}", way, why));
  }
  return fmt::to_string(fmt::join(parts, "; "));
}

QueryRow& QueryRow::operator+=(const QueryRow& other) {
  for (const auto count : {&QueryRow::calls, &QueryRow::rows, &QueryRow::errors,
                           &QueryRow::scrubbed, &QueryRow::pinned}) {
    this->*count += other.*count;
  }
  for (std::size_t way = 0; way < ways.size(); ++way) ways[way] += other.ways[way];
  backend_time += other.backend_time;
  wait_time += other.wait_time;
  latencies += other.latencies;
  tenant += other.tenant;
  application += other.application;
  why_alone += other.why_alone;
  if (why_scrubbed.empty()) why_scrubbed = other.why_scrubbed;
  if (why_pinned.empty()) why_pinned = other.why_pinned;
  recent_calls += other.recent_calls;
  recent_backends += other.recent_backends;
  return *this;
}

std::string query_id_text(std::uint64_t id) { return id == 0 ? "" : fmt::format("{:016x}", id); }

void merge_query_rows(std::vector<QueryRow>& rows) {
  std::map<std::pair<std::uint64_t, std::string>, QueryRow*> firsts;
  std::vector<QueryRow*> order;
  for (QueryRow& row : rows) {
    const auto [first, fresh] = firsts.try_emplace({row.id, row.database}, &row);
    if (fresh) order.push_back(&row);
    if (!fresh) *first->second += row;
  }
  std::ranges::sort(order, std::greater{},
                    [](const QueryRow* row) { return std::pair(row->backend_time, row->calls); });
  std::vector<QueryRow> merged;
  merged.reserve(order.size());
  for (QueryRow* row : order) merged.push_back(std::move(*row));
  rows = std::move(merged);
}

}  // namespace pgbraid::stats
