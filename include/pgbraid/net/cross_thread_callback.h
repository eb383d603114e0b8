#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "pgbraid/net/loop.h"

namespace pgbraid::net {

// A callback that any thread may trigger. It runs on its loop, once at most, unless cancelled.
template <typename... Args>
class CrossThreadCallback : public std::enable_shared_from_this<CrossThreadCallback<Args...>> {
 public:
  CrossThreadCallback(Loop& loop, io::Callback<Args...> done)
      : mailbox_(loop.mailbox()), done_(std::move(done)) {}

  void send(Args... args) {
    mailbox_->post([self = this->shared_from_this(), ... args = std::move(args)]() mutable {
      if (auto done = std::exchange(self->done_, nullptr)) done(std::move(args)...);
    });
  }
  [[nodiscard]] bool cancelled() const { return cancelled_; }

  // Cancels the reply when destroyed, which must be on the loop's thread.
  class Ticket : public io::AsyncOperation {
   public:
    explicit Ticket(std::shared_ptr<CrossThreadCallback> reply) : reply_(std::move(reply)) {}
    ~Ticket() override {
      reply_->cancelled_ = true;
      reply_->done_ = nullptr;
    }

   private:
    std::shared_ptr<CrossThreadCallback> reply_;
  };

 private:
  std::shared_ptr<Mailbox> mailbox_;
  io::Callback<Args...> done_;  // Only the loop's thread touches it.
  std::atomic<bool> cancelled_{false};
};

}  // namespace pgbraid::net
