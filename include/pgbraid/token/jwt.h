#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/result.h"
#include "pgbraid/config/tenant_key.h"
#include "pgbraid/session/grant.h"

// Verifying JSON Web Tokens. Nothing here does I/O, and no error quotes a token or a key.
namespace pgbraid::token {

inline constexpr std::size_t kLongestToken = 8000;

// One of the issuer's public keys.
struct PublicKey {
  std::string id;         // Its `kid`; empty if it has none, and it then fits any.
  std::string algorithm;  // The only one that it verifies. It follows from the kind of key.
  std::string pem;

  bool operator==(const PublicKey&) const = default;
};
using KeySet = std::vector<PublicKey>;

// Reads a JWKS, one JWK, or PEM public keys and certificates. A JWKS may also hold keys for other
// algorithms and uses, which are left out. The set is never empty.
[[nodiscard]] Result<KeySet> read_keys(std::string_view text);

// The claim that names the tenant, and what its values must be. An empty name asks for none.
struct TenantClaim {
  std::string name;
  config::TenantType type{};

  bool operator==(const TenantClaim&) const = default;
};

struct Expectations {
  std::string issuer;
  std::string audience;
};

struct Rejection {
  std::string message;
  bool key_may_be_new = false;  // It could pass under keys that have yet to be fetched.
};
inline constexpr std::string_view kExpired = "the token has expired";

// `now` is in seconds since 1970. The grant has no seal.
[[nodiscard]] Result<session::Grant, Rejection> verify(std::string_view token, const KeySet& keys,
                                                       const Expectations& expected,
                                                       const TenantClaim& claim, std::int64_t now);

}  // namespace pgbraid::token
