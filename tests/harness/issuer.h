#pragma once

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include <array>
#include <ctime>
#include <memory>
#include <stdexcept>
#include <string>

namespace pgbraid::test {

inline constexpr const char* kIssuerUrl = "https://id.example.com";

// A payload with the usual issuer and audience. `more` is JSON members, which override those.
inline std::string claims(const std::string& more = R"("sub":"someone")", long seconds = 3600) {
  return fmt::format(R"({{"iss":"{}","aud":"db","exp":{},{}}})", kIssuerUrl,
                     std::time(nullptr) + seconds, more);
}

// A new signing key. It signs with OpenSSL, and so independently of the daemon's library.
class Issuer {
 public:
  explicit Issuer(std::string algorithm = "ES256", std::string id = "", std::size_t rsa_bits = 2048)
      : algorithm_(std::move(algorithm)),
        id_(std::move(id)),
        key_(algorithm_ == "RS256"   ? EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", rsa_bits)
             : algorithm_ == "ES256" ? EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256")
                                     : EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"),
             EVP_PKEY_free) {}

  static std::string encode(const std::string& bytes) { return absl::WebSafeBase64Escape(bytes); }

  [[nodiscard]] std::string pem() const {
    const std::unique_ptr<BIO, decltype(&BIO_free)> text(BIO_new(BIO_s_mem()), BIO_free);
    PEM_write_bio_PUBKEY(text.get(), key_.get());
    char* data = nullptr;
    const auto size = static_cast<std::size_t>(BIO_get_mem_data(text.get(), &data));
    return {data, size};
  }

  [[nodiscard]] std::string jwk() const {
    if (algorithm_ == "RS256") {
      return fmt::format(R"({{"kty":"RSA","kid":"{}","n":"{}","e":"AQAB"}})", id_,
                         number(OSSL_PKEY_PARAM_RSA_N, EVP_PKEY_get_size(key_.get())));
    }
    if (algorithm_ == "ES256") {
      return fmt::format(R"({{"kty":"EC","kid":"{}","crv":"P-256","x":"{}","y":"{}"}})", id_,
                         number(OSSL_PKEY_PARAM_EC_PUB_X, kHalf),
                         number(OSSL_PKEY_PARAM_EC_PUB_Y, kHalf));
    }
    std::string point(kHalf, '\0');
    std::size_t size = point.size();
    EVP_PKEY_get_raw_public_key(key_.get(), bytes_of(point), &size);
    return fmt::format(R"({{"kty":"OKP","kid":"{}","crv":"Ed25519","x":"{}"}})", id_,
                       encode(point));
  }
  [[nodiscard]] std::string jwks() const { return R"({"keys":[)" + jwk() + "]}"; }

  // `more` is further members of the header, each with a comma ahead of it.
  [[nodiscard]] std::string sign(const std::string& payload, const std::string& more = "") const {
    const std::string kid = id_.empty() ? "" : fmt::format(R"(,"kid":"{}")", id_);
    std::string text =
        encode(fmt::format(R"({{"alg":"{}"{}{}}})", algorithm_, kid, more)) + "." + encode(payload);
    const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                          EVP_MD_CTX_free);
    std::string signature(1024, '\0');
    std::size_t size = signature.size();
    if (EVP_DigestSignInit(context.get(), nullptr, algorithm_ == "EdDSA" ? nullptr : EVP_sha256(),
                           nullptr, key_.get()) != 1 ||
        EVP_DigestSign(context.get(), bytes_of(signature), &size, bytes_of(text), text.size()) != 1)
      throw std::runtime_error("could not sign a token");
    signature.resize(size);
    return text + "." + encode(algorithm_ == "ES256" ? without_der(signature) : signature);
  }

 private:
  static constexpr int kHalf = 32;

  static unsigned char* bytes_of(std::string& text) {
    return reinterpret_cast<unsigned char*>(text.data());
  }
  static std::string padded(const BIGNUM* value, int size) {
    std::string bytes(static_cast<std::size_t>(size), '\0');
    BN_bn2binpad(value, bytes_of(bytes), size);
    return bytes;
  }
  static std::string without_der(std::string der) {
    const unsigned char* at = bytes_of(der);
    const std::unique_ptr<ECDSA_SIG, decltype(&ECDSA_SIG_free)> pair(
        d2i_ECDSA_SIG(nullptr, &at, static_cast<long>(der.size())), ECDSA_SIG_free);
    return padded(ECDSA_SIG_get0_r(pair.get()), kHalf) +
           padded(ECDSA_SIG_get0_s(pair.get()), kHalf);
  }
  [[nodiscard]] std::string number(const char* name, int size) const {
    BIGNUM* value = nullptr;
    EVP_PKEY_get_bn_param(key_.get(), name, &value);
    const std::unique_ptr<BIGNUM, decltype(&BN_free)> owner(value, BN_free);
    return encode(padded(value, size));
  }

  std::string algorithm_;
  std::string id_;
  std::shared_ptr<EVP_PKEY> key_;
};

}  // namespace pgbraid::test
