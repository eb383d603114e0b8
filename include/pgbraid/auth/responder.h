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

// The error for credentials that have a SCRAM verifier and no key, once the server has shown that
// verifier's salt. No proof is sent, so this compares secrets without a failed login.
inline constexpr std::string_view kSameSecretWithoutKey =
    "the server holds the same SCRAM secret, but its key is not known";

// Answers a server's Authentication messages, up to AuthenticationOk.
//
// Invariant: a server gets one exchange. Once SCRAM has begun, only the server's own proof leads
// to kDone. After a failure or kDone, every further message is refused.
class Responder {
 public:
  // `binding` is the hash of the server's certificate, under TLS.
  Responder(std::string user, Credentials credentials, std::string binding = {})
      : user_(std::move(user)),
        credentials_(std::move(credentials)),
        binding_(std::move(binding)) {}

  // Takes the body of an Authentication message.
  [[nodiscard]] Result<Step> on_message(std::string_view body, Buffer& out);
  [[nodiscard]] Result<Step> on_keys(const ScramKeys& keys, Buffer& out);

  [[nodiscard]] const Derivation& derivation() const { return derivation_; }

 private:
  // Each state is named for the message or result that is awaited.
  enum class State : std::uint8_t { kRequest, kScramChallenge, kKeys, kScramFinal, kOk, kOver };

  Result<Step> answer(AuthRequest request, std::string_view data, Buffer& out);
  Result<Step> send_password(std::string_view password, Buffer& out);
  Result<Step> begin_scram(std::string_view mechanisms, Buffer& out);
  Result<Step> continue_scram(std::string_view message, Buffer& out);
  Result<Step> await(State state);

  std::string user_;
  Credentials credentials_;
  std::string binding_;
  State state_ = State::kRequest;
  std::optional<ScramClient> scram_;
  Derivation derivation_;
};

}  // namespace pgbraid::auth
