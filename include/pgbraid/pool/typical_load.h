#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "pgbraid/pool/limits.h"

namespace pgbraid::pool {

class Tenant;

// The load of a pool's median tenant, while it has many. Chance alone makes the loads of equal
// tenants differ, and ordering them by it would give the unlucky ones long waits. So tenants whose
// load is within chance of the median are served in order of arrival. Safe on any thread.
class TypicalLoad {
 public:
  // The range of loads that count as typical. Each is given as a lead; see Tenant.
  struct Band {
    Duration low{};
    Duration median{};
    Duration high{};
    double weight = 1;  // Of the median tenant. Any other weight is meant to make a difference.
  };

  // Notes a request. Each tenant counts once in a period, however many it makes.
  void observe(Tenant& tenant, Time now);
  // Nothing while there are too few tenants to tell, or their loads differ by more than chance.
  [[nodiscard]] std::optional<Band> band() const;
  // Changes with the band, and is cheaper to read.
  [[nodiscard]] std::uint64_t version() const { return version_; }
  // Zero while there is no band.
  [[nodiscard]] Duration median_lead() const { return median_; }
  // The least lead at which a tenant may count as loud. With few tenants that is `otherwise`.
  // A loud tenant always queues behind one that is not.
  [[nodiscard]] Duration loud_lead(Duration otherwise) const;

 private:
  struct Sample {
    double load;
    // With one more transaction, if any is waiting. Equal tenants' queues differ too much by chance
    // for their lengths to count.
    double demand;
    double increment;  // What one of its transactions adds to its load.
    double weight;
  };

  [[nodiscard]] double quantile(double Sample::* field, std::size_t tenths);
  [[nodiscard]] bool are_unequal();
  void end_period(Time now);

  std::atomic<std::uint64_t> version_ = 0;
  std::atomic<Time> period_start_{kLongAgo};
  std::atomic<Time> period_end_{kLongAgo};
  // Copies of the band's figures, which are zero while there is none.
  std::atomic<Duration> light_{};
  std::atomic<Duration> median_{};
  std::atomic<Duration> high_{};

  mutable std::mutex mutex_;  // Guards the rest.
  std::optional<Band> band_;
  double last_increment_ = 0;
  int unequal_for_ = 0;  // For this many more periods, there is no band.
  std::vector<Sample> samples_;
};

}  // namespace pgbraid::pool
