#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "pgbraid/net/resolver.h"
#include "pgbraid/proxy/cancel_keys.h"
#include "pgbraid/proxy/control.h"
#include "pgbraid/proxy/login/setup.h"
#include "pgbraid/proxy/registry.h"

namespace pgbraid::proxy {

class Worker;

// One configuration, ready for use.
struct Setup {
  config::SnapshotPtr config;
  LoginSetup logins;
};

// What the workers share. The list of workers does not change while any of them runs.
struct Shared {
  explicit Shared(unsigned worker_count);
  ~Shared();

  [[nodiscard]] std::uint64_t next_id() { return ++last_id; }
  // Posts `task(worker)` to every worker, and calls `then` on the one that finishes last.
  void broadcast(const std::function<void(Worker&)>& task, std::function<void()> then = [] {});

  Registry registry;
  CancelKeys cancel_keys;
  net::Resolver resolver;
  std::atomic<ConsoleDoor*> console{nullptr};
  std::atomic<std::uint64_t> last_id{0};
  std::atomic<unsigned> next_worker{0};
  std::atomic<bool> suspended{false};
  std::atomic<bool> draining{false};
  std::atomic<bool> refusing_unix_logins{false};
  std::vector<std::unique_ptr<Worker>> workers;
};

}  // namespace pgbraid::proxy
