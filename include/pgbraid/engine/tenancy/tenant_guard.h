#pragma once

#include <optional>
#include <vector>

#include "pgbraid/engine/tenancy/routed_client.h"
#include "pgbraid/request/completion.h"
#include "pgbraid/session/executed.h"
#include "pgbraid/session/server_check.h"
#include "pgbraid/session/setting_tracker.h"

namespace pgbraid::engine {

// Sees each statement of a client's visit before the server does. It keeps a tenant's statements
// off other shards and off replicas that lag, and notes who writes. It owns the one tracker of the
// client's tenant.
class TenantGuard {
 public:
  [[nodiscard]] session::SettingTracker& tracker() { return setting_; }
  [[nodiscard]] const session::SettingTracker& tracker() const { return setting_; }

  // Starts a visit, or the choice of a server for one.
  void begin(const Account& account, const session::ClientSession& client);
  // The tenant is that of the client's token, whatever its statements assign.
  void note_grant(const session::ClientSession& client);
  // A server is being chosen in that database. If `placed`, it is the one where `tenant` lives.
  void note_choice(const Account& account, const DatabaseLayout& layout,
                   const pool::TenantRef& tenant, bool placed);

  // Whether the client has no tenant now, and so may use the home shard's shared tables.
  [[nodiscard]] bool works_at_home(const Account& account) const;
  // Why a statement may not run. Call it once for each, in order.
  [[nodiscard]] std::optional<wire::Error> objection(const RoutedClient& routed,
                                                     const catalog::Verdict& verdict,
                                                     std::string_view text,
                                                     session::Arguments& arguments);
  // Where only the server knows whether the statement that has just passed has its tenant.
  [[nodiscard]] session::TenantChecks take_checks() { return std::exchange(checks_, {}); }
  // The statements that objection() has seen may not have run in that order.
  void note_out_of_order();
  // A write has been committed in a group, with no Relay to tell of it.
  void note_merged_write(const RoutedClient& routed);
  // Call it before the client gets a reply that may tell it of a commit.
  void note_reply(const RoutedClient& routed) const;
  void note_completion(const request::Completion& completion, const session::ClientSession& client);

 private:
  // For whom this visit has written: the tenant in `acting_` alone, or possibly others.
  enum class Wrote : std::uint8_t { kNothing, kForActing, kForAnyone };

  [[nodiscard]] std::optional<wire::Error> follow(const RoutedClient& routed,
                                                  const catalog::Verdict& verdict,
                                                  std::string_view text,
                                                  session::Arguments& arguments);
  void add_check(const RoutedClient& routed, std::size_t position);
  [[nodiscard]] std::optional<wire::Error> check_place(const RoutedClient& routed, bool needs_rows);
  [[nodiscard]] std::optional<wire::Error> verify(const RoutedClient& routed,
                                                  const catalog::Verdict& verdict);
  [[nodiscard]] std::optional<wire::Error> admit_guest(const RoutedClient& routed,
                                                       const pool::TenantRef& tenant);
  void note_writes(const sql::Command& command, const catalog::Verdict& verdict);

  session::SettingTracker setting_;  // Of the setting that names the tenant.
  session::TenantChecks checks_;
  pool::TenantRef acting_;  // The last tenant found to belong on the server; may be null.
  std::vector<pool::TenantVisit>
      guests_;               // Tenants other than the one that the server was granted to.
  std::uint32_t rules_ = 0;  // The version of [tenants] by which `acting_` was found.
  Wrote wrote_ = Wrote::kNothing;
  bool verified_ = false;        // The current tenant is `acting_`, and may use its rows here.
  bool at_home_tables_ = false;  // check_place() has let another shard's tenant be at home.
  bool noting_ = false;     // Writes to the database were being noted when the server was chosen.
  bool read_only_ = false;  // The server would refuse a write.
};

// The error for a transaction, or a session that keeps its server, whose tenant is on another
// shard.
[[nodiscard]] wire::Error change_of_shard_refused();

}  // namespace pgbraid::engine
