#pragma once

#include "pgbraid/engine/local_pool.h"
#include "pgbraid/login/server_login.h"
#include "pgbraid/login/socket_network.h"

namespace pgbraid::login {

// Logs in to a pool's server, trying each host of a list in turn. A host that refuses the password
// gets one more try, if there is another to be had: a new one from password_command, or the user's
// other secret. `done` runs once, never from the constructor, and may destroy the connector.
class Connector final : public io::AsyncOperation {
 public:
  Connector(const SocketNetwork& network, engine::LocalPool& pool, wire::Parameters parameters,
            engine::Network::Use use, io::Callback<engine::LoginOutcome> done);

 private:
  void try_host();
  void find_credentials();
  void on_password(Result<PasswordCache::Password> password);
  void log_in(auth::Credentials credentials);
  [[nodiscard]] bool switch_password();
  void on_outcome(engine::LoginOutcome outcome);

  const SocketNetwork& network_;
  engine::LocalPool& pool_;
  config::DatabasePtr database_;
  wire::Parameters parameters_;
  io::Callback<engine::LoginOutcome> done_;
  engine::Network::Use use_;
  std::size_t turn_ = 0;
  std::size_t tried_ = 0;
  bool uses_second_secret_ = false;

  // For one host.
  config::Endpoint endpoint_;
  std::optional<PasswordRequest> request_;
  std::optional<std::string> cached_password_;  // The one in use, if it came from the cache.
  bool password_switched_ = false;
  io::Pending password_wait_;
  std::unique_ptr<ServerLogin> login_;
};

}  // namespace pgbraid::login
