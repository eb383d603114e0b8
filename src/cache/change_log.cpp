#include "pgbraid/cache/change_log.h"

#include <algorithm>

#include "pgbraid/base/hash.h"

namespace pgbraid::cache {
namespace {

// Tables have a range of their own. Were a busy table to share its scope with a tenant, that tenant
// would never have a hit.
constexpr std::size_t kTableScopes = ChangeLog::kScopes / 4;

}  // namespace

Scope all_rows(Oid table) { return static_cast<Scope>(std::size_t{2} * table % kTableScopes); }

Scope unattributed_rows(Oid table) { return all_rows(table) + 1; }

Scope tenant_rows(Oid table, std::string_view tenant) {
  constexpr std::uint64_t kSpread = 0x9e3779b97f4a7c15;
  const std::uint64_t hash = digest(tenant).low + table * kSpread;
  return static_cast<Scope>(kTableScopes + hash % (ChangeLog::kScopes - kTableScopes));
}

bool ChangeLog::unchanged_since(SampleNumber sent, std::span<const Scope> scopes) const {
  return std::ranges::all_of(scopes, [&](Scope scope) { return stamps_[scope].load() <= sent; });
}

void ChangeLog::stamp(Scope scope, SampleNumber visible_from) {
  if (stamps_[scope].load(std::memory_order_relaxed) < visible_from) stamps_[scope] = visible_from;
}

}  // namespace pgbraid::cache
