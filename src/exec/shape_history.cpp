#include "pgbraid/exec/shape_history.h"

#include <algorithm>

namespace pgbraid::exec {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostShapes = 20'000;
constexpr int kRunsToQualify = 3;
constexpr std::size_t kLargestSmallReply = std::size_t{16} << 10;
constexpr Duration kLeastCost = 2us;
constexpr Duration kDearest = 1ms;
constexpr Duration kCostly = 250us;
constexpr Duration kDoubtfulRoundTrip = 300us;
constexpr Duration kTypicallyCostly = 4ms;  // For a shape that is cheap with some of its values.
constexpr Duration kFirstWriteCost = 100us;
constexpr Duration kSlow = 8ms;
constexpr Duration kLong = 25ms;
constexpr Duration kLeastPatience = 5ms;
constexpr Duration kMostPatience = 30ms;
constexpr Duration kFirstBar = 250ms;
constexpr Duration kFirstCustomPlans = 2s;
constexpr Duration kDearestGeneric = 100us;
constexpr Duration kDearestPlanning = 300us;
constexpr int kMostDoubt = 6;
constexpr int kMostStrikes = 8;
// A failure makes a whole group run again, and skip its sequence values. A write may fail once in
// so many runs, and a few times in a row.
constexpr int kRunsPerFailure = 200;
constexpr int kFailuresInARow = 4;
constexpr Duration kStrikesForgotten = 60s;

}  // namespace

void ShapeHistory::BatchRun::clear() {
  shapes.clear();
  generic.clear();
  generic_runs = other_runs = 0;
  forecast = on_server = {};
}

void ShapeHistory::Penalty::impose(Duration first_length, Time now) {
  if (holds(now)) return;
  if (now > until_ + kStrikesForgotten) strikes_ = 0;
  until_ = now + first_length * (1 << strikes_);
  strikes_ = std::min<std::uint8_t>(strikes_ + 1, kMostStrikes);
}

ShapeHistory::Record& ShapeHistory::record_of(Digest shape) {
  if (records_.size() >= kMostShapes && !records_.contains(shape.low)) records_.clear();
  return records_[shape.low];
}

void ShapeHistory::Record::note_server_time(Duration took) {
  on_server = on_server ? std::min(took, *on_server + *on_server / 64) : took;
}

// What seems to be a long round trip may be the time of the quickest statement that has been seen.
// Then only the server's clock can tell, as for a read that has never run alone.
bool ShapeHistory::is_costly(const Record& record) const {
  if (record.typical == Duration::zero() || round_trip_ >= kDoubtfulRoundTrip)
    return record.typical >= kTypicallyCostly || record.on_server.value_or(kCostly) >= kCostly;
  return record.cost >= kCostly || record.typical >= kTypicallyCostly;
}

ShapeHistory::Forecast ShapeHistory::forecast(Digest shape, Time now) const {
  const auto found = records_.find(shape.low);
  if (found == records_.end()) return {};
  const Record& record = found->second;
  const bool quick =
      record.streak >= kRunsToQualify && record.cost <= kDearest && !record.bar.holds(now);
  return {quick ? std::optional(record.cost) : std::nullopt, record.typical >= kLong,
          record.bar.holds(now), true, is_costly(record)};
}

ShapeHistory::Forecast ShapeHistory::forecast_write(Digest shape, Time now) const {
  const auto found = records_.find(shape.low);
  if (found == records_.end()) return {};
  const Record& record = found->second;
  // A write that waits behind others' commits takes long too, and only merging would relieve that.
  const bool quick = record.small_replies >= kRunsToQualify && record.alone < kLong &&
                     record.write_cost <= kDearest && !record.bar.holds(now);
  return {quick ? std::optional(record.write_cost) : std::nullopt,
          !quick && record.typical >= kLong, record.bar.holds(now)};
}

bool ShapeHistory::needs_custom_plans(Digest shape, Time now) const {
  const auto found = records_.find(shape.low);
  return found != records_.end() && found->second.custom_plans.holds(now);
}

// A busy machine makes every batch late, and giving up on them would only add to its load.
Duration ShapeHistory::patience(Duration cost) const {
  return 2 * round_trip_ + cost + std::clamp(6 * batch_time_, kLeastPatience, kMostPatience);
}

void ShapeHistory::ran_alone(Digest shape, Duration took, std::size_t reply_size, Time now) {
  if (took > Duration::zero()) round_trip_ = std::min(round_trip_, took);
  const Duration own = std::max(took - round_trip_, kLeastCost);
  Record& record = record_of(shape);
  const bool first = record.typical == Duration::zero();
  record.typical = first ? own : (3 * record.typical + own) / 4;
  // On a busy machine every lone run waits for a core, and only batching would relieve that.
  record.cost = first ? own : std::min(own, record.cost + record.cost / 256);
  record.alone = first ? own : std::min(own, record.alone + record.alone / 256);
  // A write that was too slow for groups gets another try in the end.
  record.write_cost =
      std::min(own, first ? kFirstWriteCost : record.write_cost - record.write_cost / 1024);
  record.small_replies = reply_size > kLargestSmallReply
                             ? 0
                             : std::min<std::uint8_t>(record.small_replies + 1, kRunsToQualify);
  // One slow run may be the machine's fault, and sending every read singly would slow it further.
  const int step = own < kSlow ? 1 : -1;
  const int streak = reply_size > kLargestSmallReply ? 0 : record.streak + step;
  record.streak = static_cast<std::uint8_t>(std::clamp(streak, 0, 2 * kRunsToQualify));
  if (own >= patience({}) && now - took - last_stall_ < kMostPatience) bar(shape, now);
}

void ShapeHistory::ran_together(const BatchRun& run, Duration took, Time now) {
  batch_time_ += (std::max(took - round_trip_, took / 16) - batch_time_) / 16;
  const double ratio = static_cast<double>(run.on_server.count()) /
                       static_cast<double>(std::max(run.forecast, kLeastCost).count());
  const double factor = ratio < 1 ? (1 + ratio) / 2 : std::min(ratio, run.writes ? 1.25 : 1.03);
  for (const Digest shape : run.shapes) {
    Record& record = record_of(shape);
    Duration& cost = run.writes ? record.write_cost : record.cost;
    cost = std::max(std::chrono::duration_cast<Duration>(cost * factor), kLeastCost);
    record.note_server_time(run.on_server / std::max(run.generic_runs + run.other_runs, 1));
    const int runs = (run.generic_runs + run.other_runs) / static_cast<int>(run.shapes.size());
    record.owed_runs = static_cast<std::uint16_t>(std::max(record.owed_runs - runs, 0));
  }
  judge_plans(run, now);
}

// A generic plan is there to save the planning. If it takes longer than a run that is planned, it
// may have missed a partial index.
void ShapeHistory::judge_plans(const BatchRun& run, Time now) {
  // Each shape is parsed too.
  const auto planned = run.other_runs + static_cast<int>(run.shapes.size());
  Duration each = kDearestGeneric;
  for (const Digest shape : run.generic)
    each = std::max(each, std::min(record_of(shape).alone, kDearest));
  const Duration allowed = run.generic_runs * each + planned * kDearestPlanning;
  int step = run.on_server > allowed ? 1 : -1;
  if (run.on_server > 10 * allowed) step = kMostDoubt / 3;
  for (const Digest shape : run.generic) {
    Record& record = record_of(shape);
    record.doubt = static_cast<std::uint8_t>(std::max(record.doubt + step, 0));
    if (record.doubt < kMostDoubt) continue;
    record.doubt = 0;
    record.custom_plans.impose(kFirstCustomPlans, now);
  }
}

void ShapeHistory::note_failed_write(Digest shape, Time now) {
  Record& record = record_of(shape);
  record.owed_runs += kRunsPerFailure;
  if (record.owed_runs <= kFailuresInARow * kRunsPerFailure) return;
  record.owed_runs -= kRunsPerFailure;
  bar(shape, now);
}

void ShapeHistory::bar(Digest shape, Time now) {
  Record& record = record_of(shape);
  if (record.bar.holds(now)) return;
  record.bar.impose(kFirstBar, now);
  record.custom_plans.impose(kFirstCustomPlans, now);
  record.streak = 0;
}

}  // namespace pgbraid::exec
