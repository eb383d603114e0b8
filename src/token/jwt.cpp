#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>

#include "jose.h"
#include "pgbraid/config/text.h"

namespace pgbraid::token {
namespace {

// The issuer's clock may be this many seconds ahead, so that its newest tokens are not yet valid.
constexpr std::int64_t kClockSkew = 5;
constexpr std::size_t kMostTenants = 256;
constexpr std::size_t kLongestTenant = 255;

tl::unexpected<Rejection> reject(std::string message, bool key_may_be_new = false) {
  return tl::unexpected(Rejection{std::move(message), key_may_be_new});
}

bool is_base64url(std::string_view part) {
  return std::ranges::all_of(part,
                             [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; });
}

// Anything but an object if the part is malformed.
Json decode_part(std::string_view part) {
  std::string text;
  if (!absl::WebSafeBase64Unescape({part.data(), part.size()}, &text)) return {};
  return Json::parse(text, nullptr, false);
}

// The header only narrows the choice among our keys, each of which has its own algorithm.
Result<void, Rejection> check_signature(std::string_view token, const Json& header,
                                        const KeySet& keys) {
  const std::string algorithm = text_member(header, "alg");
  if (algorithm != "RS256" && algorithm != "ES256" && algorithm != "EdDSA")
    return reject("the token's signature algorithm is not RS256, ES256 or EdDSA");
  if (header.contains("crit") || header.contains("zip") || header.contains("b64"))
    return reject("the token's header asks for an extension that is not supported");
  const std::string id = text_member(header, "kid");
  bool named = false;
  bool tried = false;
  for (const PublicKey& key : keys) {
    named |= !id.empty() && key.id == id;
    if (key.algorithm != algorithm || (!id.empty() && !key.id.empty() && key.id != id)) continue;
    if (is_signed_by(token, key)) return {};
    tried = true;
  }
  return reject(tried ? "the token's signature is not valid"
                      : "the token's signature is by no key in auth_jwt_keys",
                !named);
}

std::optional<std::int64_t> time_member(const Json& claims, const std::string& name) {
  constexpr double kYear9999 = 253'402'300'799;
  const Json* value = member(claims, name);
  if (value == nullptr || !value->is_number()) return std::nullopt;
  return static_cast<std::int64_t>(std::clamp(value->get<double>(), 0.0, kYear9999));
}

bool is_meant_for(const Json& claims, const std::string& audience) {
  const Json* value = member(claims, "aud");
  const auto matches = [&audience](const Json& one) { return one == audience; };
  return value != nullptr &&
         (value->is_array() ? std::any_of(value->begin(), value->end(), matches) : matches(*value));
}

// A name with dots is a claim's own, as a URL is, or else a path through nested objects.
const Json* find_claim(const Json& claims, const std::string& name) {
  if (const Json* own = member(claims, name)) return own;
  const Json* at = &claims;
  for (const std::string_view step : config::split(name, '.')) {
    if (at != nullptr) at = member(*at, std::string(step));
  }
  return at;
}

Result<std::string> tenant_in(const Json& value, config::TenantType type) {
  if (!value.is_string() && !value.is_number_integer())
    return fail("must be a string, an integer or a list of them");
  const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  if (text.empty() || text.size() > kLongestTenant ||
      std::ranges::any_of(text, absl::ascii_iscntrl))
    return fail(fmt::format("must have 1 to {} bytes, and no control character", kLongestTenant));
  const auto key = config::TenantKey::parse(type, text);
  if (!key) return fail(fmt::format("is no {}", name_of(type)));
  return std::string(key->text());
}

Result<std::vector<std::string>> tenants_in(const Json& claims, const TenantClaim& claim) {
  const Json* value = find_claim(claims, claim.name);
  if (value == nullptr || value->empty()) return fail("is missing or empty");
  if (value->is_object()) return fail("must not be an object");
  if (value->size() > kMostTenants)
    return fail(fmt::format("lists more than {} tenants", kMostTenants));
  std::vector<std::string> tenants;
  for (const Json& item : *value) {  // A plain value is a list of itself.
    auto tenant = tenant_in(item, claim.type);
    if (!tenant) return fail(tenant.error());
    if (std::ranges::count(tenants, *tenant) == 0) tenants.push_back(std::move(*tenant));
  }
  return tenants;
}

}  // namespace

Result<session::Grant, Rejection> verify(std::string_view token, const KeySet& keys,
                                         const Expectations& expected, const TenantClaim& claim,
                                         std::int64_t now) {
  if (token.size() > kLongestToken)
    return reject(fmt::format("the token is longer than {} bytes", kLongestToken));
  const std::vector<std::string_view> parts = config::split(token, '.');
  const bool compact = parts.size() == 3 && std::ranges::all_of(parts, is_base64url) &&
                       token.find_first_of(config::kBlanks) == std::string_view::npos;
  const Json header = compact ? decode_part(parts[0]) : Json();
  if (!header.is_object()) return reject("the token is malformed: it is not a signed JWT");
  if (auto checked = check_signature(token, header, keys); !checked)
    return tl::unexpected(std::move(checked.error()));

  const Json claims = decode_part(parts[1]);
  if (text_member(claims, "iss") != expected.issuer)
    return reject("the token's issuer is not auth_jwt_issuer");
  if (!is_meant_for(claims, expected.audience))
    return reject("the token's audience is not auth_jwt_audience");
  const auto expires = time_member(claims, "exp");
  if (!expires) return reject("the token has no expiry");
  if (*expires <= now) return reject(std::string(kExpired));
  if (claims.contains("nbf") && time_member(claims, "nbf").value_or(INT64_MAX) > now + kClockSkew)
    return reject("the token is not valid yet");

  session::Grant grant{
      text_member(claims, "sub"), text_member(claims, "role"), {}, claim.name, *expires};
  if (claim.name.empty()) return grant;
  auto tenants = tenants_in(claims, claim);
  if (!tenants)
    return reject(fmt::format("the token's tenant claim \"{}\" {}", claim.name, tenants.error()));
  grant.tenants = std::move(*tenants);
  return grant;
}

}  // namespace pgbraid::token
