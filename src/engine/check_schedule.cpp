#include "pgbraid/engine/check_schedule.h"

#include <algorithm>

namespace pgbraid::engine {
namespace {

using namespace std::chrono_literals;

// A row costs the server about half a microsecond. Going by rows, and not by the time that a check
// took, keeps a distant or busy server from making a small catalog's snapshot last longer.
constexpr Duration kRoutineRestPerRow = 80us;
constexpr Duration kChangeRestPerRow = 4us;
constexpr Duration kLeastRoutineInterval = 1s;
constexpr Duration kLeastDoubtRest = 250ms;
constexpr Duration kLeastChangeRest = 20ms;
constexpr Duration kRestAfterFailure = 1s;
constexpr Duration kRestAfterRefusal = 60s;
// While clients are active, steps and building take a quarter of the time.
constexpr int kRestFactor = 3;
constexpr Duration kLongestRestAfterStep = 50ms;

Duration routine_interval(std::size_t rows) {
  return std::max(kLeastRoutineInterval, kRoutineRestPerRow * static_cast<Duration::rep>(rows));
}

}  // namespace

bool CheckSchedule::due(Time now, Urgency urgency) const {
  if (urgency == Urgency::kChange) return now >= change_.load();
  return now >= (urgency == Urgency::kDoubt ? doubt_ : routine_).load();
}

void CheckSchedule::set_all(Time next) { routine_ = doubt_ = change_ = next; }

void CheckSchedule::note_step(Time began, Time now) {
  set_all(now + std::min(kRestFactor * (now - began), kLongestRestAfterStep));
}

void CheckSchedule::note_check(Time began, Time now, std::size_t rows, Duration building) {
  const Duration rest =
      std::max(kLeastChangeRest,
               kChangeRestPerRow * static_cast<Duration::rep>(rows) + kRestFactor * building);
  const Time routine = std::max(began + routine_interval(rows), now + kLeastChangeRest);
  routine_ = routine;
  change_ = std::min(routine, now + rest);
  doubt_ = std::min(routine, now + std::max(rest, kLeastDoubtRest));
}

void CheckSchedule::note_failure(Time now, bool refused) {
  set_all(now + (refused ? kRestAfterRefusal : kRestAfterFailure));
}

// Half an interval is left for the next check to be started and answered.
Time CheckSchedule::expiry(Time began, Time now, std::size_t rows) {
  const Duration interval = routine_interval(rows);
  return std::max(began + interval, now) + interval / 2;
}

}  // namespace pgbraid::engine
