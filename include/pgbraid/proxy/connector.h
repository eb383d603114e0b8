#pragma once

#include <memory>
#include <optional>

#include "pgbraid/pool/service_permit.h"
#include "pgbraid/proxy/local_pool.h"
#include "pgbraid/proxy/login/server_login.h"

namespace pgbraid::proxy {

// Logs in to a pool's server, trying each host of a list in turn. `done` runs once, never from the
// constructor, and may destroy the connector.
class Connector {
 public:
  // Only a connection that is to join the pool tells it of a server that does not answer.
  enum class Use : std::uint8_t { kPooled, kDedicated };

  Connector(LocalPool& pool, wire::Parameters parameters, net::Callback<ServerLogin::Outcome> done,
            Use use = Use::kPooled);

 private:
  void try_host();
  void on_outcome(ServerLogin::Outcome outcome);

  LocalPool& pool_;
  config::DatabasePtr database_;
  wire::Parameters parameters_;
  net::Callback<ServerLogin::Outcome> done_;
  Use use_;
  std::size_t turn_ = 0;
  std::size_t tried_ = 0;
  std::unique_ptr<ServerLogin> login_;
};

// A server connection beside a pool's size but within its caps, for as long as this object lives:
// a listener, a monitor or a replication stream. `done` is as for a Connector.
class DedicatedConnection final : private ServerWaiter {
 public:
  using Outcome = Result<ServerSession, wire::Error>;
  enum class Purpose : std::uint8_t {
    kService,  // The pooler's own, which is refused if it would leave clients too little of a cap.
    kClient,
  };

  DedicatedConnection(std::shared_ptr<LocalPool> pool, wire::Parameters parameters,
                      net::Callback<Outcome> done, Purpose purpose = Purpose::kService);
  DedicatedConnection(const DedicatedConnection&) = delete;
  DedicatedConnection& operator=(const DedicatedConnection&) = delete;
  ~DedicatedConnection() { pool_->dispatcher().remove(*this); }

  // False while it waits for room under a cap, and so has not yet tried the server.
  [[nodiscard]] bool has_slot() const { return connector_ != nullptr; }

 private:
  void on_slot(pool::Slot slot) override;
  void on_refused(pool::Refusal why) override;

  std::shared_ptr<LocalPool> pool_;
  wire::Parameters parameters_;
  net::Callback<Outcome> done_;
  std::unique_ptr<pool::ServicePermit> permit_;
  std::optional<net::Timer> refusal_;  // Tells of a refused permit in the next turn.
  pool::Slot slot_;
  std::unique_ptr<Connector> connector_;
};

// Calls a callback that may destroy its own holder.
template <typename Callback, typename... Args>
void call_last(Callback& callback, Args&&... args) {
  Callback taken = std::move(callback);
  taken(std::forward<Args>(args)...);
}

}  // namespace pgbraid::proxy
