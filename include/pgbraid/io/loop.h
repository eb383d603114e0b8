#pragma once

#include <memory>

#include "pgbraid/base/clock.h"
#include "pgbraid/io/task.h"

namespace pgbraid::io {

class Stream;

// The part of a Timer that its loop provides. A zero period means that it rings once.
class Alarm {
 public:
  virtual ~Alarm() = default;

  virtual void set(Duration delay, Duration period) = 0;
  virtual void stop() = 0;
  [[nodiscard]] virtual bool active() const = 0;
};

// One thread's event loop, as a state machine sees it: the clock, timers and tasks. The daemon's is
// net::Loop, and the simulation has one whose clock it sets. A turn is:
//   1. read every ready stream, run posted tasks and due timers;
//   2. run deferred tasks, then let the worker dispatch its pools;
//   3. write each stream that has output, once.
//
// Only post() may be called from another thread. Streams, timers and pending operations must be
// destroyed before their loop.
class Loop {
 public:
  Loop() = default;
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  virtual ~Loop() = default;

  // The clock is read at the first call in a turn, and holds for that turn.
  [[nodiscard]] Time now() {
    if (now_ == Time{}) now_ = Clock::now();
    return now_;
  }
  // For Timer.
  [[nodiscard]] virtual std::unique_ptr<Alarm> make_alarm(Task callback) = 0;

  // Tasks run in the order in which they were posted.
  virtual void post(Task task) = 0;
  // Runs `task` in step 2 of this turn. Captures of up to two pointers do not allocate.
  virtual void defer(Task task) = 0;
  template <typename T>
  void destroy_later(std::unique_ptr<T> object) {
    defer([object = std::move(object)] {});
  }

  // Runs `work` on another thread, so it must own all that it touches.
  virtual void compute(Task work) = 0;
  // The same, and then runs `done` on the loop.
  [[nodiscard]] virtual Pending compute(Task work, Task done) = 0;

  // Sends the pending output of one of this loop's streams and closes it, within a few seconds
  // whatever the peer does. Input is read and dropped meanwhile: closing with unread input would
  // reset the connection, and the peer could lose that output.
  virtual void close_after_flush(std::unique_ptr<Stream> stream) = 0;

 protected:
  void forget_time() { now_ = {}; }

 private:
  Time now_;
};

}  // namespace pgbraid::io
