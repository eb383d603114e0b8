#pragma once

#include <vector>

#include "pgbraid/engine/target.h"
#include "pgbraid/io/timer.h"
#include "pgbraid/session/backend.h"

namespace pgbraid::engine {

// The pooler's own SQL on a backend that it borrows like any client, from a target's primary.
// Destroying it drops the callback.
class PooledQuery final : public io::AsyncOperation, private ServerWaiter {
 public:
  // The backend is null if none was reached. It may destroy the query.
  using Done = io::Callback<session::Answers, session::Backend*>;

  // With `settings`, the questions run under those alone, on a freshly scrubbed backend.
  PooledQuery(Target target, std::vector<session::Question> questions, Done done,
              session::SettingsRef settings = nullptr);
  ~PooledQuery() override;

  // It has none while the target has had no primary.
  [[nodiscard]] bool has_pool() const { return pool_ != nullptr; }
  [[nodiscard]] bool started() const { return server_ != nullptr; }
  [[nodiscard]] bool waits_for(const Target& target) const {
    return target.pools() == target_.pools();
  }

 private:
  void enqueue();
  void on_granted(Server& server) override;
  void on_refused(pool::Refusal why) override;

  Target target_;
  std::vector<session::Question> questions_;
  Done done_;
  session::SettingsRef settings_;
  LocalPool* pool_ = nullptr;
  Server* server_ = nullptr;
  io::Timer timer_;
};

}  // namespace pgbraid::engine
