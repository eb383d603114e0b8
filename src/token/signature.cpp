#include <absl/strings/escaping.h>

#include <jwt/algorithm.hpp>

#include "jose.h"
#include "openssl_keys.h"

namespace pgbraid::token {
namespace {

// No signature of the three algorithms is shorter.
constexpr std::size_t kShortestSignature = 64;

template <typename Algorithm>
bool passes(const std::string& pem, std::string_view text, std::string_view encoded_signature) {
  return ::jwt::PEMSign<Algorithm>::verify(pem, {text.data(), text.size()},
                                           {encoded_signature.data(), encoded_signature.size()})
      .first;
}

// cpp-jwt lacks this algorithm.
bool passes_ed25519(const std::string& pem, std::string_view text, std::string_view signature) {
  const KeyHandle key = key_in_pem(pem);
  const Owned<EVP_MD_CTX, EVP_MD_CTX_free> context(EVP_MD_CTX_new());
  return key && context &&
         EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
         EVP_DigestVerify(context.get(), unsigned_bytes(signature), signature.size(),
                          unsigned_bytes(text), text.size()) == 1;
}

}  // namespace

bool is_signed_by(std::string_view token, const PublicKey& key) {
  const std::string_view text = token.substr(0, token.rfind('.'));
  const std::string_view encoded = token.substr(text.size() + 1);
  std::string signature;
  // cpp-jwt's own decoder takes for granted that its input is well formed.
  if (!absl::WebSafeBase64Unescape({encoded.data(), encoded.size()}, &signature) ||
      signature.size() < kShortestSignature)
    return false;
  bool good = false;
  if (key.algorithm == "RS256") good = passes<::jwt::algo::RS256>(key.pem, text, encoded);
  if (key.algorithm == "ES256") good = passes<::jwt::algo::ES256>(key.pem, text, encoded);
  if (key.algorithm == "EdDSA") good = passes_ed25519(key.pem, text, signature);
  forget_openssl_errors();
  return good;
}

}  // namespace pgbraid::token
