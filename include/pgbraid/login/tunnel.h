#pragma once

#include <memory>

#include "pgbraid/engine/authenticated_client.h"
#include "pgbraid/engine/connection.h"
#include "pgbraid/engine/dedicated_connection.h"
#include "pgbraid/login/login_host.h"

namespace pgbraid::login {

// Connects a replication client to a server connection of its own, and relays the bytes unread.
class Tunnel final : public engine::Connection {
 public:
  Tunnel(engine::AuthenticatedClient admitted, Identity identity);

  // Starts connecting. Call it once the worker owns the tunnel.
  void begin();

  [[nodiscard]] const engine::Account& account() const override { return *self_.account; }
  void dismiss(const wire::Error& error) override;
  void cancel(std::unique_ptr<io::Stream> requester) override;
  void describe(stats::ConnectionRow& row, Time now) const override;
  [[nodiscard]] std::optional<Time> parked_since() const override {
    return dedicated_ ? std::nullopt : std::optional(self_.connected);
  }

 private:
  struct End final : io::StreamHandler {
    explicit End(Tunnel& owner) : tunnel(owner) {}
    void on_input() override { tunnel.pump(); }
    void on_drained() override { tunnel.pump(); }
    void on_closed(std::string_view reason) override { tunnel.close(reason); }

    Tunnel& tunnel;
  };

  void on_connected(engine::DedicatedConnection::Outcome outcome);
  void pump();
  void close(std::string_view why);
  void drop_server();

  engine::AuthenticatedClient self_;
  Identity identity_;
  End end_{*this};
  io::Timer retry_;
  std::unique_ptr<engine::DedicatedConnection> dedicated_;
  engine::ServerSession server_;
  io::Pending cancel_;
};

}  // namespace pgbraid::login
