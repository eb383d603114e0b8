#include "pgbraid/token/jwt.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <gtest/gtest.h>
#include <openssl/err.h>

#include "harness/issuer.h"
#include "pgbraid/auth/crypto.h"

namespace pgbraid::token {
namespace {

using test::claims;
using test::Issuer;

// "ok:" and the tenants, or why the keys or the token are refused.
std::string judge(const std::string& token, const std::string& keys,
                  const TenantClaim& claim = {}) {
  const auto set = read_keys(keys);
  if (!set) return set.error();
  const auto grant = verify(token, *set, {test::kIssuerUrl, "db"}, claim, std::time(nullptr));
  return grant ? "ok:" + absl::StrJoin(grant->tenants, "|") : grant.error().message;
}

void expect_part(const std::string& outcome, const std::string& part) {
  EXPECT_NE(outcome.find(part), std::string::npos) << outcome << "\nlacks " << part;
}

TEST(Jwt, EachAlgorithmPassesUnderEachFormOfKey) {
  for (const char* algorithm : {"RS256", "ES256", "EdDSA"}) {
    const Issuer issuer(algorithm, "k");
    const std::string token = issuer.sign(claims());
    const std::string from_windows =
        "\xEF\xBB\xBF" + absl::StrReplaceAll(issuer.pem(), {{"\n", "\r\n"}});
    for (const std::string& keys :
         {issuer.pem(), issuer.jwk(), issuer.jwks(), from_windows, Issuer().pem() + issuer.pem()})
      EXPECT_EQ(judge(token, keys), "ok:") << algorithm << '\n' << keys;
    EXPECT_EQ(judge(issuer.sign(claims(), R"(,"typ":"at+jwt")"), issuer.pem()), "ok:");
    const std::string forged = token.substr(0, token.find('.') + 1) +
                               Issuer::encode(claims(R"("sub":"other")")) +
                               token.substr(token.rfind('.'));
    expect_part(judge(forged, issuer.pem()), "signature is not valid");
    for (const std::size_t kept : {0U, 1U, 2U, 43U, 85U})
      expect_part(judge(token.substr(0, token.rfind('.') + 1 + kept), issuer.pem()), "not valid");
    for (const char* more : {"A", "AA", "AAA", "AAAA"})
      expect_part(judge(token + more, issuer.pem()), "not valid");
    EXPECT_EQ(ERR_peek_error(), 0U);
  }
}

// One key or signature in 128 has a number that begins with a zero byte.
TEST(Jwt, ShortNumbersOfACurveAreRead) {
  for (int round = 0; round < 400; ++round) {
    const Issuer issuer;
    ASSERT_EQ(judge(issuer.sign(claims()), issuer.jwk()), "ok:") << issuer.jwk();
  }
}

TEST(Jwt, ATokenChoosesNeitherItsAlgorithmNorItsKey) {
  const Issuer issuer;
  const auto under = [](const char* algorithm) {
    return Issuer::encode(fmt::format(R"({{"alg":"{}"}})", algorithm)) + "." +
           Issuer::encode(claims());
  };
  expect_part(judge(under("none") + ".", issuer.pem()), "algorithm");
  const std::string text = under("HS256");
  expect_part(
      judge(text + "." + Issuer::encode(auth::hmac_sha256(issuer.pem(), text)), issuer.pem()),
      "algorithm");
  const Issuer stranger;
  expect_part(judge(stranger.sign(claims(), R"(,"jwk":)" + stranger.jwk()), issuer.pem()),
              "signature is not valid");
  expect_part(judge(Issuer("EdDSA").sign(claims()), issuer.pem()), "no key");
  expect_part(judge(issuer.sign(claims(), R"(,"crit":["x"])"), issuer.pem()), "extension");
  const Issuer named("ES256", "a");
  expect_part(judge(named.sign(claims(), R"(,"kid":"b")"), named.jwks()), "no key");
}

TEST(Jwt, EachFaultIsNamed) {
  const Issuer issuer("EdDSA");
  const std::pair<std::string, std::string> cases[] = {
      {claims(R"("aud":["web","db"])"), "ok:"},
      {claims(R"("exp":1e300)"), "ok:"},
      {claims(R"("aud":["web"])"), "audience"},
      {claims(R"("aud":null)"), "audience"},
      {claims(R"("iss":"https://id.example.com/")"), "issuer"},
      {claims(R"("exp":"never")"), "no expiry"},
      {claims(R"("a":1)", 0), "expired"},
      {claims(R"("nbf":99999999999)"), "not valid yet"},
      {claims(fmt::format(R"("a":"{}")", std::string(kLongestToken, 'x'))), "longer than"},
      {"[]", "issuer"}};
  for (const auto& [payload, part] : cases)
    expect_part(judge(issuer.sign(payload), issuer.pem()), part);
  for (const char* token : {"", "secret", "..", "a.b.c", "a.b.c.d"})
    expect_part(judge(token, issuer.pem()), "malformed");
}

TEST(Jwt, TheClaimNamesOneTenantOrSeveral) {
  const Issuer issuer("EdDSA");
  const auto tenants = [&](const std::string& member, const TenantClaim& claim = {"org"}) {
    return judge(issuer.sign(claims(member)), issuer.pem(), claim);
  };
  const TenantClaim numeric{"org", config::TenantType::kBigint};
  EXPECT_EQ(tenants(R"("org":"acme")"), "ok:acme");
  EXPECT_EQ(tenants(R"("org":["007",8,7])", numeric), "ok:7|8");
  EXPECT_EQ(tenants(R"("a":{"org":1})", {"a.org"}), "ok:1");
  EXPECT_EQ(tenants(R"("https://a.example/org":1)", {"https://a.example/org"}), "ok:1");
  expect_part(tenants(R"("org":"acme")", numeric), "is no bigint");
  for (const char* value :
       {"null", "[]", "\"\"", "1.5", "true", "[[1]]", R"({"a":1})", R"("a\nb")"})
    expect_part(tenants(fmt::format(R"("org":{})", value)), "tenant claim \"org\"");
  expect_part(tenants(R"("other":1)"), "missing");
}

TEST(Jwt, UnusableKeysAreRefused) {
  const Issuer issuer;
  const std::string token = issuer.sign(claims());
  const std::string shared_secret = R"({"kty":"oct","k":"c2VjcmV0"})";
  EXPECT_EQ(judge(token, fmt::format(R"({{"keys":[{},{}]}})", shared_secret, issuer.jwk())), "ok:");
  expect_part(judge(token, shared_secret), "not for RS256");
  expect_part(judge(token, Issuer("RS256", "", 1024).pem()), "fewer than 2048 bits");
  expect_part(judge(token, issuer.pem().substr(0, 80)), "not a whole public key");
  expect_part(judge(token, issuer.jwks().substr(0, 80)), "not valid JSON");
  expect_part(judge(token, "-----BEGIN PRIVATE KEY-----\n"), "private key");
  expect_part(judge(token, ""), "neither PEM");
  const std::string weak = absl::StrReplaceAll(Issuer("RS256").jwk(), {{"\"AQAB\"", "\"AQ\""}});
  for (const std::string& jwk :
       {weak, std::string(R"({"kty":"EC","crv":"P-256","x":"AQ","y":"AQ"})"),
        std::string(R"({"kty":"OKP","crv":"Ed25519","x":"AQ"})")})
    expect_part(judge(token, jwk), "malformed");
  EXPECT_EQ(ERR_peek_error(), 0U);
}

}  // namespace
}  // namespace pgbraid::token
