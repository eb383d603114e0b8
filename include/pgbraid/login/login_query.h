#pragma once

#include <optional>

#include "pgbraid/engine/pooled_query.h"

namespace pgbraid::login {

// Why a login that arrived at `arrival` should stop waiting for a backend of `target`: the server
// has since rejected the pool's login, or has been unreachable for two seconds. Nothing while the
// pool is paused, and no server counts as unreachable while a failover is being followed.
[[nodiscard]] std::optional<wire::Error> login_obstacle(const engine::Target& target, Time arrival);

// Whether the target is failing to reach its server, outside a pause or a failover. What is
// remembered of the server would then hide that it may be down.
[[nodiscard]] bool server_may_be_down(const engine::Target& target);

// Has servers that rejected the target's last login tried again, as the cause may be gone.
void retry_rejected_logins(const engine::Target& target);

// A PooledQuery for which a login waits, such as auth_query. It fails at a login_obstacle.
class LoginQuery final : public io::AsyncOperation {
 public:
  LoginQuery(engine::Target target, std::vector<session::Question> questions,
             engine::PooledQuery::Done done);

 private:
  void look_for_obstacle();
  void finish(session::Answers answers, session::Backend* backend);

  engine::Target target_;
  engine::PooledQuery::Done done_;
  Time arrival_;
  io::Timer timer_;
  std::optional<engine::PooledQuery> query_;
};

}  // namespace pgbraid::login
