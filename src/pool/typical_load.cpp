#include "pgbraid/pool/typical_load.h"

#include <algorithm>
#include <cmath>

#include "pgbraid/pool/tenant.h"

namespace pgbraid::pool {
namespace {

// A period lasts until it has enough tenants, within these bounds.
constexpr Duration kShortestPeriod = Tenant::kDecayTime / 2;
constexpr Duration kLongestPeriod = 4 * Tenant::kDecayTime;
constexpr std::size_t kLeastSamples = 8;
constexpr std::size_t kMostSamples = 1024;
constexpr std::size_t kLeastSamplesForSpread = 50;
constexpr int kPeriodsToBeEqualAgain = 3;

// How far chance may move a load, if transactions that each add `increment` arrive at random. It is
// about four standard deviations.
double chance_around(double load, double increment) { return 3 * std::sqrt(load * increment); }

}  // namespace

void TypicalLoad::observe(Tenant& tenant, Time now) {
  const bool sampled = tenant.sampled_at_.load(std::memory_order_relaxed) >= period_start_.load();
  if (sampled && now < period_end_.load()) return;
  tenant.sampled_at_.store(now, std::memory_order_relaxed);
  const std::lock_guard lock(mutex_);
  if (now >= period_end_.load()) end_period(now);
  if (samples_.size() == kMostSamples) return;
  // A new tenant is taken to be like the last one seen.
  if (const double increment = tenant.usual_increment(); increment > 0) last_increment_ = increment;
  const double load = tenant.load(now);
  const double demand = tenant.waiting() > 0 ? load + last_increment_ : load;
  samples_.push_back({load, demand, last_increment_, tenant.weight()});
  if (samples_.size() == kLeastSamples) period_end_ = period_start_.load() + kShortestPeriod;
}

double TypicalLoad::quantile(double Sample::* field, std::size_t tenths) {
  const auto nth = samples_.begin() + static_cast<std::ptrdiff_t>(samples_.size() * tenths / 10);
  std::ranges::nth_element(samples_, nth, {}, field);
  return (*nth).*field;
}

// Whether a tenth of the tenants are further above the median than chance would put equals.
// Ordering them by load draws their loads together, so it takes less to stay unequal, and a request
// that a tenant still waits for then counts too.
bool TypicalLoad::are_unequal() {
  if (samples_.size() < kLeastSamplesForSpread) return false;
  const bool ordered = unequal_for_ > 0;
  const auto measure = ordered ? &Sample::demand : &Sample::load;
  const double median = quantile(measure, 5);
  const double increment = quantile(&Sample::increment, 5);
  const double by_chance =
      std::max({median + 0.6 * chance_around(median, increment), 1.25 * increment, 1.5});
  return quantile(measure, 9) > by_chance + (ordered ? 0 : increment / 2);
}

void TypicalLoad::end_period(Time now) {
  unequal_for_ = are_unequal() ? kPeriodsToBeEqualAgain : std::max(unequal_for_ - 1, 0);
  const bool had_band = band_.has_value();
  band_.reset();
  light_ = Duration{};
  if (unequal_for_ == 0 && samples_.size() >= kLeastSamples &&
      now < period_end_.load() + kLongestPeriod) {
    const double median = quantile(&Sample::load, 5);
    const double increment = quantile(&Sample::increment, 5);
    const double chance = chance_around(median, increment);
    // Tenants that work in bursts are mostly sampled at their lowest, so this looks higher up.
    const double tiny = std::min(quantile(&Sample::load, 8) / 8, median);
    band_ = {Tenant::lead_of(std::max(median - chance, tiny)), Tenant::lead_of(median),
             Tenant::lead_of(median + chance + 4 * increment), quantile(&Sample::weight, 5)};
    light_ = std::min(band_->low, Tenant::lead_of(std::max(median / 4, tiny)));
  }
  median_ = band_.value_or(Band{}).median;
  high_ = band_.value_or(Band{}).high;
  if (had_band || band_) ++version_;
  samples_.clear();
  period_start_ = now;
  period_end_ = now + kLongestPeriod;
}

std::optional<TypicalLoad::Band> TypicalLoad::band() const {
  const std::lock_guard lock(mutex_);
  return band_;
}

// If the typical tenant is loud, every tenant is, but for those whose load is below the band. If it
// is not, only those above the band can be.
Duration TypicalLoad::loud_lead(Duration otherwise) const {
  return median_.load() >= otherwise ? light_.load() : std::max(high_.load(), otherwise);
}

}  // namespace pgbraid::pool
