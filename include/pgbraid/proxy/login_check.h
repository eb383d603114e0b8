#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "pgbraid/base/clock.h"
#include "pgbraid/net/task.h"

namespace pgbraid::proxy {

class LocalPool;

// Whether a pool's backends are still what a new login to the server would get. A role's defaults,
// its identity and its right to connect are fixed when a backend starts, so logins have them read
// again, by one query for the whole pool. Safe on any thread.
class LoginCheck {
 public:
  enum class Finding : std::uint8_t {
    kUnchanged,
    kRightInDoubt,  // The catalog says that the role may not log in; only the server can tell.
    kNone,          // The backend was lost, or the pool has been told to reconnect.
  };

  // Whether the last finding is recent enough for a login to rely on.
  [[nodiscard]] bool current(Time now) const;
  [[nodiscard]] bool right_in_doubt() const { return right_in_doubt_; }
  // The server has just accepted a login of the pool's user.
  void note_accepted() { right_in_doubt_ = false; }

  // Asks for a check if the last is getting old, so that a stream of logins never waits for one.
  // Returns whether the pool's lanes must be woken for it.
  [[nodiscard]] bool request(Time now);
  // Starts the check that was asked for, if `pool` has an idle backend. A check never queues, so it
  // opens no backend and evicts no client.
  void start_if_requested(LocalPool& pool, Time now) {
    if (state_.load(std::memory_order_relaxed) == State::kRequested) start(pool, now);
  }
  [[nodiscard]] bool running() const { return state_ == State::kRunning; }
  // Whether the server has been so slow to answer that logins should not wait for it.
  [[nodiscard]] bool overdue(Time now) const;

  // `then` runs at the next finding, on any thread.
  void await(net::Task then);
  // `asked` is when the server was asked.
  void record(Finding finding, Time asked);

 private:
  enum class State : std::uint8_t { kIdle, kRequested, kRunning };

  void start(LocalPool& pool, Time now);

  std::atomic<State> state_ = State::kIdle;
  std::atomic<Time> started_at_{};
  std::atomic<Time> found_at_{Time::min()};
  std::atomic<bool> right_in_doubt_ = false;
  std::atomic<bool> may_read_pg_database_ = true;  // Hosts of many tenants often revoke that.
  std::mutex mutex_;                               // Guards waiting_.
  std::vector<net::Task> waiting_;
};

}  // namespace pgbraid::proxy
