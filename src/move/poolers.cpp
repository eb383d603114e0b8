#include "poolers.h"

#include <fmt/format.h>

#include "waiting.h"

namespace pgbraid::move {
namespace {

constexpr Duration kRollCallPatience = std::chrono::seconds(3);

}  // namespace

bool Poolers::applied_by(Time deadline, const Move& move) {
  namespace lock = routing::move_lock;
  const std::string sql =
      fmt::format(R"(
SELECT pid, bool_or(classid = {0} AND objid = {1}), bool_or(classid = {2} AND objid = {1})
  FROM pg_locks JOIN pg_database d ON d.oid = database
 WHERE locktype = 'advisory' AND datname = current_database()
 GROUP BY pid HAVING bool_or(classid = {3}))",
                  lock::kApplied, journal_.revision(), lock::kUnknownShard, lock::kFollower);
  return poll_until(deadline, [&] {
    behind_.clear();
    for (const Strings& pooler : home_.query(sql)) {
      if (pooler[2] == "t" && move.state < State::kSwitched) {
        throw Failure(fmt::format(
            "a running pooler does not know shard {0}. Add {0}:0 to its shards=, which moves "
            "nobody, and RELOAD it",
            move.target));
      }
      if (pooler[1] != "t") behind_.push_back(pooler[0]);
    }
    return std::ranges::all_of(
        behind_, [this](const std::string& pid) { return std::ranges::count(silent_, pid) > 0; });
  });
}

std::size_t Poolers::roll_call(const Move& move) {
  std::ignore = applied_by(Clock::now() + kRollCallPatience, move);
  silent_ = behind_;
  return silent_.size();
}

}  // namespace pgbraid::move
