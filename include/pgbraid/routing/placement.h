#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "pgbraid/config/entries.h"

// Users' rows lie where these functions say. Their results must never change.
namespace pgbraid::routing {

// Consistent hashing. A shard of weight w owns the points XXH64("<name>#<i>") for i below
// w * kPointsPerWeight; a key belongs to the first point at or after XXH64(key), wrapping round.
class Ring {
 public:
  static constexpr int kPointsPerWeight = 2048;

  Ring() = default;
  explicit Ring(const std::vector<config::Shard>& shards);

  // An index into `shards`, of which at least one has weight.
  [[nodiscard]] std::size_t owner(std::string_view key) const;

 private:
  std::vector<std::uint64_t> points_;  // Ascending.
  std::vector<std::uint32_t> owners_;  // One for each point.
};

// The REMAINDER of the partition that PARTITION BY HASH puts the key in, on a little-endian
// server with a UTF8 database and a deterministic collation.
[[nodiscard]] std::size_t hash_remainder(const config::TenantKey& key, std::size_t modulus);

}  // namespace pgbraid::routing
