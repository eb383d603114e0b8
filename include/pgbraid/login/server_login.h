#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/auth/responder.h"
#include "pgbraid/engine/network.h"
#include "pgbraid/io/timer.h"
#include "pgbraid/login/dial.h"
#include "pgbraid/wire/reader.h"
#include "pgbraid/wire/startup.h"

namespace pgbraid::login {

struct ServerTarget {
  config::Endpoint endpoint;
  std::string dbname;
  std::string user;
  auth::Credentials credentials;
  wire::Parameters parameters;  // `replication` goes here too.

  config::SslMode ssl_mode = config::SslMode::kDisable;  // Unix sockets never use TLS.
  std::shared_ptr<const net::TlsContext> tls;            // LoginSetup::server_tls.
  net::SocketOptions socket_options;
  net::Resolver* resolver = nullptr;  // Required; it must outlive the login.
  Duration timeout{};                 // For each address; zero is none.
  std::size_t first_address = 0;      // Count it up to spread logins over a name's addresses.
  std::int32_t protocol_version = wire::kProtocol32;  // The highest to ask for.
  // If set, it is told when the last address has sent nothing for `silence`. The login goes on.
  std::function<void(const wire::Error&)> on_silence = nullptr;
  Duration silence{};
};

// Connects and logs in to one host, trying each of its addresses until one answers.
class ServerLogin final : private io::StreamHandler {
 public:
  // `done` runs once, never from the constructor, and may destroy the login. Destroying the login
  // earlier gives up.
  ServerLogin(net::Loop& loop, ServerTarget target, io::Callback<engine::LoginOutcome> done);
  ServerLogin(const ServerLogin&) = delete;
  ServerLogin& operator=(const ServerLogin&) = delete;
  ~ServerLogin() = default;

 private:
  enum class Phase : std::uint8_t { kAsked, kAuthenticating, kDeriving, kStarting, kReady };
  using Handled = Result<void, engine::LoginFailure>;

  // Any function here that returns nothing may have run `done_`, and so must be called last.
  void on_input() override;
  void on_closed(std::string_view reason) override;
  void try_address();
  void connect();
  void on_dialed(Dialed dialed);
  void retry_or_fail(engine::LoginFailure failure);
  void next_address(engine::LoginFailure failure);
  void finish(engine::LoginOutcome outcome);

  Handled handle(const wire::Frame& frame);
  Handled negotiate(std::string_view body);
  Handled follow(const Result<auth::Step>& step);
  bool switch_tls(bool used_tls);

  net::Loop& loop_;
  ServerTarget target_;
  io::Callback<engine::LoginOutcome> done_;
  io::Timer timeout_;
  io::Timer silence_;
  std::vector<io::Address> addresses_;
  std::size_t tried_ = 0;

  // For one address. Each fallback is taken at most once, so the retries end.
  ServerRoute route_;
  std::int32_t version_ = 0;
  bool tls_switched_ = false;

  // For one connection.
  Phase phase_ = Phase::kAsked;
  bool negotiated_ = false;
  std::unique_ptr<net::Stream> stream_;
  engine::ServerSession session_;
  std::optional<auth::Responder> responder_;
  io::Pending work_;
};

}  // namespace pgbraid::login
