#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// A secret is what a userlist or auth_query holds for a user: a password or a hash of one.
namespace pgbraid::auth {

// kNone is the empty secret, which never authenticates.
enum class SecretKind : std::uint8_t { kNone, kPlain, kMd5, kScram };

[[nodiscard]] SecretKind kind_of(std::string_view secret);

// A stored SCRAM secret, which can check a proof but not make one. Salt and keys are raw bytes.
struct ScramVerifier {
  int iterations = 0;
  std::string salt;
  std::string stored_key;
  std::string server_key;

  bool operator==(const ScramVerifier&) const = default;
};

// The keys that make a SCRAM proof, for a server that holds this very verifier.
struct ScramKeys {
  ScramVerifier verifier;
  std::string client_key;

  bool operator==(const ScramKeys&) const = default;
};

// Reads `SCRAM-SHA-256$iterations:salt$StoredKey:ServerKey`.
[[nodiscard]] std::optional<ScramVerifier> read_verifier(std::string_view secret);

// `md5` and the hash of the two texts. It makes a secret from a password and a user name, and
// the answer to a challenge from the secret's digits and a salt. Empty where MD5 is forbidden.
[[nodiscard]] std::string md5_of(std::string_view first, std::string_view second);

// What the pooler has for logging in to a server. Any part may be missing.
struct Credentials {
  std::string password;                 // Answers every method.
  std::string md5 = {};                 // Answers MD5, for the user it was made for.
  std::optional<ScramKeys> scram = {};  // Learnt from a client's proof.
  bool of_second_secret = false;        // Which of the user's two secrets they belong to.

  // A SCRAM secret gives empty credentials, as it cannot make a proof.
  [[nodiscard]] static Credentials from_secret(std::string_view secret);
  [[nodiscard]] bool empty() const { return password.empty() && md5.empty() && !scram; }
  bool operator==(const Credentials&) const = default;
};

}  // namespace pgbraid::auth
