#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pgbraid/proxy/home.h"
#include "pgbraid/session/link.h"
#include "pgbraid/session/lobby.h"
#include "pgbraid/session/outlook.h"

namespace pgbraid::proxy {

// Whose request it is, and which pool serves it. One for each client.
//
// choose() sees only how a request begins. What makes routing safe is that objection() then sees
// every statement of the visit, before the server does.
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
  // A request, and what it is read against.
  struct Petition {
    std::string_view input;
    const session::Lobby::Outcome& found;
    session::Classified& memo;
    const session::Client& client;
    LocalPool& last_pool;
    bool primary_only = false;
  };
  // A client, and the pool that it has been sent to.
  struct Visit {
    const Account& account;
    const session::Client& client;
    LocalPool& pool;
    const pool::TenantRef& queued_as;
    bool replica = false;
  };

  // router.cpp: choosing a pool.
  // Sets the waiter's tenant too.
  [[nodiscard]] Choice choose(const Account& account, const Petition& petition,
                              pool::Waiter& waiter);
  // Whether the request would still be sent where it was queued.
  [[nodiscard]] bool still_fits(const Visit& visit) const;
  // The tenant's key as its database spells it; empty if there is none.
  [[nodiscard]] std::string tenant(const Account& account) const;

  // router_guard.cpp: watching a visit.
  // Starts a visit. choose() does so too; this is for a client that has kept its server.
  void resume(const Account& account, const session::Client& client);
  // Why a statement may not run. Call it once for each, in order.
  [[nodiscard]] std::optional<wire::Error> objection(const Visit& visit,
                                                     const catalog::Verdict& verdict,
                                                     session::Arguments& arguments);
  // Call it before the client gets a reply that may tell it of a commit.
  void note_reply(const Visit& visit) const;
  // The server has finished a request.
  void note_ready(const session::Ready& ready, const session::Client& client);
  // The statements that objection() has seen may not have run in that order.
  void note_out_of_order();

 private:
  enum class Wrote : std::uint8_t { kNothing, kForActing, kForAnyone };

  [[nodiscard]] std::optional<wire::Error> follow(const Visit& visit,
                                                  const catalog::Verdict& verdict,
                                                  session::Arguments& arguments);
  [[nodiscard]] std::optional<wire::Error> check_place(const Visit& visit, bool needs_rows);
  [[nodiscard]] std::optional<wire::Error> vouch(const Visit& visit);
  [[nodiscard]] std::optional<wire::Error> admit_guest(const Visit& visit,
                                                       const pool::TenantRef& tenant);
  [[nodiscard]] static std::uint32_t rules_version(const Account& account);
  void note_writes(const sql::Command& command, const catalog::Verdict& verdict);

  session::SettingTracker setting_;  // The one that names the tenant.
  pool::TenantRef acting_;           // The last tenant found to belong on the server; may be null.
  std::vector<pool::Guest> guests_;
  std::uint32_t rules_ = 0;        // The version of [tenants] by which `acting_` was found.
  Wrote wrote_ = Wrote::kNothing;  // In this visit.
  bool placed_ = false;            // The request went to its tenant's home, not to any shard.
  bool vouched_ = false;           // The current tenant is `acting_`, and may use its rows here.
  bool noting_ = false;     // Writes to the database were being noted when the server was chosen.
  bool read_only_ = false;  // The server would refuse a write.
};

}  // namespace pgbraid::proxy
