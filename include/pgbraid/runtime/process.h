#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "pgbraid/cluster/services.h"
#include "pgbraid/engine/shared.h"
#include "pgbraid/net/resolver.h"
#include "pgbraid/runtime/control.h"
#include "pgbraid/runtime/worker_thread.h"

namespace pgbraid::runtime {

// The workers' threads, and all that they share.
struct Process {
  explicit Process(unsigned worker_count) : shared(worker_count) {}

  engine::Shared shared;
  net::Resolver resolver;
  FailedPings failed_pings;
  login::PasswordCache passwords;
  mutable std::mutex files_mutex;  // Guards the next two.
  std::vector<net::TlsFile> tls_files;
  stats::ReloadStatus reloads;
  std::atomic<ConsoleAcceptor*> console{nullptr};
  std::atomic<CancelForwarder*> cancel_forwarder{nullptr};
  std::atomic<bool> refusing_unix_logins{false};
  std::optional<cluster::Services> services;
  std::vector<std::unique_ptr<WorkerThread>> threads;  // In the order of `shared.workers`.
};

}  // namespace pgbraid::runtime
