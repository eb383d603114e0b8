#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "pgbraid/io/loop.h"
#include "pgbraid/net/handle.h"

struct uv_async_s;

namespace pgbraid::net {

class Stream;

// The queue through which other threads post tasks to a loop. It may outlive the loop, and then
// drops them.
class Mailbox {
 public:
  void post(io::Task task);

 private:
  friend class Loop;

  std::mutex mutex_;
  std::vector<io::Task> tasks_;   // Guarded by mutex_.
  uv_async_s* wakeup_ = nullptr;  // Guarded by mutex_; null once the loop is gone.
};

// An event loop on libuv. Steps 2 and 3 of a turn repeat while they make work for each other, so
// the loop never sleeps on work. Another thread may call stop() and mailbox(), besides post().
class Loop final : public io::Loop {
 public:
  Loop();
  ~Loop() override;

  // Runs turns on the calling thread until stop(). May be called again afterwards.
  void run();
  // run() returns after the tasks posted so far, and the rest of their turn.
  void stop();

  [[nodiscard]] std::unique_ptr<io::Alarm> make_alarm(io::Task callback) override;
  void post(io::Task task) override { mailbox_->post(std::move(task)); }
  void defer(io::Task task) override { deferred_.push_back(std::move(task)); }
  void compute(io::Task work) override;
  [[nodiscard]] io::Pending compute(io::Task work, io::Task done) override;
  void close_after_flush(std::unique_ptr<io::Stream> stream) override;

  [[nodiscard]] const std::shared_ptr<Mailbox>& mailbox() const { return mailbox_; }
  // The hook ends step 2. It runs at least once a turn, and again after any callback of steps 2
  // and 3.
  void set_turn_hook(io::Task hook) { turn_hook_ = std::move(hook); }

  [[nodiscard]] uv_loop_s* raw();

 private:
  friend class Stream;
  struct Core;

  void run_posted();
  void finish_turn();
  // Writes each dirty stream and calls its handler. Returns whether any handler was called.
  bool serve_streams();

  std::unique_ptr<Core> core_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  io::Task turn_hook_;
  std::vector<io::Task> deferred_;
  // The streams that have output to write or an event to report. One that is detached nulls its
  // slot.
  std::vector<Stream*> dirty_;
};

}  // namespace pgbraid::net
