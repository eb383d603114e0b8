#pragma once

#include <optional>

#include "pgbraid/engine/tenancy/routed_client.h"
#include "pgbraid/exec/local_reply.h"
#include "pgbraid/request/request.h"

namespace pgbraid::engine {

// Which executor a request that needs a server should wait for.
struct ExecutorChoice {
  enum class Kind : std::uint8_t { kRelay, kReadBatch, kWriteGroup };

  Duration cost{};  // What it would add to a batch; zero if it is not known to be quick.
  Kind kind = Kind::kRelay;
  bool long_running = false;
  bool costly = false;     // It is known to take the server much longer than a round trip does.
  bool may_share = false;  // It is a read that may be worth comparing with the others that wait.
  // For an autocommit write or a deferred transaction: what to count if it is relayed.
  std::optional<stats::Count> reason;
};

// What tells a client's LocalReply whether to answer BEGIN and SET itself. `routed` describes the
// client's last request.
[[nodiscard]] exec::DeferralPolicy deferral_policy(const RoutedClient& routed, bool keeps_backend);

// A request that is `resent` has been tried already.
[[nodiscard]] ExecutorChoice choose_executor(const request::Request& request,
                                             const RoutedClient& routed, bool resent);

}  // namespace pgbraid::engine
