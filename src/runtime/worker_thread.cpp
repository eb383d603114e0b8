#include "pgbraid/runtime/worker_thread.h"

#include <fmt/format.h>
#include <pthread.h>

#include "pgbraid/runtime/process.h"

namespace pgbraid::runtime {

WorkerThread::WorkerThread(Process& process, unsigned index, config::SnapshotPtr config,
                           login::LoginSetup logins)
    : network_(loop_, process.resolver, process.passwords, std::move(logins)),
      worker_(process.shared, index, std::move(config), loop_, network_),
      login_service_(std::in_place, process, worker_, network_),
      server_check_(std::in_place, worker_, network_, process.failed_pings) {}

void WorkerThread::start() {
  thread_ = std::thread([this] { run(); });
}

void WorkerThread::run() {
  thread_id_ = std::this_thread::get_id();
  pthread_setname_np(pthread_self(), fmt::format("pgbraid/{}", worker_.index()).c_str());
  loop_.set_turn_hook([this] { worker_.dispatch(); });
  worker_.start();
  loop_.run();
}

void WorkerThread::stop() {
  if (!thread_.joinable()) return;
  worker_.post([this] {
    login_service_.reset();
    server_check_.reset();
    worker_.stop();
  });
  loop_.stop();
  thread_.join();
}

void WorkerThread::reconfigure(config::SnapshotPtr config, login::LoginSetup logins) {
  network_.setup = std::move(logins);
  worker_.reconfigure(std::move(config));
}

}  // namespace pgbraid::runtime
