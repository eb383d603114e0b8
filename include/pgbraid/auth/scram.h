#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pgbraid/auth/secret.h"
#include "pgbraid/base/result.h"

// The four texts of SCRAM-SHA-256 (RFC 5802, 7677). Call each side's methods once, in order.
// A `binding` is the hash of the server's certificate (tls-server-end-point), or empty.
namespace pgbraid::auth {

inline constexpr std::string_view kScram = "SCRAM-SHA-256";
inline constexpr std::string_view kScramPlus = "SCRAM-SHA-256-PLUS";

[[nodiscard]] std::string make_nonce();

// The server's side of a SCRAM exchange, which the pooler plays towards its clients.
class ScramServer {
 public:
  struct Proven {
    ScramKeys keys;
    std::string server_final;
  };

  // With a binding, the caller must have offered kScramPlus.
  explicit ScramServer(std::string binding, std::string nonce = make_nonce())
      : binding_(std::move(binding)), nonce_(std::move(nonce)) {}

  // Gives the server-first message.
  [[nodiscard]] Result<std::string> read_first(std::string_view mechanism, std::string_view message,
                                               std::string_view salt, int iterations);
  // Checks all but the proof.
  [[nodiscard]] Result<> read_final(std::string_view message);
  // Nothing if the proof is wrong.
  [[nodiscard]] std::optional<Proven> verify(const ScramVerifier& verifier) const;

 private:
  std::string binding_;
  std::string nonce_;
  std::string channel_;     // What the final message must carry in `c=`.
  std::string transcript_;  // The RFC's AuthMessage, so far.
  std::string proof_;
};

// The client's side of a SCRAM exchange, which the pooler plays towards PostgreSQL.
class ScramClient {
 public:
  struct Challenge {
    std::string salt;
    int iterations = 0;
  };

  ScramClient(std::string_view binding, bool plus_offered, std::string nonce = make_nonce());

  [[nodiscard]] std::string_view mechanism() const { return mechanism_; }
  // PostgreSQL takes the user from the startup packet, so `user` is left empty for it.
  [[nodiscard]] std::string first(std::string_view user = {});
  [[nodiscard]] Result<Challenge> read_challenge(std::string_view message);
  [[nodiscard]] std::string prove(const ScramKeys& keys);
  // Fails unless the server, too, knows the secret.
  [[nodiscard]] Result<> read_final(std::string_view message) const;

 private:
  std::string_view mechanism_ = kScram;
  std::string header_ = "n,,";
  std::string binding_;
  std::string nonce_;
  std::string transcript_;
  std::string server_signature_;
};

}  // namespace pgbraid::auth
