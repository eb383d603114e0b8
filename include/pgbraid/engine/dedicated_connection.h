#pragma once

#include <optional>

#include "pgbraid/engine/local_pool.h"
#include "pgbraid/engine/network.h"
#include "pgbraid/io/timer.h"
#include "pgbraid/pool/service_permit.h"

namespace pgbraid::engine {

// A server connection beside a pool's size but within its caps, for as long as this object lives:
// a listener, a monitor or a replication stream. `done` runs once, never from the constructor, and
// may destroy this object.
class DedicatedConnection final : private ServerWaiter {
 public:
  using Outcome = Result<ServerSession, wire::Error>;
  enum class Purpose : std::uint8_t {
    kService,  // The pooler's own, which is refused if it would leave clients too little of a cap.
    kClient,
  };

  DedicatedConnection(std::shared_ptr<LocalPool> pool, wire::Parameters parameters,
                      io::Callback<Outcome> done, Purpose purpose = Purpose::kService);
  DedicatedConnection(const DedicatedConnection&) = delete;
  DedicatedConnection& operator=(const DedicatedConnection&) = delete;
  ~DedicatedConnection() { pool_->dispatcher().remove(*this); }

  // False while it waits for room under a cap, and so has not yet tried the server.
  [[nodiscard]] bool has_slot() const { return connecting_ != nullptr; }

 private:
  void on_slot(pool::Slot slot) override;
  void on_refused(pool::Refusal why) override;

  std::shared_ptr<LocalPool> pool_;
  wire::Parameters parameters_;
  io::Callback<Outcome> done_;
  std::unique_ptr<pool::ServicePermit> permit_;
  std::optional<io::Timer> refusal_;  // Tells of a refused permit in the next turn.
  pool::Slot slot_;
  io::Pending connecting_;
};

}  // namespace pgbraid::engine
