#include "pgbraid/engine/deadlines.h"

#include <algorithm>

namespace pgbraid::engine {

Deadlines::Deadlines(io::Loop& loop, std::function<void(std::uint64_t)> due)
    : loop_(loop), due_(std::move(due)), timer_(loop, [this] { fire(); }) {}

void Deadlines::move(std::uint64_t client, Time& current, Time wanted) {
  if (current != kNone) queue_.erase({current, client});
  current = wanted;
  if (wanted == kNone) return;
  const auto added = queue_.emplace(wanted, client).first;
  if (added == queue_.begin()) arm();
}

// The timer counts whole milliseconds, and would spin if it were rounded down to none.
void Deadlines::arm() {
  if (queue_.empty()) return;
  timer_.start(
      std::max<Duration>(queue_.begin()->first - loop_.now(), std::chrono::milliseconds(1)));
}

void Deadlines::fire() {
  const Time now = loop_.now();
  while (!queue_.empty() && queue_.begin()->first <= now) {
    const std::uint64_t client = queue_.begin()->second;
    queue_.erase(queue_.begin());
    due_(client);
  }
  arm();
}

}  // namespace pgbraid::engine
