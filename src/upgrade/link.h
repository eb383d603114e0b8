#pragma once

#include <deque>

#include "pgbraid/runtime/process.h"
#include "pgbraid/upgrade/coordinator.h"
#include "worker_part.h"

namespace pgbraid::upgrade {

// This process, as both sides of an upgrade see it.
struct ThisProcess {
  net::Loop& loop;  // The main one.
  runtime::Process& runtime;
  admin::Admin& admin;
  ProcessHooks hooks;
  std::function<void(Cancel, bool from_successor)> on_cancel = {};
  std::deque<WorkerPart> workers = {};
  StreamExporter streams = {};  // For the main loop.

  [[nodiscard]] engine::Shared& shared() const { return runtime.shared; }
  // Runs `task(part)` on that part's worker.
  template <typename Task>
  void post(std::size_t worker, Task task) {
    WorkerPart& part = workers[worker % workers.size()];
    part.worker().post([&part, task = std::move(task)]() mutable { task(part); });
  }
  void broadcast(const std::function<void(WorkerPart&)>& task, std::function<void()> then = [] {});
  // The same, and waits for them all.
  void run_everywhere(const std::function<void(WorkerPart&)>& task);
};

// The connection to the other process. It is for the main loop, but for what later() and sender()
// give.
class Link {
 public:
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() { socket_->stop(); }  // Others may still hold the socket.

  // Encoding fails only for want of descriptors, and the message is then dropped.
  virtual void send(const Message& message);

 protected:
  Link(ThisProcess& process, std::shared_ptr<net::MessageSocket> socket)
      : process_(process), socket_(std::move(socket)) {}

  // Wraps `task` so that any thread may call it. It runs on the main loop, unless this object has
  // gone by then.
  template <typename Task>
  [[nodiscard]] auto later(Task task) {
    return [mailbox = process_.loop.mailbox(), alive = std::weak_ptr(alive_),
            task](auto... arguments) {
      mailbox->post([alive, task, ... arguments = std::move(arguments)]() mutable {
        if (!alive.expired()) task(std::move(arguments)...);
      });
    };
  }
  [[nodiscard]] WorkerPart::Send sender() {
    return later([this](const Message& message) { send(message); });
  }

  ThisProcess& process_;
  std::shared_ptr<net::MessageSocket> socket_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace pgbraid::upgrade
