#pragma once

#include <vector>

#include "pgbraid/net/timer.h"
#include "pgbraid/proxy/target.h"
#include "pgbraid/session/backend.h"

namespace pgbraid::proxy {

// The pooler's own SQL on a backend that it borrows like any client, from a target's primary.
// Destroying it drops the callback.
class PooledQuery final : public net::AsyncOperation, private ServerWaiter {
 public:
  // The backend is null if none was reached. It may destroy the query.
  using Done = net::Callback<session::Answers, session::Backend*>;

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
  net::Timer timer_;
};

}  // namespace pgbraid::proxy
