#include "pgbraid/admin/stats_collector.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "pgbraid/config/snapshot.h"

namespace pgbraid::admin {
namespace {

// Polling, rather than sleeping out the period, lets a new stats_period take effect at once.
constexpr auto kPeriodCheck = std::chrono::milliseconds(250);

template <typename Rows, typename Key>
void sort_rows(Rows& rows, Key key) {
  std::sort(rows.begin(), rows.end(), [&](auto& a, auto& b) { return key(a) < key(b); });
}

// Rows are large, so their ids are sorted and then each row is moved once.
void sort_by_id(std::vector<stats::ConnectionRow>& rows) {
  std::vector<std::pair<std::uint64_t, stats::ConnectionRow*>> order;
  order.reserve(rows.size());
  for (stats::ConnectionRow& row : rows) order.emplace_back(row.id, &row);
  std::sort(order.begin(), order.end());
  std::vector<stats::ConnectionRow> sorted;
  sorted.reserve(rows.size());
  for (const auto& [id, row] : order) sorted.push_back(std::move(*row));
  rows = std::move(sorted);
}

}  // namespace

StatsCollector::StatsCollector(net::Loop& loop, runtime::Control& control, AddRows add_rows,
                               OnStats on_stats)
    : loop_(loop),
      control_(control),
      add_rows_(std::move(add_rows)),
      on_stats_(std::move(on_stats)),
      timer_(loop, [this] {
        check_period();
        track_recent_load();
      }) {
  timer_.repeat(kPeriodCheck);
}

void StatsCollector::observe(stats::Detail detail, std::function<void(stats::Snapshot)> done) {
  detail.check_servers = detail.check_servers && control_.config()->settings.metrics_check_servers;
  const auto gather = [this, detail, done = std::move(done)] {
    control_.gather(detail, on_loop(loop_, guard_, [this, detail, done](stats::Snapshot snapshot) {
                      complete(snapshot, detail);
                      done(std::move(snapshot));
                    }));
  };
  detail.check_servers ? control_.check_servers(on_loop(loop_, guard_, gather)) : gather();
}

void StatsCollector::track_recent_load() {
  if (loop_.now() < next_load_tick_) return;
  next_load_tick_ = Time::max();
  observe({.tenants = true}, [this](const stats::Snapshot& snapshot) {
    recent_load_.tick(snapshot);
    next_load_tick_ = snapshot.now + rest_after(snapshot, std::chrono::seconds(5));
  });
}

Duration rest_after(const stats::Snapshot& snapshot, Duration least) {
  const auto rows =
      std::ssize(snapshot.databases) + std::ssize(snapshot.pools) + std::ssize(snapshot.tenants);
  return std::max<Duration>(least, std::chrono::milliseconds(rows));
}

void StatsCollector::complete(stats::Snapshot& snapshot, stats::Detail detail) const {
  add_rows_(snapshot, detail);
  averager_.fill(snapshot);
  recent_load_.fill(snapshot);
  snapshot.draining = draining_;
  sort_rows(snapshot.databases, [](auto& row) { return std::tie(row.name); });
  sort_rows(snapshot.users, [](auto& row) { return std::tie(row.name); });
  sort_rows(snapshot.pools, [](auto& row) { return std::tie(row.database, row.user); });
  sort_by_id(snapshot.clients);
  sort_by_id(snapshot.servers);
}

void StatsCollector::check_period() {
  const Duration period = control_.config()->settings.stats_period;
  if (period <= Duration::zero() || loop_.now() - period_start_ < period) return;
  // Periods follow one another without drift, unless whole periods were missed.
  period_start_ = std::max(period_start_ + period, loop_.now() - kPeriodCheck);
  observe({}, [this](const stats::Snapshot& snapshot) {
    const stats::Figures averages = averager_.since_tick(snapshot);
    averager_.tick(snapshot);
    on_stats_(stats::stats_line(averages));
  });
}

}  // namespace pgbraid::admin
