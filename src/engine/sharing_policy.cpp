#include "pgbraid/engine/sharing_policy.h"

#include <algorithm>

namespace pgbraid::engine {
namespace {

using config::Sharing;

// A batch empties the queue, so the pool looks idle for a moment after each.
constexpr Duration kBatchingLingers = std::chrono::milliseconds(20);
// With more requests than this in flight, several tend to arrive in one turn.
constexpr int kCrowd = 4;
// At this rate of transactions, the round trips that deferring them saves are worth having.
constexpr int kBriskBegins = 20;
constexpr Duration kBriskPeriod = std::chrono::milliseconds(100);

}  // namespace

bool SharingPolicy::batches(Sharing when, Time now) {
  if (when != Sharing::kWhenBusy) return when == Sharing::kAlways;
  if (now + kBatchingLingers / 2 > saturated_until_) {
    if (dispatcher_.busy()) saturated_until_ = now + kBatchingLingers;
    if (saturated(now) || dispatcher_.load_exceeds(kCrowd))
      batching_until_ = now + kBatchingLingers;
  }
  return now < batching_until_;
}

// Transactions that only read then cannot take more than half of the backends, however they idle.
bool SharingPolicy::spares_backends(Sharing when, Time now) const {
  if (when != Sharing::kWhenBusy) return when == Sharing::kAlways;
  const int capacity = dispatcher_.capacity();
  return has_cache_ || saturated(now) ||
         (capacity > 0 && dispatcher_.load_exceeds(std::max((capacity - 1) / 2, 1)));
}

void SharingPolicy::note_begin(Time now) {
  if (now - counting_since_ > kBriskPeriod) {
    counting_since_ = now;
    begins_ = 0;
  }
  if (++begins_ >= kBriskBegins) brisk_until_ = now + 2 * kBriskPeriod;
}

bool SharingPolicy::defers_transactions(Sharing when, Time now) {
  return when != Sharing::kOff &&
         (now < brisk_until_ || batches(when, now) || spares_backends(when, now));
}

}  // namespace pgbraid::engine
