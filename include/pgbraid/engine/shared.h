#pragma once

#include <atomic>
#include <functional>
#include <vector>

#include "pgbraid/engine/cancel_keys.h"
#include "pgbraid/engine/database_services.h"
#include "pgbraid/engine/registry.h"

namespace pgbraid::engine {

class Worker;

// What the workers share.
struct Shared {
  explicit Shared(unsigned worker_count) : registry(worker_count) {}

  [[nodiscard]] std::uint64_t next_id() { return ++last_id; }
  // Posts `task(worker)` to every worker, and calls `then` on the one that finishes last.
  void broadcast(const std::function<void(Worker&)>& task, std::function<void()> then = [] {});

  // Both are set before any worker starts, and do not change.
  std::vector<Worker*> workers;
  DatabaseServices* services = nullptr;

  Registry registry;
  CancelKeys cancel_keys;
  std::atomic<std::uint64_t> last_id{0};
  std::atomic<bool> suspended{false};
  // After an upgrade: the pooled server connections that the old process still has. This one cannot
  // see what they write, or for which tenant.
  std::atomic<int> predecessor_servers{0};
  std::atomic<Time> draining_since{Time::max()};

  [[nodiscard]] bool draining() const { return draining_since.load() != Time::max(); }
};

}  // namespace pgbraid::engine
