#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>

#include "pgbraid/routing/placement.h"

namespace pgbraid::routing {
namespace {

std::uint64_t ring_position(std::string_view text) { return XXH64(text.data(), text.size(), 0); }

}  // namespace

Ring::Ring(const std::vector<config::Shard>& shards) {
  std::vector<std::pair<std::uint64_t, std::uint32_t>> points;
  for (std::uint32_t shard = 0; shard < shards.size(); ++shard) {
    for (int i = 0; i < shards[shard].weight * kPointsPerWeight; ++i) {
      points.emplace_back(ring_position(fmt::format("{}#{}", shards[shard].name, i)), shard);
    }
  }
  // Names break ties, so the order of the list never matters.
  std::sort(points.begin(), points.end(), [&](const auto& a, const auto& b) {
    return a.first != b.first ? a.first < b.first : shards[a.second].name < shards[b.second].name;
  });
  for (const auto& [position, shard] : points) {
    points_.push_back(position);
    owners_.push_back(shard);
  }
}

std::size_t Ring::owner(std::string_view key) const {
  const auto next = std::lower_bound(points_.begin(), points_.end(), ring_position(key));
  return next == points_.end() ? owners_.front()
                               : owners_[static_cast<std::size_t>(next - points_.begin())];
}

}  // namespace pgbraid::routing
