#include "pgbraid/cluster/user_rotation.h"

#include <algorithm>

namespace pgbraid::cluster {
namespace {

// Every refused login leaves a line in the server's log.
constexpr Duration kRotationPeriod = std::chrono::seconds(1);

}  // namespace

void UserRotation::offer(const std::string& user) {
  if (in_line_.insert(user).second) line_.push_back(user);
}

std::optional<std::string> UserRotation::next(const engine::Registry& registry,
                                              const engine::SharedDatabase& database,
                                              const std::string& refused, Time now) {
  if (now >= next_round_) {
    next_round_ = now + kRotationPeriod;
    auto pools = registry.pools(&database);
    std::ranges::partition(pools, [](const auto& pool) {
      return pool->pool->in_use() > 0 && pool->pool->login_error().empty();
    });
    for (const auto& pool : pools) {
      if (pool->user != refused) offer(pool->user);
    }
    offer(refused);
  }
  if (line_.empty()) return std::nullopt;
  std::string user = std::move(line_.front());
  line_.pop_front();
  in_line_.erase(user);
  return user;
}

}  // namespace pgbraid::cluster
