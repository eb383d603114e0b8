#pragma once

#include <list>
#include <memory>

#include "pgbraid/proxy/login/cancel_sender.h"
#include "pgbraid/proxy/login/pending_logins.h"

namespace pgbraid::proxy {

class Worker;

// Runs one worker's logins, and hands each connection on: to a client session, a replication
// tunnel, the console, or the owner of a cancel key.
class LoginService final : private LoginHost {
 public:
  explicit LoginService(Worker& worker);

  void receive(net::Socket socket);
  [[nodiscard]] std::size_t logins() const { return logins_.size(); }
  // How many cancels are on their way to that peer.
  [[nodiscard]] int forwarding(int peer) const;

 private:
  struct Forward {
    int peer = 0;
    std::unique_ptr<net::Stream> requester;
    std::unique_ptr<CancelSender> sender;
  };

  [[nodiscard]] config::SnapshotPtr config() const override;
  [[nodiscard]] std::shared_ptr<const net::TlsContext> client_tls() const override;
  [[nodiscard]] net::Pending look_up_secret(const SecretQuery& query,
                                            net::Callback<FoundUser> done) override;
  void on_authenticated(ClientLogin& login, std::unique_ptr<net::Stream> stream,
                        Identity identity) override;
  void on_cancel_request(ClientLogin& login, std::unique_ptr<net::Stream> stream,
                         std::string key) override;
  void on_login_failed(ClientLogin& login) override;

  void turn_away(std::uint64_t id, std::unique_ptr<net::Stream> stream, const Identity& identity,
                 const std::string& why);
  void send_to_console(std::uint64_t id, std::unique_ptr<net::Stream> stream, Identity identity);
  void forward_cancel(std::unique_ptr<net::Stream> stream, int peer, std::string key);

  Worker& worker_;
  PendingLogins logins_;
  std::list<Forward> forwards_;
};

}  // namespace pgbraid::proxy
