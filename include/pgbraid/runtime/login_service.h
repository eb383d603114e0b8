#pragma once

#include <list>
#include <memory>

#include "pgbraid/engine/worker.h"
#include "pgbraid/login/cancel_sender.h"
#include "pgbraid/login/pending_logins.h"
#include "pgbraid/login/socket_network.h"

namespace pgbraid::runtime {

struct Process;

// Runs one worker's logins, and hands each connection on: to a client session, a replication
// tunnel, the console, or the owner of a cancel key.
class LoginService final : private login::LoginHost {
 public:
  LoginService(Process& process, engine::Worker& worker, const login::SocketNetwork& network);

  void receive(net::Socket socket);
  [[nodiscard]] std::size_t logins() const { return logins_.size(); }
  // How many cancels are on their way to that peer.
  [[nodiscard]] int forwarding(int peer) const;

 private:
  struct Forward {
    int peer = 0;
    std::unique_ptr<net::Stream> requester;
    std::unique_ptr<login::CancelSender> sender;
  };

  [[nodiscard]] config::SnapshotPtr config() const override;
  [[nodiscard]] std::shared_ptr<const net::TlsContext> client_tls() const override;
  [[nodiscard]] std::shared_ptr<token::Authority> token_authority() const override {
    return network_.setup.tokens;
  }
  [[nodiscard]] io::Pending look_up_secret(const login::SecretQuery& query,
                                           io::Callback<login::FoundUser> done) override;
  void on_authenticated(login::ClientLogin& login, std::unique_ptr<net::Stream> stream,
                        login::Identity identity) override;
  void on_cancel_request(login::ClientLogin& login, std::unique_ptr<net::Stream> stream,
                         std::string key) override;
  void on_login_failed(login::ClientLogin& login) override;

  void turn_away(std::uint64_t id, std::unique_ptr<net::Stream> stream,
                 const login::Identity& identity, const std::string& why);
  void send_to_console(std::uint64_t id, std::unique_ptr<net::Stream> stream,
                       login::Identity identity);
  void forward_cancel(std::unique_ptr<net::Stream> stream, int peer, std::string key);

  Process& process_;
  engine::Worker& worker_;
  const login::SocketNetwork& network_;
  login::PendingLogins logins_;
  std::list<Forward> forwards_;
};

// Hands a cancel to the connection that has this key, on its worker. Returns false, and leaves the
// requester, if there is none.
[[nodiscard]] bool deliver_cancel(engine::Shared& shared, std::unique_ptr<net::Stream>& requester,
                                  std::string_view key);

}  // namespace pgbraid::runtime
