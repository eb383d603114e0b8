#include <fmt/format.h>
#include <rhonabwy.h>

#include <memory>

#include "jose.h"
#include "pgbraid/config/text.h"

namespace pgbraid::token {
namespace {

constexpr unsigned kLeastRsaBits = 2048;
// A token without a `kid` is tried against each.
constexpr std::size_t kMostKeys = 100;

using Jwk = std::unique_ptr<jwk_t, decltype(&r_jwk_free)>;

Jwk empty_jwk() {
  jwk_t* jwk = nullptr;
  if (r_jwk_init(&jwk) != RHN_OK) throw std::bad_alloc();
  return {jwk, r_jwk_free};
}

// Null if the text is no valid key.
Jwk import_jwk(const std::string& text) {
  Jwk jwk = empty_jwk();
  if (r_jwk_import_from_json_str(jwk.get(), text.c_str()) != RHN_OK) jwk.reset();
  return jwk;
}

std::string_view algorithm_for(const Json& jwk) {
  const std::string type = text_member(jwk, "kty");
  const std::string curve = text_member(jwk, "crv");
  if (type == "RSA") return "RS256";
  if (type == "EC" && curve == "P-256") return "ES256";
  return type == "OKP" && curve == "Ed25519" ? "EdDSA" : "";
}

// Only the public numbers are kept, so that no member can send the library to a URL.
Result<PublicKey> public_key_of(const Json& jwk) {
  PublicKey key{text_member(jwk, "kid"), std::string(algorithm_for(jwk))};
  const std::string declared = text_member(jwk, "alg");
  const std::string use = text_member(jwk, "use");
  if (key.algorithm.empty() || (!declared.empty() && declared != key.algorithm) ||
      (!use.empty() && use != "sig")) {
    return fail("a key is not for RS256, ES256 or EdDSA signatures");
  }
  Json numbers = Json::object();
  for (const char* name : {"kty", "crv", "n", "e", "x", "y"}) {
    if (std::string value = text_member(jwk, name); !value.empty())
      numbers[name] = std::move(value);
  }
  key.jwk = numbers.dump();
  const Jwk imported = import_jwk(key.jwk);
  unsigned bits = 0;
  if (!imported || r_jwk_key_type(imported.get(), &bits, R_FLAG_IGNORE_REMOTE) == R_KEY_TYPE_NONE)
    return fail("a key is malformed");
  if (key.algorithm == "RS256" && bits < kLeastRsaBits)
    return fail(fmt::format("an RSA key has fewer than {} bits", kLeastRsaBits));
  return key;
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

Result<PublicKey> read_pem_block(std::string_view block) {
  if (block.find("PRIVATE KEY-----") != std::string_view::npos)
    return fail("it holds a private key; give the public one");
  const int type =
      block.starts_with("-----BEGIN CERTIFICATE") ? R_X509_TYPE_CERTIFICATE : R_X509_TYPE_PUBKEY;
  const Jwk jwk = empty_jwk();
  if (r_jwk_import_from_pem_der(jwk.get(), type, R_FORMAT_PEM,
                                reinterpret_cast<const unsigned char*>(block.data()),
                                block.size()) != RHN_OK) {
    return fail("a PEM block is not a whole public key or certificate");
  }
  const std::unique_ptr<char, decltype(&r_free)> text(r_jwk_export_to_json_str(jwk.get(), 0),
                                                      r_free);
  Json exported = Json::parse(text ? text.get() : "{}");
  exported.erase("kid");  // The library has made it up.
  return public_key_of(exported);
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
  if (keys && keys->size() > kMostKeys)
    return fail(fmt::format("it has more than {} keys", kMostKeys));
  return keys;
}

bool is_signed_by(std::string_view token, const PublicKey& key) {
  jws_t* made = nullptr;
  if (r_jws_init(&made) != RHN_OK) throw std::bad_alloc();
  const std::unique_ptr<jws_t, decltype(&r_jws_free)> jws(made, r_jws_free);
  const Jwk jwk = import_jwk(key.jwk);
  // R_PARSE_NONE ignores the keys and URLs that a header may offer.
  return jwk &&
         r_jws_advanced_compact_parsen(jws.get(), token.data(), token.size(), R_PARSE_NONE,
                                       R_FLAG_IGNORE_REMOTE) == RHN_OK &&
         r_jws_verify_signature(jws.get(), jwk.get(), R_FLAG_IGNORE_REMOTE) == RHN_OK;
}

}  // namespace pgbraid::token
