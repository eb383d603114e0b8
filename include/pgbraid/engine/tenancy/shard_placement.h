#pragma once

#include <string>

#include "pgbraid/engine/account.h"
#include "pgbraid/session/client_session.h"

namespace pgbraid::engine {

// Where a tenant lives.
struct ShardPlacement {
  enum class Found : std::uint8_t {
    kYes,
    kNoTenant,
    kMustAsk,      // `text` is the key to ask the directory for.
    kUnconfirmed,  // It may have been moved unseen: the placements are being read.
    kNowhere,      // `text` says why.
  };

  Found found = Found::kNoTenant;
  std::size_t shard = 0;
  std::string text = {};

  [[nodiscard]] bool is(const Account& account, const LocalPool& pool) const {
    return found == Found::kYes && pool.database->stands_for(account.targets()[shard].database());
  }
};

// The tenant of a client whose tenant_from setting has this value. It may point into `scratch`.
[[nodiscard]] std::string_view tenant_named(const Account& account, std::string_view value,
                                            std::string& scratch);
// Its queue, or its group's; null if there is no tenant. Valid until the next call.
[[nodiscard]] const pool::TenantRef& queue_of(const Account& account, std::string_view tenant);
[[nodiscard]] ShardPlacement placement_of(const Account& account,
                                          const session::ClientSession& client,
                                          std::string_view tenant);
// Why a statement that needs its tenant's rows cannot run with this placement, if it cannot.
[[nodiscard]] std::optional<wire::Error> placement_error(const Account& account,
                                                         const ShardPlacement& placement);

}  // namespace pgbraid::engine
