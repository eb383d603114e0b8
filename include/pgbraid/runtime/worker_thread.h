#pragma once

#include <atomic>
#include <optional>
#include <thread>

#include "pgbraid/engine/worker.h"
#include "pgbraid/login/socket_network.h"
#include "pgbraid/runtime/login_service.h"
#include "pgbraid/runtime/server_check.h"

namespace pgbraid::runtime {

// Runs one worker on a thread of its own, with a libuv loop and real sockets.
class WorkerThread {
 public:
  WorkerThread(Process& process, unsigned index, config::SnapshotPtr config,
               login::LoginSetup logins);

  // These three are for any thread.
  void start();
  // Closes everything, then ends the thread.
  void stop();
  [[nodiscard]] bool is_current() const { return std::this_thread::get_id() == thread_id_.load(); }

  [[nodiscard]] net::Loop& loop() { return loop_; }
  [[nodiscard]] engine::Worker& worker() { return worker_; }
  [[nodiscard]] LoginService& login_service() { return *login_service_; }
  [[nodiscard]] ServerCheck& server_check() { return *server_check_; }
  void reconfigure(config::SnapshotPtr config, login::LoginSetup logins);
  void set_server_tls(const login::LoginSetup& logins) {
    network_.setup.server_tls = logins.server_tls;
  }

 private:
  void run();

  net::Loop loop_;
  login::SocketNetwork network_;
  engine::Worker worker_;
  std::optional<LoginService> login_service_;  // Until it stops.
  std::optional<ServerCheck> server_check_;    // Likewise. Only the first worker's is used.
  std::thread thread_;
  std::atomic<std::thread::id> thread_id_;
};

}  // namespace pgbraid::runtime
