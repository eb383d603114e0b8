#include "pgbraid/admin/exposition.h"

#include <prometheus/text_serializer.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "pgbraid/admin/text.h"

namespace pgbraid::admin {
namespace {

prometheus::MetricFamily labelled_family(std::string_view name, std::string_view help,
                                         prometheus::MetricType type, const Grouping& grouping) {
  prometheus::MetricFamily family = {std::string(name), std::string(help), type};
  for (const LabelValues& values : grouping.series) {
    auto& labels = family.metric.emplace_back().label;
    for (std::size_t i = 0; i < values.size(); ++i) {
      labels.push_back({std::string(grouping.names[i]), values[i]});
    }
  }
  return family;
}

void serialize(std::ostream& out, prometheus::MetricFamily family) {
  std::vector<prometheus::MetricFamily> families;
  families.push_back(std::move(family));
  prometheus::TextSerializer().Serialize(out, families);
}

// `sums` has a row for each series, the last being the plain sum of the folded rows.
Remainder advance(const Remainder* before, const Grouping& grouping,
                  const std::vector<std::vector<double>>& sums) {
  const std::size_t width = sums.back().size();
  Remainder now = {std::vector<double>(width), sums.back()};
  for (std::size_t series = 0; series < sums.size(); ++series) {
    for (std::size_t i = 0; i < width; ++i) now.total[i] += sums[series][i];
    if (series + 1 < sums.size()) now.named[grouping.series[series]] = sums[series];
  }
  if (before == nullptr) return now;

  std::vector<double> growth(width);
  for (std::size_t i = 0; i < width; ++i) growth[i] = now.total[i] - before->total[i];
  for (const auto& [labels, values] : now.named) {
    const auto earlier = before->named.find(labels);
    if (earlier == before->named.end()) continue;
    for (std::size_t i = 0; i < width; ++i) growth[i] -= values[i] - earlier->second[i];
  }
  // Growth is negative when a row has been dropped together with its total, and is then ignored.
  for (std::size_t i = 0; i < width; ++i)
    now.other[i] = before->other[i] + std::max(growth[i], 0.0);
  return now;
}

}  // namespace

Grouping::Grouping(std::vector<std::string_view> label_names, const std::vector<Member>& rows,
                   std::size_t limit)
    : names(std::move(label_names)) {
  absl::flat_hash_map<LabelValues, std::size_t> index;
  std::vector<double> weights;
  for (const Member& row : rows) {
    LabelValues labels;
    for (const auto& value : row.labels) labels.push_back(printable(value));
    const auto [entry, fresh] = index.try_emplace(labels, series.size());
    if (fresh) {
      series.push_back(std::move(labels));
      weights.push_back(0);
    }
    weights[entry->second] += row.weight;
    series_of_row.push_back(entry->second);
  }
  const std::size_t named = std::max<std::size_t>(limit, 1) - 1;
  folded = series.size() > named + 1;
  if (!folded) return;

  const LabelValues other(names.size(), "(other)");
  if (const auto namesake = index.find(other); namesake != index.end()) {
    weights[namesake->second] = -std::numeric_limits<double>::infinity();
  }
  std::vector<std::size_t> ranking(series.size());
  std::iota(ranking.begin(), ranking.end(), 0);
  std::stable_sort(ranking.begin(), ranking.end(),
                   [&](std::size_t a, std::size_t b) { return weights[a] > weights[b]; });
  std::vector<std::size_t> place(series.size(), named);
  std::vector<LabelValues> kept;
  for (std::size_t rank = 0; rank < named; ++rank) {
    place[ranking[rank]] = rank;
    kept.push_back(std::move(series[ranking[rank]]));
  }
  kept.push_back(other);
  series = std::move(kept);
  for (std::size_t& slot : series_of_row) slot = place[slot];
}

Exposition::Matrix Exposition::combine(std::string_view name, MetricKind kind,
                                       const Grouping& grouping, std::span<const double> values,
                                       std::size_t width) {
  Matrix sums(grouping.series.size(), std::vector<double>(width));
  for (std::size_t i = 0; i < values.size(); ++i) {
    double& cell = sums[grouping.series_of_row[i / width]][i % width];
    cell = kind == MetricKind::kPeak ? std::max(cell, values[i]) : cell + values[i];
  }
  if (kind == MetricKind::kCounter && grouping.folded) {
    const std::string key(name);
    const auto before = before_.find(key);
    remainders_[key] = advance(before == before_.end() ? nullptr : &before->second, grouping, sums);
    sums.back() = remainders_[key].other;
  }
  return sums;
}

void Exposition::add(std::string_view name, std::string_view help, MetricKind kind,
                     const Grouping& grouping, std::span<const double> values) {
  using prometheus::MetricType;
  const MetricType type = kind == MetricKind::kCounter ? MetricType::Counter : MetricType::Gauge;
  auto family = labelled_family(name, help, type, grouping);
  const Matrix sums = combine(name, kind, grouping, values, 1);
  for (std::size_t series = 0; series < sums.size(); ++series) {
    family.metric[series].counter.value = family.metric[series].gauge.value = sums[series][0];
  }
  serialize(text_, std::move(family));
}

void Exposition::add(std::string_view name, std::string_view help, MetricKind kind, double value) {
  add(name, help, kind, Grouping({}, {Grouping::Member{}}, 1), {&value, 1});
}

void Exposition::add_histogram(std::string_view name, std::string_view help,
                               const Grouping& grouping, std::span<const double> bounds,
                               std::span<const double> values) {
  auto family = labelled_family(name, help, prometheus::MetricType::Histogram, grouping);
  const Matrix sums = combine(name, MetricKind::kCounter, grouping, values, bounds.size() + 1);
  for (std::size_t series = 0; series < sums.size(); ++series) {
    auto& histogram = family.metric[series].histogram;
    for (std::size_t i = 0; i < bounds.size(); ++i) {
      histogram.sample_count += static_cast<std::uint64_t>(sums[series][i]);
      histogram.bucket.push_back({histogram.sample_count, bounds[i]});
    }
    histogram.sample_sum = sums[series].back();
  }
  serialize(text_, std::move(family));
}

}  // namespace pgbraid::admin
