#pragma once

#include <absl/container/btree_set.h>

#include <cstdint>
#include <functional>
#include <utility>

#include "pgbraid/base/clock.h"
#include "pgbraid/io/timer.h"

namespace pgbraid::engine {

// The times at which one worker's clients next want their timeouts checked, under one timer. A
// client has at most one, and remembers it itself, so a client with none costs nothing.
class Deadlines {
 public:
  static constexpr Time kNone = Time::max();

  // `due` is given the id of a client whose time has come, and has been removed.
  Deadlines(io::Loop& loop, std::function<void(std::uint64_t)> due);

  // Moves the client's deadline, which it keeps in `current`. Either may be kNone.
  void move(std::uint64_t client, Time& current, Time wanted);
  void stop() { timer_.stop(); }

 private:
  void arm();
  void fire();

  io::Loop& loop_;
  std::function<void(std::uint64_t)> due_;
  absl::btree_set<std::pair<Time, std::uint64_t>> queue_;
  io::Timer timer_;
};

}  // namespace pgbraid::engine
