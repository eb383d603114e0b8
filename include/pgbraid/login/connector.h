#pragma once

#include "pgbraid/engine/local_pool.h"
#include "pgbraid/login/server_login.h"
#include "pgbraid/login/socket_network.h"

namespace pgbraid::login {

// Logs in to a pool's server, trying each host of a list in turn. `done` runs once, never from the
// constructor, and may destroy the connector.
class Connector final : public io::AsyncOperation {
 public:
  Connector(const SocketNetwork& network, engine::LocalPool& pool, wire::Parameters parameters,
            engine::Network::Use use, io::Callback<engine::LoginOutcome> done);

 private:
  void try_host();
  void on_outcome(engine::LoginOutcome outcome);

  const SocketNetwork& network_;
  engine::LocalPool& pool_;
  config::DatabasePtr database_;
  wire::Parameters parameters_;
  io::Callback<engine::LoginOutcome> done_;
  engine::Network::Use use_;
  std::size_t turn_ = 0;
  std::size_t tried_ = 0;
  std::unique_ptr<ServerLogin> login_;
};

}  // namespace pgbraid::login
