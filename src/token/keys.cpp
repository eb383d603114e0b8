#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <openssl/core_names.h>
#include <openssl/param_build.h>
#include <openssl/x509.h>

#include <array>

#include "jose.h"
#include "openssl_keys.h"
#include "pgbraid/config/text.h"

namespace pgbraid::token {
namespace {

constexpr int kLeastRsaBits = 2048;
// A token without a `kid` is tried against each.
constexpr std::size_t kMostKeys = 100;
constexpr const char* kOtherUse = "a key is not for RS256, ES256 or EdDSA signatures";

// Empty if the key is for none of ours.
std::string_view algorithm_for(const EVP_PKEY& key) {
  if (EVP_PKEY_is_a(&key, "RSA") == 1) return "RS256";
  if (EVP_PKEY_is_a(&key, "ED25519") == 1) return "EdDSA";
  std::array<char, 32> curve{};
  const bool named = EVP_PKEY_get_group_name(&key, curve.data(), curve.size(), nullptr) == 1;
  return named && std::string_view(curve.data()) == SN_X9_62_prime256v1 ? "ES256" : "";
}

Result<PublicKey> usable_key(const EVP_PKEY& key, std::string id) {
  const std::string_view algorithm = algorithm_for(key);
  if (algorithm.empty()) return fail(kOtherUse);
  if (algorithm == "RS256" && EVP_PKEY_get_bits(&key) < kLeastRsaBits)
    return fail(fmt::format("an RSA key has fewer than {} bits", kLeastRsaBits));
  const Owned<BIO, BIO_free> pem(BIO_new(BIO_s_mem()));
  if (PEM_write_bio_PUBKEY(pem.get(), &key) != 1) return fail("a key is malformed");
  char* text = nullptr;
  const auto size = static_cast<std::size_t>(BIO_get_mem_data(pem.get(), &text));
  return PublicKey{std::move(id), std::string(algorithm), {text, size}};
}

// Empty unless the member is in base64url.
std::string bytes_member(const Json& jwk, const std::string& name) {
  std::string bytes;
  return absl::WebSafeBase64Unescape(text_member(jwk, name), &bytes) ? bytes : "";
}

// Each of these four gives null if the numbers make no key.
KeyHandle key_from(const char* type, OSSL_PARAM_BLD* numbers) {
  const Owned<OSSL_PARAM, OSSL_PARAM_free> list(OSSL_PARAM_BLD_to_param(numbers));
  const Owned<EVP_PKEY_CTX, EVP_PKEY_CTX_free> context(
      EVP_PKEY_CTX_new_from_name(nullptr, type, nullptr));
  EVP_PKEY* key = nullptr;
  if (list && EVP_PKEY_fromdata_init(context.get()) == 1)
    EVP_PKEY_fromdata(context.get(), &key, EVP_PKEY_PUBLIC_KEY, list.get());
  return KeyHandle(key);
}

KeyHandle rsa_key(const Json& jwk) {
  const auto number = [&jwk](const std::string& name) {
    const std::string bytes = bytes_member(jwk, name);
    return Owned<BIGNUM, BN_free>(
        BN_bin2bn(unsigned_bytes(bytes), static_cast<int>(bytes.size()), nullptr));
  };
  const auto modulus = number("n");
  const auto exponent = number("e");
  // Under an exponent of 1, anyone could sign.
  if (!modulus || !exponent || BN_num_bits(exponent.get()) < 2) return nullptr;
  const Owned<OSSL_PARAM_BLD, OSSL_PARAM_BLD_free> numbers(OSSL_PARAM_BLD_new());
  OSSL_PARAM_BLD_push_BN(numbers.get(), OSSL_PKEY_PARAM_RSA_N, modulus.get());
  OSSL_PARAM_BLD_push_BN(numbers.get(), OSSL_PKEY_PARAM_RSA_E, exponent.get());
  return key_from("RSA", numbers.get());
}

KeyHandle p256_key(const Json& jwk) {
  constexpr std::size_t kCoordinateSize = 32;
  std::string point(1, POINT_CONVERSION_UNCOMPRESSED);
  for (const char* name : {"x", "y"}) {
    const std::string bytes = bytes_member(jwk, name);
    if (bytes.size() > kCoordinateSize) return nullptr;
    // Some issuers leave out a leading zero.
    point.append(kCoordinateSize - bytes.size(), '\0').append(bytes);
  }
  const Owned<OSSL_PARAM_BLD, OSSL_PARAM_BLD_free> numbers(OSSL_PARAM_BLD_new());
  OSSL_PARAM_BLD_push_utf8_string(numbers.get(), OSSL_PKEY_PARAM_GROUP_NAME, "P-256", 0);
  OSSL_PARAM_BLD_push_octet_string(numbers.get(), OSSL_PKEY_PARAM_PUB_KEY, point.data(),
                                   point.size());
  return key_from("EC", numbers.get());
}

KeyHandle ed25519_key(const Json& jwk) {
  const std::string point = bytes_member(jwk, "x");
  return KeyHandle(
      EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, unsigned_bytes(point), point.size()));
}

Result<PublicKey> public_key_of(const Json& jwk) {
  const std::string type = text_member(jwk, "kty");
  const std::string curve = text_member(jwk, "crv");
  const std::string use = text_member(jwk, "use");
  if (!use.empty() && use != "sig") return fail(kOtherUse);
  KeyHandle key;
  if (type == "RSA") {
    key = rsa_key(jwk);
  } else if (type == "EC" && curve == "P-256") {
    key = p256_key(jwk);
  } else if (type == "OKP" && curve == "Ed25519") {
    key = ed25519_key(jwk);
  } else {
    return fail(kOtherUse);
  }
  if (!key) return fail("a key is malformed");
  const std::string declared = text_member(jwk, "alg");
  if (!declared.empty() && declared != algorithm_for(*key)) return fail(kOtherUse);
  return usable_key(*key, text_member(jwk, "kid"));
}

Result<KeySet> read_jwks(std::string_view text) {
  const Json document = Json::parse(text, nullptr, false);
  if (document.is_discarded()) return fail("it is not valid JSON");
  const Json* listed = member(document, "keys");
  if (listed == nullptr || !listed->is_array())
    return public_key_of(document).map([](PublicKey key) { return KeySet{std::move(key)}; });
  KeySet keys;
  std::string why = "it lists no key";
  for (const Json& jwk : *listed) {
    auto key = public_key_of(jwk);
    key ? keys.push_back(std::move(*key)) : why.swap(key.error());
  }
  if (keys.empty()) return fail(why);
  return keys;
}

KeyHandle certified_key(std::string_view pem) {
  const Owned<X509, X509_free> certificate(
      PEM_read_bio_X509(reader_of(pem).get(), nullptr, no_passphrase, nullptr));
  return KeyHandle(certificate ? X509_get_pubkey(certificate.get()) : nullptr);
}

Result<PublicKey> read_pem_block(std::string_view block) {
  if (block.find("PRIVATE KEY-----") != std::string_view::npos)
    return fail("it holds a private key; give the public one");
  const KeyHandle key =
      block.starts_with("-----BEGIN CERTIFICATE") ? certified_key(block) : key_in_pem(block);
  if (!key) return fail("a PEM block is not a whole public key or certificate");
  return usable_key(*key, "");
}

Result<KeySet> read_pem(std::string_view text) {
  constexpr std::string_view kBegin = "-----BEGIN ";
  KeySet keys;
  for (std::size_t at = text.find(kBegin); at != std::string_view::npos;) {
    const std::size_t next = text.find(kBegin, at + 1);
    auto key = read_pem_block(text.substr(at, next - at));
    if (!key) return fail(key.error());
    keys.push_back(std::move(*key));
    at = next;
  }
  if (keys.empty()) return fail("it is neither PEM nor a JWKS");
  return keys;
}

}  // namespace

Result<KeySet> read_keys(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  text = config::trim(text);
  auto keys = text.starts_with('{') ? read_jwks(text) : read_pem(text);
  forget_openssl_errors();
  if (keys && keys->size() > kMostKeys)
    return fail(fmt::format("it has more than {} keys", kMostKeys));
  return keys;
}

}  // namespace pgbraid::token
