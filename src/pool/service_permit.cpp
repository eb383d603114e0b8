#include "pgbraid/pool/service_permit.h"

#include "pgbraid/pool/pool.h"

namespace pgbraid::pool {

std::unique_ptr<ServicePermit> ServicePermit::take(const Pool& pool) {
  auto permit = std::make_unique<ServicePermit>();
  for (const auto& cap : pool.state.caps) {
    permit->caps_.push_back(cap);
    const int services = ++cap->services_;
    const int limit = cap->limit();
    if (limit > 0 && services > limit - std::max(1, limit / 5)) return nullptr;
  }
  return permit;
}

bool ServicePermit::fill_a_cap(const Pool& pool) {
  return std::ranges::any_of(pool.state.caps, [](const auto& cap) {
    const int limit = cap->limit();
    return limit > 0 && cap->services_ >= limit && cap->used() >= limit;
  });
}

ServicePermit::~ServicePermit() {
  for (const auto& cap : caps_) --cap->services_;
}

}  // namespace pgbraid::pool
