#pragma once

#include <set>
#include <string>
#include <string_view>

#include "pgbraid/base/result.h"
#include "pgbraid/session/grant.h"

// Any SQL can assign a setting, so a server believes a tenant only under a seal: a keyed hash that
// pgbraid.tenant() can check, and that the application's role cannot make. A seal reads
//
//     hash/key id/deadline/tenants
//
// The hash is HMAC-SHA-256 of all that follows its slash. The deadline is in seconds since 1970.
// The tenants are in UTF-8 with line feeds between them. They and the hash are in hexadecimal.
//
// Each claim has its own key, made from the one secret. Otherwise the seal of user 7, from a
// database whose tenants are users, would pass for organisation 7 in another.
namespace pgbraid::token {

class SealKey {
 public:
  [[nodiscard]] static Result<SealKey> read(const std::string& path);

  [[nodiscard]] std::string seal(const session::Grant& grant) const;
  [[nodiscard]] bool has_made(std::string_view seal) const;
  // The SQL that installs pgbraid.tenant() and pgbraid.tenants(), for seals of these claims.
  [[nodiscard]] std::string installation(const std::set<std::string>& claims) const;

 private:
  explicit SealKey(std::string_view secret);
  [[nodiscard]] std::string key_for(const std::string& claim) const;

  std::string secret_;
  std::string id_;
};

// A query for why the session's role could get round the seal. It gives no row if it could not.
[[nodiscard]] const std::string& role_objection_query();

}  // namespace pgbraid::token
