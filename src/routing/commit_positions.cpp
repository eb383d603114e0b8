#include "pgbraid/routing/commit_positions.h"

#include <algorithm>
#include <utility>

namespace pgbraid::routing {
namespace {

// Minutes of history at several samples a second.
constexpr std::size_t kMostPositions = 4096;
// By default the server has flushed an asynchronous commit by itself within this time.
constexpr Duration kFlushPatience = std::chrono::milliseconds(400);

}  // namespace

void CommitPositions::add(const Sample& sample) {
  const Lsn position = sample.position.value();
  // If no transaction has ended since the last sample, the WAL written since holds no commit.
  const bool no_commit = !sample.snapshot.empty() && sample.snapshot == snapshot_;
  snapshot_ = sample.snapshot;
  flushed_ = sample.flushed;
  if (!entries_.empty() && (no_commit || entries_.back().position == position)) {
    entries_.back().last_seen = sample.requested;
    return;
  }
  entries_.push_back({position, sample.requested, sample.requested});
  if (entries_.size() > kMostPositions) entries_.pop_front();
}

std::optional<Time> CommitPositions::replayed_until(Lsn position) const {
  const auto beyond = std::ranges::upper_bound(entries_, position, {}, &Entry::position);
  if (beyond == entries_.begin()) return std::nullopt;
  return std::prev(beyond)->last_seen;
}

bool CommitPositions::take_flush_request() {
  if (entries_.empty() || !flushed_) return false;
  Entry& newest = entries_.back();
  return newest.position > *flushed_ && newest.last_seen - newest.first_seen >= kFlushPatience &&
         !std::exchange(newest.flush_requested, true);
}

}  // namespace pgbraid::routing
