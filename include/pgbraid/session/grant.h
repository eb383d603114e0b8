#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace pgbraid::session {

// The setting by which a request gives its token. No server ever sees its value.
inline constexpr std::string_view kTokenSetting = "pgbraid.token";
// The setting that holds the seal. It must reach a server only as a bound parameter.
inline constexpr std::string_view kSealSetting = "pgbraid.seal";

// What a verified token entitles its bearer to on one database. Immutable.
struct Grant {
  std::string subject;
  std::string role;  // The claim of that name.
  // In the spelling of the database's tenant_type. The first names the queue and the shard. There
  // are none unless the database has a tenant_claim.
  std::vector<std::string> tenants;
  std::string claim;         // The name of the claim that has listed them.
  std::int64_t expires = 0;  // In seconds since 1970.
  std::string seal;          // Empty without tenants, or without a tenant_key_file.
};
using GrantRef = std::shared_ptr<const Grant>;

}  // namespace pgbraid::session
