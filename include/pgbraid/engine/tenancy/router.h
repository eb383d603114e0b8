#pragma once

#include <memory>

#include "pgbraid/engine/tenancy/client_type_ids.h"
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
    Time asked_at = {};  // When the request began.
  };

  TenantGuard guard;
  CatalogWait catalog_wait;
  ClientTypeIds type_ids;

  // Sets `tenant` to the queue that the request belongs in.
  [[nodiscard]] Choice choose(const Account& account, const Input& input, pool::TenantRef& tenant);
  // Whether the request would still be sent where it was queued.
  [[nodiscard]] bool still_fits(const RoutedClient& routed) const;
  // The tenant's key as its database spells it; empty if there is none.
  [[nodiscard]] std::string tenant(const Account& account) const;

 private:
  // Which shard the request needs. kHomeTables is the home shard, for a tenant of another.
  enum class Need : std::uint8_t { kAny, kHomeIfUp, kHome, kHomeTables, kTenants };

  [[nodiscard]] static Need need_without_tenant(const Account& account, const Input& input);
  [[nodiscard]] const Target& shard_without_tenant(const Account& account,
                                                   const LocalPool& last) const;
  // Nothing if the request may go on to the home shard.
  [[nodiscard]] std::optional<Choice> screen_for_home(const Account& account, const Input& input);
  // For a tenant whose shard, `own`, is not the home shard. Nothing if the request may go on to the
  // one that `need_` then says.
  [[nodiscard]] std::optional<Choice> screen_home_tables(const Account& account, const Input& input,
                                                         const Target& own);

  Need need_ = Need::kAny;
};

}  // namespace pgbraid::engine
