#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pgbraid/auth/derivation.h"
#include "pgbraid/auth/exchange.h"
#include "pgbraid/auth/scram.h"
#include "pgbraid/auth/secret.h"
#include "pgbraid/base/result.h"

namespace pgbraid::auth {

// Asks a client to prove that it knows a secret. Stops short of AuthenticationOk.
//
// Invariant: with no usable secret the exchange runs its whole course and ends as it does for a
// wrong password. After a failure or kDone, every further message is refused.
class Challenger {
 public:
  // kMd5 becomes kScram for a SCRAM secret.
  enum class Method : std::uint8_t { kPlain, kMd5, kScram };

  struct Terms {
    Method method = Method::kScram;
    std::string user;
    std::string secret;        // Empty for an unknown user.
    int iterations = 4096;     // Shown when the secret is no verifier.
    std::string binding = {};  // The hash of our certificate, under TLS.
    // It is valid too, if the exchange can check it: see checks_both().
    std::string second_secret = {};
  };

  // Writes the first request.
  Challenger(Terms terms, Buffer& out);

  // Takes the body of a PasswordMessage. An error is the text for the client.
  [[nodiscard]] Result<Step> on_message(std::string_view body, Buffer& out);
  [[nodiscard]] Result<Step> on_keys(const ScramKeys& keys, Buffer& out);

  [[nodiscard]] const Derivation& derivation() const { return derivation_; }
  // After kDone: what the secret and the client's answer give us for logging in to servers.
  [[nodiscard]] const Credentials& proven() const { return proven_; }

 private:
  enum class State : std::uint8_t { kPassword, kMd5, kScramFirst, kScramFinal, kKeys, kOver };

  void use_secret(const std::string& secret);
  // Checks the client's answer against the secret in use.
  Result<Step> check_answer(Buffer& out);
  Result<Step> or_by_second_secret(Result<Step> verdict, Buffer& out);
  Result<Step> check_password(std::string_view password, Buffer& out);
  Result<Step> check_md5(std::string_view answer) const;
  Result<Step> begin_scram(std::string_view body, Buffer& out);
  Result<Step> end_scram(std::string_view body, Buffer& out);
  Result<Step> check_proof(const ScramVerifier& verifier, Buffer& out);
  Result<Step> check_keys(const ScramKeys& keys, Buffer& out);
  Result<Step> need_keys(Derivation derivation, Buffer& out);

  Terms terms_;
  State state_ = State::kOver;
  std::string answer_;                     // The password, or the answer to an MD5 challenge.
  std::optional<ScramVerifier> verifier_;  // The secret in use, if it is one.
  Credentials proven_;
  std::string salt_;
  std::optional<ScramServer> scram_;
  Derivation derivation_;
};

// Whether one MD5 or SCRAM exchange can check both secrets. It shows the client a single salt, so
// two SCRAM secrets must share theirs, and an MD5 hash does not go with a SCRAM secret.
[[nodiscard]] bool checks_both(std::string_view first, std::string_view second);

// The text in a PasswordMessage; nothing if it is empty or malformed.
[[nodiscard]] std::optional<std::string_view> read_password(std::string_view body);

}  // namespace pgbraid::auth
