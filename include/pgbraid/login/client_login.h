#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "pgbraid/io/timer.h"
#include "pgbraid/login/login_host.h"
#include "pgbraid/net/stream.h"

namespace pgbraid::login {

class Authenticator;

// Takes a new connection through TLS, the startup packet and authentication, then hands it to the
// host, just short of AuthenticationOk. Destroying it earlier closes the connection.
class ClientLogin final : private io::StreamHandler {
 public:
  ClientLogin(net::Loop& loop, std::uint64_t id, std::unique_ptr<net::Stream> stream,
              LoginHost& host);
  ClientLogin(const ClientLogin&) = delete;
  ClientLogin& operator=(const ClientLogin&) = delete;
  ~ClientLogin();

  [[nodiscard]] std::uint64_t id() const { return id_; }
  // These three hold until the login ends. The names are empty before the startup packet.
  [[nodiscard]] const net::Stream& stream() const { return *stream_; }
  [[nodiscard]] const std::string& user() const { return user_; }
  [[nodiscard]] const std::string& database() const { return database_; }

 private:
  enum class State : std::uint8_t {
    kAccepted,  // A PROXY header may come now, and never later.
    kOpening,
    kHandshake,
    kAuthenticating,
    // The host has yet to be told of these.
    kCancelling,
    kAuthenticated,
    kFailed,
  };

  void on_input() override;
  void on_closed(std::string_view reason) override;
  void on_timeout();
  void on_handshake(const Result<>& outcome);

  // Uses up the input, then tells the host if the login is over. Only this function calls the
  // host's endings, so its callers must touch nothing afterwards.
  void advance();
  void read_proxy_header();
  // Both are true if there may be more to do.
  bool read_first_packet();
  bool authenticate();

  void offer_encryption(wire::FirstPacket::Kind request);
  void begin_tls(bool direct);
  void start(const wire::FirstPacket& packet);
  void refuse(const LoginRefusal& refusal);
  void drop(std::string_view reason);
  [[nodiscard]] std::string log_name() const;

  LoginHost& host_;
  std::uint64_t id_;
  std::unique_ptr<net::Stream> stream_;
  io::Timer timeout_;
  State state_ = State::kAccepted;
  // Each may be asked for once, and neither inside TLS.
  bool ssl_asked_ = false;
  bool gss_asked_ = false;
  std::string user_;
  std::string database_;
  std::string cancel_key_;
  std::unique_ptr<Authenticator> authenticator_;
};

}  // namespace pgbraid::login
