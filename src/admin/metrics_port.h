#pragma once

#include <future>
#include <memory>

#include "pgbraid/admin/http.h"
#include "pgbraid/config/settings.h"
#include "pgbraid/net/listener.h"

namespace pgbraid::admin {

// Keeps the HTTP server on metrics_port, in the process that takes new clients.
//
// In a rolling restart (so_reuseport), the new process finds the port taken. It then listens on an
// abstract unix socket that is named after the port. A process that is shutting down lets the port
// go once it can connect there, and until then keeps answering for itself.
class MetricsPort {
 public:
  MetricsPort(net::Loop& loop, const config::Settings& settings, HttpServer::Handler handler);

  // Fails if the port is taken, unless a rolling restart may free it.
  [[nodiscard]] Result<> open();
  // Opens it unless it is open, and keeps trying if it is taken.
  void open_when_free();
  // Destroy the server on another thread, as its requests under way need the loop.
  [[nodiscard]] std::unique_ptr<HttpServer> release();
  // A shutdown has begun.
  void offer_to_successor();

 private:
  Result<> listen();
  void wait_for_port();
  void look_for_successor();

  net::Loop& loop_;
  std::string host_;
  int port_;
  bool shared_;
  HttpServer::Handler handler_;
  Result<io::Address> meeting_place_;
  io::Timer next_try_;
  io::Timer next_look_;
  std::unique_ptr<net::Listener> claim_;  // While this process waits for the port.
  io::Pending look_;
  std::future<void> closing_;
  std::unique_ptr<HttpServer> http_;
};

}  // namespace pgbraid::admin
