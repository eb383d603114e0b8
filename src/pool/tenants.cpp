#include "pgbraid/pool/tenants.h"

#include <utility>

namespace pgbraid::pool {
namespace {

// A cache keeps its tenants from being replaced, so all caches together stay under the capacity.
constexpr std::size_t kCachedTenants = 10'000;
constexpr std::size_t kVacancyTries = 64;

absl::string_view key_of(std::string_view name) {
  return {name.data(), std::min(name.size(), Tenants::kMaxName)};
}

}  // namespace

void Tenants::set_rules(TenantRules rules) {
  const std::lock_guard lock(mutex_);
  rules_ = std::move(rules);
  for (const TenantRef& tenant : tenants_) tenant->set_rule(rule_for(tenant->name()));
  ++version_;
}

const TenantRule& Tenants::rule_for(std::string_view name) const {
  const auto found = rules_.named.find(key_of(name));
  return found != rules_.named.end() ? found->second : rules_.fallback;
}

TenantRef Tenants::find(std::string_view name) {
  const std::lock_guard lock(mutex_);
  if (const std::string& group = rule_for(name).group; !group.empty()) name = group;
  const auto key = key_of(name);
  if (const auto found = index_.find(key); found != index_.end()) return tenants_[found->second];
  const std::size_t place = vacancy();
  TenantRef& tenant = tenants_[place] = std::make_shared<Tenant>(std::string(key));
  tenant->set_rule(rule_for(name));
  index_.emplace(tenant->name(), place);
  return tenant;
}

// If none is found the table grows, which the number of references from outside bounds.
std::size_t Tenants::vacancy() {
  for (std::size_t tries = 0; tenants_.size() >= capacity_ && tries < kVacancyTries; ++tries) {
    hand_ = (hand_ + 1) % tenants_.size();
    const TenantRef& tenant = tenants_[hand_];
    if (tenant.use_count() > 1 || tenant->paused()) continue;
    index_.erase(tenant->name());
    return hand_;
  }
  tenants_.emplace_back();
  return tenants_.size() - 1;
}

std::vector<TenantRef> Tenants::all() const {
  const std::lock_guard lock(mutex_);
  return tenants_;
}

const TenantRef& TenantCache::find(std::string_view name) {
  if (const auto version = tenants_->version(); version != version_) {
    version_ = version;
    known_.clear();
  }
  const auto key = key_of(name);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  if (known_.size() >= kCachedTenants) known_.clear();
  return known_.emplace(std::string(key), tenants_->find(name)).first->second;
}

}  // namespace pgbraid::pool
