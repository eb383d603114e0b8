#include "pgbraid/auth/secret.h"

#include "pgbraid/auth/crypto.h"
#include "pgbraid/auth/fields.h"

namespace pgbraid::auth {

SecretKind kind_of(std::string_view secret) {
  if (secret.empty()) return SecretKind::kNone;
  if (secret.size() == 35 && secret.starts_with("md5") &&
      secret.find_first_not_of("0123456789abcdef", 3) == std::string_view::npos) {
    return SecretKind::kMd5;
  }
  return read_verifier(secret) ? SecretKind::kScram : SecretKind::kPlain;
}

std::optional<ScramVerifier> read_verifier(std::string_view secret) {
  if (take_field(secret, '$') != "SCRAM-SHA-256") return std::nullopt;
  const auto iterations = read_positive(take_field(secret, ':'));
  auto salt = from_base64(take_field(secret, '$'));
  auto stored_key = from_base64(take_field(secret, ':'));
  auto server_key = from_base64(secret);
  if (!iterations || !salt || !stored_key || !server_key || salt->empty() ||
      stored_key->size() != kSha256Size || server_key->size() != kSha256Size) {
    return std::nullopt;
  }
  return ScramVerifier{*iterations, std::move(*salt), std::move(*stored_key),
                       std::move(*server_key)};
}

std::string md5_of(std::string_view first, std::string_view second) {
  const auto digits = md5_hex(std::string(first).append(second));
  return digits ? "md5" + *digits : "";
}

Credentials Credentials::from_secret(std::string_view secret) {
  Credentials credentials;
  const SecretKind kind = kind_of(secret);
  if (kind == SecretKind::kPlain) credentials.password = secret;
  if (kind == SecretKind::kMd5) credentials.md5 = secret;
  return credentials;
}

}  // namespace pgbraid::auth
