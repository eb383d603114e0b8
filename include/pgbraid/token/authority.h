#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "pgbraid/base/name_table.h"
#include "pgbraid/config/snapshot.h"
#include "pgbraid/token/key_source.h"
#include "pgbraid/token/seal.h"

namespace pgbraid::token {

// The SQLSTATE of every error about a token itself.
inline constexpr const char* kBadTokenCode = "28000";
inline constexpr std::string_view kNeedsTls =
    "a token needs TLS, except on loopback or a unix socket";

[[nodiscard]] TenantClaim tenant_claim_of(const config::Database& database);
// The tenant_claim of each line that leads to one of this line's databases on a server.
[[nodiscard]] std::set<std::string> claims_served_with(const config::Snapshot& snapshot,
                                                       const config::Database& line);
// How long until the grant expires; zero once it has.
[[nodiscard]] Duration time_left(const session::Grant& grant);

// Turns tokens into sealed grants, under one configuration. It remembers those that have passed, so
// that each is verified once. Safe on any thread.
class Authority {
 public:
  // Null if the configuration has no auth_jwt_keys.
  [[nodiscard]] static Result<std::shared_ptr<Authority>> create(const config::Settings& settings);

  Authority(std::shared_ptr<KeySource> source, Expectations expected,
            std::optional<SealKey> seal_key)
      : source_(std::move(source)),
        expected_(std::move(expected)),
        seal_key_(std::move(seal_key)) {}

  [[nodiscard]] Result<session::GrantRef, Rejection> admit(std::string_view token,
                                                           const TenantClaim& claim);
  // The grant, or a copy of it if its seal is by an earlier key.
  [[nodiscard]] session::GrantRef resealed(const session::GrantRef& grant) const;
  [[nodiscard]] KeyWait await_keys(Time now) const { return {source_, now}; }

 private:
  struct Known {
    TenantClaim claim;
    session::GrantRef grant;
  };

  // Both need the mutex.
  [[nodiscard]] session::GrantRef recall(std::string_view token, const TenantClaim& claim);
  void remember(std::string_view token, Known known);

  const std::shared_ptr<KeySource> source_;
  const Expectations expected_;
  const std::optional<SealKey> seal_key_;

  std::mutex mutex_;                    // Guards the rest.
  std::shared_ptr<const KeySet> keys_;  // Under which the known tokens have passed.
  // When `recent_` is full, it replaces `older_`.
  NameTable<Known> recent_, older_;
  std::size_t recent_bytes_ = 0;
};

}  // namespace pgbraid::token
