#include "pgbraid/auth/crypto.h"

#include <absl/strings/escaping.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <array>
#include <memory>
#include <stdexcept>

namespace pgbraid::auth {
namespace {

void must_succeed(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL failed to compute a hash or a random number");
}

const unsigned char* in_bytes(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.empty() ? "" : bytes.data());
}

unsigned char* out_bytes(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

// Finding an algorithm by name costs more than using it, so each is fetched once and kept.
const EVP_MD* sha256_algorithm() {
  static const EVP_MD* const kAlgorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  return kAlgorithm;
}

const EVP_MAC_CTX* hmac_prototype() {
  static const EVP_MAC_CTX* const kPrototype = [] {
    EVP_MAC* mac = EVP_MAC_fetch(nullptr, "HMAC", nullptr);
    must_succeed(mac != nullptr);
    EVP_MAC_CTX* context = EVP_MAC_CTX_new(mac);
    EVP_MAC_free(mac);
    std::string name = "SHA256";
    const std::array parameters{
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, name.data(), 0),
        OSSL_PARAM_construct_end()};
    const std::string key(kSha256Size, '\0');  // A context can be copied only once it has a key.
    must_succeed(context != nullptr &&
                 EVP_MAC_init(context, in_bytes(key), key.size(), parameters.data()) == 1);
    return context;
  }();
  return kPrototype;
}

std::string hash_with(const EVP_MD* algorithm, std::string_view bytes) {
  must_succeed(algorithm != nullptr);
  std::string hash(static_cast<std::size_t>(EVP_MD_get_size(algorithm)), '\0');
  must_succeed(
      EVP_Digest(bytes.data(), bytes.size(), out_bytes(hash), nullptr, algorithm, nullptr) == 1);
  return hash;
}

}  // namespace

std::string sha256(std::string_view bytes) { return hash_with(sha256_algorithm(), bytes); }

std::string hmac_sha256(std::string_view key, std::string_view bytes) {
  const std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)> context(
      EVP_MAC_CTX_dup(hmac_prototype()), EVP_MAC_CTX_free);
  std::string mac(kSha256Size, '\0');
  std::size_t size = 0;
  must_succeed(context && EVP_MAC_init(context.get(), in_bytes(key), key.size(), nullptr) == 1 &&
               EVP_MAC_update(context.get(), in_bytes(bytes), bytes.size()) == 1 &&
               EVP_MAC_final(context.get(), out_bytes(mac), &size, mac.size()) == 1);
  return mac;
}

std::string pbkdf2_sha256(std::string_view password, std::string_view salt, int iterations) {
  std::string key(kSha256Size, '\0');
  must_succeed(PKCS5_PBKDF2_HMAC(password.data(), static_cast<int>(password.size()), in_bytes(salt),
                                 static_cast<int>(salt.size()), iterations, sha256_algorithm(),
                                 static_cast<int>(key.size()), out_bytes(key)) == 1);
  return key;
}

std::optional<std::string> md5_hex(std::string_view bytes) {
  static const EVP_MD* const kAlgorithm = EVP_MD_fetch(nullptr, "MD5", nullptr);
  if (kAlgorithm == nullptr) return std::nullopt;
  return absl::BytesToHexString(hash_with(kAlgorithm, bytes));
}

std::string random_bytes(std::size_t size) {
  std::string bytes(size, '\0');
  must_succeed(RAND_bytes(out_bytes(bytes), static_cast<int>(size)) == 1);
  return bytes;
}

bool same_bytes(std::string_view left, std::string_view right) {
  return left.size() == right.size() && CRYPTO_memcmp(left.data(), right.data(), left.size()) == 0;
}

std::string to_base64(std::string_view bytes) {
  return absl::Base64Escape({bytes.data(), bytes.size()});
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes;
  if (!absl::Base64Unescape({text.data(), text.size()}, &bytes) || to_base64(bytes) != text) {
    return std::nullopt;
  }
  return bytes;
}

}  // namespace pgbraid::auth
