#pragma once

#include <optional>
#include <string>

#include "pgbraid/proxy/account.h"
#include "pgbraid/session/lobby.h"
#include "pgbraid/session/outlook.h"

namespace pgbraid::proxy {

// Whose request it is, and which pool serves it. One for each client.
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
    bool may_write = true;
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

  // Sets the waiter's tenant too.
  [[nodiscard]] Choice choose(const Account& account, const Petition& petition,
                              pool::Waiter& waiter);
  // Whether the tenant still lives where the request was queued.
  [[nodiscard]] bool still_fits(const Account& account, const LocalPool& pool, bool replica) const;
  // For a client that keeps its server from one visit to the next.
  void resume(const Account& account, const session::Client& client);
  // Why a statement may not run on a server of `pool`.
  [[nodiscard]] std::optional<wire::Error> objection(const Account& account, const LocalPool& pool,
                                                     const session::Client& client,
                                                     const catalog::Verdict& verdict,
                                                     session::Arguments& arguments);

  [[nodiscard]] bool has_tenant(const Account& account) const;
  // The tenant's key as its database spells it; empty if there is none.
  [[nodiscard]] std::string tenant(const Account& account) const;
  // For the write clock: empty if the visit may have written for more than one.
  [[nodiscard]] std::string writer(const Account& account) const {
    return changed_ ? "" : tenant(account);
  }

 private:
  [[nodiscard]] std::string_view named(const Account& account, std::string& scratch) const;
  [[nodiscard]] Choice choose_host(const Account& account, const Target& target,
                                   const Petition& petition, session::Outlook outlook) const;

  std::string value_;  // Of the setting that names the tenant.
  bool changed_ = false;
};

}  // namespace pgbraid::proxy
