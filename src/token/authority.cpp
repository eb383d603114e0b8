#include "pgbraid/token/authority.h"

#include <algorithm>

#include "pgbraid/config/text.h"

namespace pgbraid::token {
namespace {

// Of the tokens in each of the two generations.
constexpr std::size_t kGenerationBytes = std::size_t{16} << 20;

std::chrono::system_clock::duration since_1970() {
  return std::chrono::system_clock::now().time_since_epoch();
}

// The line's shards, or else the line itself.
std::vector<const config::Database*> servers_of(const config::Snapshot& snapshot,
                                                const config::Database& line) {
  if (!line.sharded()) return {&line};
  std::vector<const config::Database*> servers;
  servers.reserve(line.shards.size());
  for (const config::Shard& shard : line.shards)
    servers.push_back(snapshot.databases.at(shard.name).get());
  return servers;
}

bool shares_element(const auto& some, const auto& others, auto same) {
  return std::ranges::find_first_of(some, others, same) != some.end();
}

bool is_same_database(const config::Database* one, const config::Database* other) {
  return one->dbname == other->dbname &&
         shares_element(one->endpoints, other->endpoints, std::equal_to());
}

}  // namespace

std::set<std::string> claims_served_with(const config::Snapshot& snapshot,
                                         const config::Database& line) {
  const auto servers = servers_of(snapshot, line);
  std::set<std::string> claims{line.tenant_claim};
  for (const auto& [name, other] : snapshot.databases) {
    if (shares_element(servers, servers_of(snapshot, *other), is_same_database))
      claims.insert(other->tenant_claim);
  }
  claims.erase("");
  return claims;
}

TenantClaim tenant_claim_of(const config::Database& database) {
  return {database.tenant_claim, database.tenant_type};
}

Duration time_left(const session::Grant& grant) {
  using std::chrono::milliseconds;
  constexpr milliseconds kLongest = std::chrono::years(100);  // More would overflow a Time.
  const milliseconds left =
      std::chrono::seconds(grant.expires) - std::chrono::floor<milliseconds>(since_1970());
  return std::clamp(left, milliseconds::zero(), kLongest);
}

Result<std::shared_ptr<Authority>> Authority::create(const config::Settings& settings) {
  if (settings.auth_jwt_keys.empty()) return nullptr;
  std::optional<SealKey> seal_key;
  if (!settings.tenant_key_file.empty()) {
    auto read = SealKey::read(settings.tenant_key_file);
    if (!read) return fail("tenant_key_file: " + read.error());
    seal_key = std::move(*read);
  }
  auto source = KeySource::open(settings.auth_jwt_keys);
  if (!source) return fail("auth_jwt_keys: " + source.error());
  return std::make_shared<Authority>(
      std::move(*source), Expectations{settings.auth_jwt_issuer, settings.auth_jwt_audience},
      std::move(seal_key));
}

Result<session::GrantRef, Rejection> Authority::admit(std::string_view token,
                                                      const TenantClaim& claim) {
  token = config::trim(token);  // One that was read from a file may end with a line feed.
  const std::shared_ptr<const KeySet> keys = source_->keys();
  std::unique_lock lock(mutex_);
  if (keys_ != keys) {
    keys_ = keys;
    recent_.clear();
    older_.clear();
    recent_bytes_ = 0;
  }
  if (session::GrantRef grant = recall(token, claim)) {
    if (time_left(*grant) > Duration::zero()) return grant;
    return tl::unexpected(Rejection{std::string(kExpired)});
  }
  lock.unlock();

  const std::int64_t now = std::chrono::floor<std::chrono::seconds>(since_1970()).count();
  auto verified = verify(token, *keys, expected_, claim, now);
  if (!verified) {
    if (keys->empty() && verified.error().key_may_be_new)
      verified.error().message = "no token can be verified, as auth_jwt_keys could not be fetched";
    return tl::unexpected(std::move(verified.error()));
  }
  session::GrantRef grant = resealed(std::make_shared<const session::Grant>(std::move(*verified)));
  lock.lock();
  if (keys_ == keys) remember(token, {claim, grant});
  return grant;
}

session::GrantRef Authority::resealed(const session::GrantRef& grant) const {
  if (!seal_key_ || grant->tenants.empty() || seal_key_->has_made(grant->seal)) return grant;
  auto copy = std::make_shared<session::Grant>(*grant);
  copy->seal = seal_key_->seal(*grant);
  return copy;
}

session::GrantRef Authority::recall(std::string_view token, const TenantClaim& claim) {
  if (const auto found = recent_.find(token); found != recent_.end())
    return found->second.claim == claim ? found->second.grant : nullptr;
  const auto found = older_.find(token);
  if (found == older_.end() || found->second.claim != claim) return nullptr;
  session::GrantRef grant = found->second.grant;
  remember(token, found->second);
  return grant;
}

void Authority::remember(std::string_view token, Known known) {
  if (recent_bytes_ + token.size() > kGenerationBytes) {
    older_ = std::exchange(recent_, {});
    recent_bytes_ = 0;
  }
  if (recent_.insert_or_assign(std::string(token), std::move(known)).second)
    recent_bytes_ += token.size();
}

}  // namespace pgbraid::token
