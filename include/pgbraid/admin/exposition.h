#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

// Prometheus's text format, with a bound on the series of each metric.
namespace pgbraid::admin {

using LabelValues = std::vector<std::string>;

// Assigns each row of a list to a series. Rows with equal labels share one. Past the limit, the
// series with the least load are merged into a last one, whose labels all read "(other)".
struct Grouping {
  struct Member {
    LabelValues labels;
    double weight = 0;
  };

  Grouping(std::vector<std::string_view> label_names, const std::vector<Member>& rows,
           std::size_t limit);

  std::vector<std::string_view> names;
  std::vector<LabelValues> series;
  std::vector<std::size_t> series_of_row;
  bool folded = false;
};

// The state of a counter's "(other)" series between scrapes. The rows in it change, so their plain
// sum could fall or jump. It advances instead by the growth that no named series accounts for.
struct Remainder {
  std::vector<double> total;
  std::vector<double> other;
  absl::flat_hash_map<LabelValues, std::vector<double>> named;
};
using Remainders = absl::flat_hash_map<std::string, Remainder>;  // By metric.

enum class MetricKind : std::uint8_t {
  kGauge,    // Rows of a series are added.
  kPeak,     // A gauge that takes the largest of its rows.
  kCounter,  //
};

// Builds the text of one scrape, metric by metric.
class Exposition {
 public:
  // Adding a counter updates its entry in `remainders`.
  explicit Exposition(Remainders& remainders)
      : remainders_(remainders), before_(std::move(remainders)) {
    remainders_.clear();
  }

  // `values` has one for each row.
  void add(std::string_view name, std::string_view help, MetricKind kind, const Grouping& grouping,
           std::span<const double> values);
  // A metric without labels.
  void add(std::string_view name, std::string_view help, MetricKind kind, double value);
  // `values` has, for each row, the count in each bucket (not cumulative) and then the sum.
  void add_histogram(std::string_view name, std::string_view help, const Grouping& grouping,
                     std::span<const double> bounds, std::span<const double> values);

  [[nodiscard]] std::string text() const { return text_.str(); }

 private:
  using Matrix = std::vector<std::vector<double>>;
  Matrix combine(std::string_view name, MetricKind kind, const Grouping& grouping,
                 std::span<const double> values, std::size_t width);

  Remainders& remainders_;
  Remainders before_;
  std::ostringstream text_;
};

}  // namespace pgbraid::admin
