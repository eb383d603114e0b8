#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/pool/tenant.h"

namespace pgbraid::pool {

struct TenantRules {
  TenantRule fallback;  // The `*` line.
  absl::flat_hash_map<std::string, TenantRule> named;
};

// The tenants of one database. Safe on any thread; workers look up through a TenantCache.
class Tenants {
 public:
  // Longer names count as their first so many bytes.
  static constexpr std::size_t kMaxName = 256;

  // At `capacity`, a new tenant replaces one that is not paused and that nobody refers to.
  explicit Tenants(std::size_t capacity = 100'000) : capacity_(capacity) {}

  void set_rules(TenantRules rules);
  // Changes with the rules. A TenantRef from an earlier version may be of the wrong group.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  // The tenant of that name, or its group; created if need be.
  [[nodiscard]] TenantRef find(std::string_view name);
  // Call Tenant::figures on these, on any thread.
  [[nodiscard]] std::vector<TenantRef> all() const;

 private:
  [[nodiscard]] const TenantRule& rule_for(std::string_view name) const;
  [[nodiscard]] std::size_t vacancy();

  const std::size_t capacity_;
  std::atomic<std::uint64_t> version_ = 0;
  mutable std::mutex mutex_;  // Guards the rest.
  TenantRules rules_;
  std::vector<TenantRef> tenants_;
  absl::flat_hash_map<absl::string_view, std::size_t> index_;  // Keys point into the tenants.
  std::size_t hand_ = 0;
};

// One worker's view of a Tenants: no lock and no allocation for a name it has seen lately.
class TenantCache {
 public:
  explicit TenantCache(std::shared_ptr<Tenants> tenants) : tenants_(std::move(tenants)) {}

  // The reference lasts until the next call; copy it into Waiter::tenant.
  [[nodiscard]] const TenantRef& find(std::string_view name);

 private:
  std::shared_ptr<Tenants> tenants_;
  std::uint64_t version_ = 0;
  absl::flat_hash_map<std::string, TenantRef> known_;
};

}  // namespace pgbraid::pool
