#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pgbraid/engine/shared.h"

namespace pgbraid::runtime {

// Waits until what has been paused is at rest: it has no server left but those of pinned clients
// that are between transactions, and those clients are held there until the pause ends.
// It lives on the first worker.
class PauseWait {
 public:
  using Pools = std::vector<engine::Registry::PoolRef>;
  using Tenants = std::set<pool::TenantRef>;
  struct PinnedClient {
    std::uint64_t id;
    std::string description;  // For the operator.
  };

  // `pools` lists those that are paused or, if `tenants` are what is paused, those they may use.
  PauseWait(engine::Shared& shared, std::function<Pools()> pools)
      : shared_(&shared), pools_(std::move(pools)) {}
  PauseWait(engine::Shared& shared, std::function<Pools()> pools, Tenants tenants)
      : shared_(&shared), pools_(std::move(pools)), tenants_(std::move(tenants)) {}

  // Call it again and again. Once all is at rest, it gives the clients that have kept a server.
  [[nodiscard]] std::optional<std::vector<PinnedClient>> poll(Time now);

 private:
  struct Survey;

  [[nodiscard]] int servers(const Pools& pools) const;
  void start_survey(const Pools& pools);
  void hold_pinned(const Pools& pools, bool hold, Time now);

  engine::Shared* shared_;
  std::function<Pools()> pools_;
  std::optional<Tenants> tenants_;
  std::optional<Time> holding_since_;
  std::shared_ptr<Survey> survey_;  // The one under way.
};

// Lets the worker's pinned clients start the requests that no pause holds back any longer.
void wake_pinned_clients(engine::Worker& worker);

}  // namespace pgbraid::runtime
