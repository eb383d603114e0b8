#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "pgbraid/base/clock.h"
#include "pgbraid/io/task.h"
#include "pgbraid/session/question.h"
#include "pgbraid/session/server_support.h"

namespace pgbraid::engine {

class LocalPool;
class Server;

// Whether a pool's backends are still what a new login to the server would get. A role's defaults,
// its identity and its right to connect are fixed when a backend starts, so logins have them read
// again, by one query for the whole pool. Safe on any thread.
class LoginCheck {
 public:
  // Whether the last finding is recent enough for a login that arrived at that time.
  [[nodiscard]] bool current(Time arrival) const;
  // Whether the catalog says that the role may not log in. Only the server can tell for sure.
  [[nodiscard]] bool right_in_doubt() const { return right_in_doubt_; }
  // The server has just accepted a login of the pool's user.
  void note_accepted() { right_in_doubt_ = false; }
  // The same, and the pool has kept none of its backends that started differently from that one.
  void note_new_backend(Time now);
  // The server has let a login take this role by a startup parameter. A backend that has the role
  // is not asked for it again, so checks look at the membership from now on.
  void note_startup_role(std::string_view role);

  // Asks for a check if the last is getting old, so that a stream of logins is not held up by it.
  // Returns false if none is needed, or one is pending; else the pool's dispatchers must be woken.
  [[nodiscard]] bool request(Time arrival);
  // Starts the check that was asked for, if `pool` has an idle backend. A check never queues, so it
  // opens no backend and evicts no client.
  void start_if_requested(LocalPool& pool, Time now) {
    if (state_.load(std::memory_order_relaxed) == State::kRequested) start(pool, now);
  }
  [[nodiscard]] bool pending() const { return state_ != State::kIdle; }
  [[nodiscard]] bool running() const { return state_ == State::kRunning; }
  // Whether the server has been so slow to answer that logins should not wait for it.
  [[nodiscard]] bool overdue(Time now) const;
  [[nodiscard]] bool unanswered_since(Time time) const;

  // `then` runs at the next finding, on any thread.
  void await(io::Task then);

 private:
  enum class State : std::uint8_t { kIdle, kRequested, kRunning };

  void start(LocalPool& pool, Time now);
  void on_answers(LocalPool& pool, Server& server, const session::Answers& answers);
  [[nodiscard]] std::vector<session::Question> questions(session::ServerSupport support,
                                                         bool confined);
  void tell_waiting();

  std::atomic<State> state_ = State::kIdle;
  std::atomic<Time> started_at_{};
  std::atomic<Time> found_at_{Time::min()};
  std::atomic<bool> right_in_doubt_ = false;
  std::mutex mutex_;  // Guards the rest.
  std::vector<io::Task> waiting_;
  std::set<std::string> startup_roles_;  // In hexadecimal, as their encoding is the client's.
};

}  // namespace pgbraid::engine
