#include "pgbraid/pool/headroom.h"

#include "pgbraid/pool/tenant.h"

namespace pgbraid::pool {
namespace {

constexpr Duration kLately = std::chrono::milliseconds(50);
// A stream that has gone on for kStreamSeen of a wait may pause for kStreamBreak, as it does on a
// busy machine. Long work that took the last connection then would not soon give it back.
constexpr Duration kStreamSeen = std::chrono::milliseconds(10);
constexpr Duration kStreamBreak = std::chrono::milliseconds(250);
constexpr Duration kLongestInterval = std::chrono::seconds(1);
// Shared records are rewritten only when this stale, which keeps their cache lines shared.
constexpr Duration kStale = std::chrono::milliseconds(5);
// A burst counts as loud for this long, by when its time has begun to count.
constexpr Duration kBurstCredit = std::chrono::milliseconds(50);
// A tenant is loud with a load of a tenth of a backend (ten times the floor: ln 10) that is also
// a quarter of the loudest tenant's (ln 4).
constexpr Duration kLoudLead = Tenant::kDecayTime * 23 / 10;
constexpr Duration kNearLoudest = Tenant::kDecayTime * 14 / 10;

}  // namespace

void Headroom::Arrivals::note(Time now) {
  const Time before = last_;
  if (before >= now - kStale) return;
  last_ = now;
  if (before > now - kLately) last_in_stream_ = now;
  if (before < now - kLongestInterval) return;
  // Random arrivals often leave a gap of a few times the last one.
  const Time until = now + std::min(4 * (now - before), kLongestInterval);
  if (until > expected_until_.load()) expected_until_ = until;
}

bool Headroom::Arrivals::expected(bool heavy_work_moves, Time since, Time now) const {
  return last() > now - kLately ||
         last_in_stream_.load() > std::max(since + kStreamSeen, now - kStreamBreak) ||
         (heavy_work_moves && now < expected_until_.load());
}

bool Headroom::loud(const Tenant& tenant, Time now) {
  const Time virtual_time = tenant.virtual_time();
  const Duration least = typical_.loud_lead(kLoudLead);
  if (virtual_time < now + least) return false;
  const Time loudest = loudest_;
  if (virtual_time - kStale > loudest) loudest_ = virtual_time;
  // Among many loud tenants, one that is louder still does not make the others quiet.
  return typical_.median_lead() >= kLoudLead || virtual_time + kNearLoudest > loudest;
}

bool Headroom::moves(Gate gate, Time now) const {
  return finished_at_[index(gate)].load() > now - kLately;
}

void Headroom::note_finished(Gate gate, Time now) {
  std::atomic<Time>& finished_at = finished_at_[index(gate)];
  if (gate != Gate::kNone && finished_at.load() < now - kStale) finished_at = now;
}

void Headroom::note_short_waiter(bool waited, bool waits, Time now) {
  if (waits) short_work_.note(now);
  if (waits != waited) workers_with_short_waiters_ += waits ? 1 : -1;
}

void Headroom::observe(const Waiter& waiter, const Tenant* tenant, Time now) {
  if (!waiter.long_running) short_work_.note(now);
  if (tenant == nullptr || loud(*tenant, now)) return;
  const bool second =
      quiet_[0].tenant != tenant &&
      (quiet_[1].tenant == tenant || quiet_[1].arrivals.last() < quiet_[0].arrivals.last());
  QuietTenant& seen = quiet_[second ? 1 : 0];
  if (seen.arrivals.last() >= now - kStale) return;
  seen.tenant = tenant;
  seen.arrivals.note(now);
}

Headroom::Verdict Headroom::judge(bool long_running, Tenant* tenant, int size, Time since,
                                  Time now) {
  const bool moving = moves(long_running ? Gate::kLong : Gate::kLoud, now);
  const bool near_short =
      long_running && (workers_with_short_waiters_ > 0 || short_work_.expected(moving, since, now));
  if (tenant == nullptr) return {long_running ? Gate::kLong : Gate::kNone, near_short};
  // A burst takes connections before it has used any time.
  const int active = tenant->active();
  if (size > 0 && active >= std::max(2, size / 2))
    tenant->raise_virtual_time(now + typical_.loud_lead(kLoudLead) + kBurstCredit);
  const bool is_loud = loud(*tenant, now);
  const bool near_quiet =
      is_loud && std::ranges::any_of(quiet_, [&](const QuietTenant& seen) {
        return seen.tenant != tenant && seen.arrivals.expected(moving, since, now);
      });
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
