#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "pgbraid/base/clock.h"
#include "pgbraid/net/handle.h"
#include "pgbraid/net/task.h"

struct uv_async_s;

namespace pgbraid::net {

class Stream;

// The queue through which other threads post tasks to a loop. It may outlive the loop, and then
// drops them.
class Mailbox {
 public:
  void post(Task task);

 private:
  friend class Loop;

  std::mutex mutex_;
  std::vector<Task> tasks_;       // Guarded by mutex_.
  uv_async_s* wakeup_ = nullptr;  // Guarded by mutex_; null once the loop is gone.
};

// One thread's event loop. A turn is:
//   1. poll, then read every ready stream, run posted tasks and due timers;
//   2. run deferred tasks, then the turn hook;
//   3. write each stream that has output, once.
// Steps 2 and 3 repeat while they make work for each other; the loop never sleeps on work.
//
// Only post(), stop() and mailbox() may be called from another thread while the loop runs.
// Streams, timers and pending operations must be destroyed before their loop.
class Loop {
 public:
  Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop();

  // Runs turns on the calling thread until stop(). May be called again afterwards.
  void run();
  // run() returns after the tasks posted so far, and the rest of their turn.
  void stop();

  // The clock is read at the first call after the poll returns, and holds for the turn.
  [[nodiscard]] Time now() {
    if (now_ == Time{}) now_ = Clock::now();
    return now_;
  }

  // From any thread. Tasks run in the order they were posted.
  void post(Task task) { mailbox_->post(std::move(task)); }
  [[nodiscard]] const std::shared_ptr<Mailbox>& mailbox() const { return mailbox_; }

  // Runs `task` in step 2 of this turn. Captures of up to two pointers do not allocate.
  void defer(Task task) { deferred_.push_back(std::move(task)); }
  template <typename T>
  void destroy_later(std::unique_ptr<T> object) {
    defer([object = std::move(object)] {});
  }

  // Runs at least once a turn, and again after any callback of steps 2 and 3.
  void set_turn_hook(Task hook) { turn_hook_ = std::move(hook); }

  [[nodiscard]] uv_loop_s* raw();

 private:
  friend class Stream;
  friend void close_after_flush(std::unique_ptr<Stream> stream);
  struct Core;

  void run_posted();
  void finish_turn();
  // Writes each dirty stream and calls its handler. Returns whether any handler was called.
  bool serve_streams();

  std::unique_ptr<Core> core_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  Time now_;
  Task turn_hook_;
  std::vector<Task> deferred_;
  // The streams that have output to write or an event to report. One that is detached nulls its
  // slot.
  std::vector<Stream*> dirty_;
};

}  // namespace pgbraid::net
