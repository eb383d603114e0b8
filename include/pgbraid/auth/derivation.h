#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pgbraid/auth/secret.h"

// Turning a password into SCRAM keys takes milliseconds, so it is done off the loop, once.
namespace pgbraid::auth {

// About half a second of work. A peer or a secret that asks for more is refused.
inline constexpr int kMaxIterations = 1'000'000;

struct Derivation {
  std::string password;
  std::string salt;
  int iterations = 0;
  // Set when the password is a client's guess: wrong guesses must not crowd the cache.
  std::string expected_stored_key = {};
};

// Quick. The cache is shared by all threads and holds at most 32,768 results.
[[nodiscard]] std::optional<ScramKeys> cached_keys(const Derivation& derivation);
// Blocks, unless the result is cached.
[[nodiscard]] ScramKeys derive_keys(const Derivation& derivation);

// The salt we show for a user who has no verifier, whether or not the user exists. It is the
// same for the life of the process.
[[nodiscard]] std::string salt_for(std::string_view user);

// As PostgreSQL does it: a password that cannot be prepared is used as it is.
[[nodiscard]] std::string saslprep(const std::string& password);

}  // namespace pgbraid::auth
