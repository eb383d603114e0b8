#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/net/timer.h"
#include "pgbraid/proxy/shared.h"

namespace pgbraid::proxy {

// Carries out the operator's commands. It lives on the first worker, so they never overlap.
class Operations {
 public:
  explicit Operations(Shared& shared);

  // `done` is dropped if `ticket` expires while the operation waits.
  void perform(Operation operation, const std::string& target, std::weak_ptr<void> ticket,
               Control::Done done);

 private:
  // Gives nothing until the wait is over.
  using Condition = std::function<std::optional<Result<>>()>;
  using Started = Result<Condition>;
  using Databases = std::vector<Registry::DatabaseRef>;
  struct Wait {
    Condition condition;
    std::weak_ptr<void> ticket;
    Control::Done done;
  };

  [[nodiscard]] Started start(Operation operation, const std::string& target);
  [[nodiscard]] Result<Databases> find(const std::string& name);
  [[nodiscard]] int count(const Databases& databases, int (pool::Pool::*what)() const) const;
  [[nodiscard]] Condition everywhere(const std::function<void(Worker&)>& task);

  Started pause(const Databases& databases, bool all);
  Started resume(const Databases& databases, bool all);
  Started kill(const Databases& databases, bool all);
  Started kill_client(const std::string& id);
  Started suspend();
  Started pause_tenant(const std::string& name, bool paused);
  void poll();

  Shared& shared_;
  std::vector<Wait> waits_;
  net::Timer timer_;
};

// Why a reload must be refused: it would move tenants that are not paused and at rest.
[[nodiscard]] Result<> check_rehoming(Registry& registry, const config::SnapshotPtr& after);

}  // namespace pgbraid::proxy
