#pragma once

#include <memory>

#include "pgbraid/engine/tenancy/tenant_guard.h"
#include "pgbraid/request/request.h"

namespace pgbraid::engine {

// Finds whose request it is, and which pool serves it. Each client of a routed database has one.
//
// It sees only how a request begins. What makes routing safe is that its guard then sees every
// statement of the visit.
class Router {
 public:
  struct Choice {
    enum class Kind : std::uint8_t {
      kGo,
      kPark,    // Until the worker reroutes: there is no primary, or the directory is being asked.
      kRefuse,  // See `error`.
    };

    Kind kind = Kind::kPark;
    const std::shared_ptr<LocalPool>* pool = nullptr;
    bool replica = false;
    wire::Error error = {};
  };

  struct Input {
    request::Request& request;  // It may be left classified for another pool.
    const session::ClientSession& client;
    LocalPool& last_pool;  // For which it has been classified.
    bool primary_only = false;
  };

  TenantGuard guard;

  // Sets `tenant` to the queue that the request belongs in.
  [[nodiscard]] Choice choose(const Account& account, const Input& input, pool::TenantRef& tenant);
  // Whether the request would still be sent where it was queued.
  [[nodiscard]] bool still_fits(const RoutedClient& routed) const;
  // The tenant's key as its database spells it; empty if there is none.
  [[nodiscard]] std::string tenant(const Account& account) const;

 private:
  bool placed_ = false;  // The request went to its tenant's shard, and not to just any.
};

}  // namespace pgbraid::engine
