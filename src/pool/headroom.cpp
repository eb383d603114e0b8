#include "pgbraid/pool/headroom.h"

#include "pgbraid/pool/tenant.h"

namespace pgbraid::pool {
namespace {

constexpr Duration kLately = std::chrono::seconds(5);
// Shared records are rewritten only when this stale, which keeps their cache lines shared.
constexpr Duration kStale = std::chrono::milliseconds(50);
// A tenant is loud with a load of a tenth of a backend (ten times the floor: ln 10) that is also
// a quarter of the loudest tenant's (ln 4).
constexpr Duration kLoudMark = Tenant::kMemory * 23 / 10;
constexpr Duration kNearLoudest = Tenant::kMemory * 14 / 10;

}  // namespace

bool Headroom::loud(const Tenant& tenant, Time now) {
  const Time mark = tenant.mark();
  if (mark < now + kLoudMark) return false;
  const Time loudest = loudest_;
  if (mark - kStale > loudest) loudest_ = mark;
  return mark + kNearLoudest > loudest;
}

bool Headroom::quiet_besides(const Tenant& tenant, Time now) const {
  return std::any_of(quiet_.begin(), quiet_.end(), [&](const Sighting& seen) {
    return seen.tenant != &tenant && seen.at.load() > now - kLately;
  });
}

void Headroom::observe(const Waiter& waiter, const Tenant* tenant, Time now) {
  if (!waiter.long_running && short_seen_.load() < now - kStale) short_seen_ = now;
  if (tenant == nullptr || loud(*tenant, now)) return;
  const bool second = quiet_[0].tenant != tenant &&
                      (quiet_[1].tenant == tenant || quiet_[1].at.load() < quiet_[0].at.load());
  Sighting& seen = quiet_[second ? 1 : 0];
  if (seen.at.load() >= now - kStale) return;
  seen.tenant = tenant;
  seen.at = now;
}

Headroom::Verdict Headroom::judge(bool long_running, Tenant* tenant, int size, Time now) {
  const bool near_short = long_running && short_seen_.load() > now - kLately;
  if (tenant == nullptr) return {long_running ? Gate::kLong : Gate::kNone, near_short};
  // A burst takes members before it has used any time.
  const int active = tenant->active();
  if (size > 0 && active >= std::max(2, size / 2)) tenant->raise_mark(now + kLoudMark + kStale);
  const bool is_loud = loud(*tenant, now);
  const bool near_quiet = is_loud && quiet_besides(*tenant, now);
  if (long_running) return {Gate::kLong, near_short || near_quiet};
  return {is_loud || active > 0 ? Gate::kLoud : Gate::kNone, near_quiet};
}

bool Headroom::has_room(Gate gate, int size) const {
  return gate == Gate::kNone || size == 0 || inside_[index(gate)] < size - headroom(size);
}

bool Headroom::enter(Gate gate, int size) {
  if (gate == Gate::kNone) return true;
  std::atomic<int>& inside = inside_[index(gate)];
  int count = inside;
  do {
    if (size > 0 && count >= size - headroom(size)) return false;
  } while (!inside.compare_exchange_weak(count, count + 1));
  return true;
}

void Headroom::leave(Gate gate) {
  if (gate != Gate::kNone) --inside_[index(gate)];
}

}  // namespace pgbraid::pool
