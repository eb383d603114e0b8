#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include "pgbraid/base/clock.h"

namespace pgbraid::stats {

// Counts values in buckets whose bounds double, starting at 2^kFirstBit.
//
// Invariant: bucket i holds the values above bound(i - 1) and up to bound(i); the last one has no
// upper bound.
template <int kFirstBit, std::size_t kSize>
struct Histogram {
  std::array<std::uint64_t, kSize> buckets = {};
  std::uint64_t sum = 0;

  [[nodiscard]] static constexpr std::uint64_t bound(std::size_t bucket) {
    return std::uint64_t{1} << (kFirstBit + bucket);
  }

  void record(std::uint64_t value) {
    const std::size_t bucket = value == 0 ? 0 : std::bit_width((value - 1) >> kFirstBit);
    ++buckets[std::min(bucket, kSize - 1)];
    sum += value;
  }

  [[nodiscard]] std::uint64_t count() const {
    return std::accumulate(buckets.begin(), buckets.end(), std::uint64_t{0});
  }

  // The bound of the bucket that holds the given percentile: at most twice the true value, unless
  // that lies in the first or last bucket. Zero when nothing but zeros was recorded.
  [[nodiscard]] std::uint64_t percentile(unsigned percent) const {
    if (sum == 0) return 0;
    const std::uint64_t rank = (count() * percent + 99) / 100;
    std::size_t bucket = 0;
    std::uint64_t seen = buckets[0];
    while (seen < rank && bucket + 1 < kSize) seen += buckets[++bucket];
    return bound(bucket);
  }

  Histogram& operator+=(const Histogram& other) {
    for (std::size_t i = 0; i < kSize; ++i) buckets[i] += other.buckets[i];
    sum += other.sum;
    return *this;
  }
};

using TimeHistogram = Histogram<5, 22>;  // Microseconds: 32 us to 33 s.
using SizeHistogram = Histogram<0, 10>;  // 1 to 256.

// Whole microseconds; a negative span counts as none.
[[nodiscard]] inline std::uint64_t micros(Duration span) {
  const auto count = std::chrono::duration_cast<std::chrono::microseconds>(span).count();
  return count < 0 ? 0 : static_cast<std::uint64_t>(count);
}

}  // namespace pgbraid::stats
