#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/io/timer.h"
#include "pgbraid/runtime/pause_wait.h"

namespace pgbraid::runtime {

// Carries out the operator's commands. It lives on the first worker, so they never overlap.
class Operations {
 public:
  using Ticket = std::weak_ptr<Control::Notices>;

  explicit Operations(engine::Shared& shared);

  // `done` is dropped if `ticket` expires while the operation waits.
  void perform(Operation operation, const std::string& target, const Ticket& ticket,
               Control::Done done);
  // For a shutdown, with everything paused: once all is at rest, the pinned clients are dropped.
  void dismiss_pinned_at_rest();

 private:
  // Gives nothing until the wait is over.
  using Condition = std::function<std::optional<Result<>>()>;
  using Started = Result<Condition>;
  using Databases = std::vector<engine::Registry::DatabaseRef>;
  struct Wait {
    Condition condition;
    Ticket ticket;
    Control::Done done;
  };

  [[nodiscard]] Started start(Operation operation, const std::string& target, const Ticket& ticket);
  [[nodiscard]] Result<Databases> find(const std::string& name);
  [[nodiscard]] PauseWait::Pools pools_of(const Databases& databases) const;
  [[nodiscard]] Condition everywhere(const std::function<void(engine::Worker&)>& task);

  Started pause(const Databases& databases, bool all, const Ticket& ticket);
  Started resume(const Databases& databases, bool all);
  Started kill(const Databases& databases, bool all);
  Started kill_client(const std::string& id);
  Started kill_tenant(const std::string& name, const Ticket& ticket);
  Started suspend();
  Started pause_tenant(const std::string& name, const Ticket& ticket);
  Started resume_tenant(const std::string& name);
  void poll();

  engine::Shared& shared_;
  std::vector<Wait> waits_;
  const Control::Ticket own_ticket_ = std::make_shared<Control::Notices>();
  io::Timer timer_;
};

// Why a reload must be refused: it would move tenants that are not paused and at rest.
[[nodiscard]] Result<> check_rehoming(engine::Registry& registry, const config::SnapshotPtr& after);

}  // namespace pgbraid::runtime
