#include "pgbraid/batch/history.h"

#include <algorithm>

namespace pgbraid::batch {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostShapes = 20'000;
constexpr int kRunsToQualify = 3;
constexpr std::size_t kLargestSmallReply = std::size_t{16} << 10;
constexpr Duration kLeastCost = 2us;
constexpr Duration kDearest = 1ms;
constexpr Duration kSlow = 8ms;
constexpr Duration kLong = 25ms;
constexpr Duration kLeastPatience = 5ms;
constexpr Duration kMostPatience = 30ms;
constexpr Duration kFirstBar = 250ms;
constexpr int kMostStrikes = 8;
constexpr Duration kStrikesForgotten = 60s;

}  // namespace

History::Record& History::record_of(Digest shape) {
  if (records_.size() >= kMostShapes && !records_.contains(shape.low)) records_.clear();
  return records_[shape.low];
}

History::Forecast History::forecast(Digest shape, Time now) const {
  const auto found = records_.find(shape.low);
  if (found == records_.end()) return {};
  const Record& record = found->second;
  const bool quick =
      record.streak >= kRunsToQualify && record.cost <= kDearest && now >= record.barred_until;
  return {quick ? std::optional(record.cost) : std::nullopt, record.typical >= kLong,
          now < record.barred_until};
}

// A busy machine makes every batch late, and giving up on them would only add to its load.
Duration History::patience(Duration cost) const {
  return 2 * round_trip_ + cost + std::clamp(6 * batch_time_, kLeastPatience, kMostPatience);
}

void History::ran_alone(Digest shape, Duration took, std::size_t reply_size, Time now) {
  if (took > Duration::zero()) round_trip_ = std::min(round_trip_, took);
  const Duration own = std::max(took - round_trip_, kLeastCost);
  Record& record = record_of(shape);
  const bool first = record.typical == Duration::zero();
  record.typical = first ? own : (3 * record.typical + own) / 4;
  record.cost = first ? own : std::min(own, record.cost + record.cost / 8);
  // One slow run may be the machine's fault, and sending every read singly would slow it further.
  const int step = own < kSlow ? 1 : -1;
  const int streak = reply_size > kLargestSmallReply ? 0 : record.streak + step;
  record.streak = static_cast<std::uint8_t>(std::clamp(streak, 0, 2 * kRunsToQualify));
  if (own >= patience({}) && now - took - last_stall_ < kMostPatience) bar(shape, now);
}

void History::ran_together(std::span<const Digest> shapes, Duration forecast, Duration took) {
  const Duration own = std::max(took - round_trip_, took / 16);
  batch_time_ += (own - batch_time_) / 16;
  const double ratio = static_cast<double>(own.count()) /
                       static_cast<double>(std::max(forecast, kLeastCost).count());
  const double factor = ratio < 1 ? (1 + ratio) / 2 : std::min(ratio, 1.03);
  for (const Digest shape : shapes) {
    Record& record = record_of(shape);
    record.cost = std::max(std::chrono::duration_cast<Duration>(record.cost * factor), kLeastCost);
  }
}

void History::bar(Digest shape, Time now) {
  Record& record = record_of(shape);
  if (now < record.barred_until) return;
  if (now > record.barred_until + kStrikesForgotten) record.strikes = 0;
  record.barred_until = now + kFirstBar * (1 << record.strikes);
  record.strikes = std::min<std::uint8_t>(record.strikes + 1, kMostStrikes);
  record.streak = 0;
}

}  // namespace pgbraid::batch
