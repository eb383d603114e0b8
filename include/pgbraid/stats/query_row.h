#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/clock.h"

namespace pgbraid::stats {

// How a statement ran.
enum class Way : std::uint8_t { kAlone, kBatched, kMerged, kCached, kLocal, kEnd };

// Counts times from 4 us to a quarter of an hour, in four buckets for each doubling.
class Latencies {
 public:
  void record(Duration took) {
    const auto units = std::max<std::uint64_t>(
        static_cast<std::uint64_t>(std::chrono::nanoseconds(took).count()) >> kUnitBits, 4);
    const auto doublings = static_cast<std::size_t>(std::bit_width(units)) - 3;
    ++buckets_[std::min(4 * doublings + ((units >> doublings) & 3U), buckets_.size() - 1)];
    longest_ = std::max(longest_, took);
  }
  // It is at most a quarter above the true value, and never above the longest time recorded.
  [[nodiscard]] Duration percentile(unsigned percent) const;
  Latencies& operator+=(const Latencies& other);

 private:
  static constexpr unsigned kUnitBits = 10;  // A unit is 1,024 ns.

  std::array<std::uint64_t, 112> buckets_ = {};
  Duration longest_{};
};

// Finds the name with the most weight, in fixed space, by the Space-Saving algorithm. A name with
// over an eighth of all the weight is never lost.
class TopName {
 public:
  void add(std::string_view name, std::uint64_t weight);
  // Takes a 64th off every weight.
  void fade();
  [[nodiscard]] std::string_view get() const;
  TopName& operator+=(const TopName& other);

 private:
  struct Candidate {
    std::string name;
    std::uint64_t weight = 0;
    std::uint64_t inherited = 0;  // The weight of the names that it has displaced.
  };

  std::vector<Candidate> candidates_;
};

// What the statements of one shape have done in one database.
struct QueryRow {
  std::uint64_t calls = 0;
  std::uint64_t rows = 0;
  std::uint64_t errors = 0;
  Duration backend_time{};
  Duration wait_time{};
  std::array<std::uint64_t, static_cast<std::size_t>(Way::kEnd)> ways = {};  // They sum to `calls`.
  std::uint64_t scrubbed = 0;
  std::uint64_t pinned = 0;
  Latencies latencies;

  std::uint64_t id = 0;  // Zero for the row that sums the shapes for which there was no room.
  std::string database;
  std::string text;
  // These three are weighted by backend time, of which the latest counts most.
  TopName tenant;
  TopName application;
  TopName why_alone;
  std::string_view why_scrubbed;  // A literal.
  std::string why_pinned;
  // These two are rates, over the last few seconds.
  double recent_calls = 0;
  double recent_backends = 0;

  [[nodiscard]] std::uint64_t ran(Way way) const { return ways[static_cast<std::size_t>(way)]; }
  // Why it took a slow way, in a few words; empty if it never did.
  [[nodiscard]] std::string reason() const;
  // Adds the figures, and keeps its own identity.
  QueryRow& operator+=(const QueryRow& other);
};

// How the console, the page and the log spell a shape's id; empty for zero.
[[nodiscard]] std::string query_id_text(std::uint64_t id);

// Sums the rows of one database and shape, and sorts them by backend time, the most first.
void merge_query_rows(std::vector<QueryRow>& rows);

}  // namespace pgbraid::stats
