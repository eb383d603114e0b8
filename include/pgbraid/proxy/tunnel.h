#pragma once

#include <memory>

#include "pgbraid/proxy/authenticated_client.h"
#include "pgbraid/proxy/connection.h"
#include "pgbraid/proxy/connector.h"
#include "pgbraid/proxy/login/cancel_sender.h"
#include "pgbraid/proxy/login/login_host.h"

namespace pgbraid::proxy {

// Connects a replication client to a server connection of its own, and relays the bytes unread.
class Tunnel final : public Connection {
 public:
  Tunnel(AuthenticatedClient admitted, Identity identity);

  // Starts connecting. Call it once the worker owns the tunnel.
  void begin();

  [[nodiscard]] const Account& account() const override { return *self_.account; }
  void dismiss(const wire::Error& error) override;
  void cancel(std::unique_ptr<net::Stream> requester) override;
  void describe(stats::ConnectionRow& row, Time now) const override;
  [[nodiscard]] std::optional<Time> parked_since() const override {
    return dedicated_ ? std::nullopt : std::optional(self_.connected);
  }

 private:
  struct End final : net::StreamHandler {
    explicit End(Tunnel& owner) : tunnel(owner) {}
    void on_input() override { tunnel.pump(); }
    void on_drained() override { tunnel.pump(); }
    void on_closed(std::string_view reason) override { tunnel.close(reason); }

    Tunnel& tunnel;
  };

  void on_connected(DedicatedConnection::Outcome outcome);
  void pump();
  void close(std::string_view why);
  void drop_server();

  AuthenticatedClient self_;
  Identity identity_;
  End end_{*this};
  net::Timer retry_;
  std::unique_ptr<DedicatedConnection> dedicated_;
  ServerSession server_;
  std::unique_ptr<CancelSender> cancel_;
};

}  // namespace pgbraid::proxy
