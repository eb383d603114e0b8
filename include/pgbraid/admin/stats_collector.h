#pragma once

#include <functional>
#include <string>

#include "pgbraid/admin/on_loop.h"
#include "pgbraid/io/timer.h"
#include "pgbraid/runtime/control.h"
#include "pgbraid/stats/averager.h"
#include "pgbraid/stats/recent_load.h"

namespace pgbraid::admin {

// Produces the statistics for the console, HTTP and the log. It adds the console's rows and the
// averages to the proxy's snapshot, and sorts the rows. It may be used only on its loop's thread.
class StatsCollector {
 public:
  using AddRows = std::function<void(stats::Snapshot&, stats::Detail)>;
  using OnStats = std::function<void(const std::string& line)>;

  StatsCollector(net::Loop& loop, runtime::Control& control, AddRows add_rows, OnStats on_stats);

  // Calls `done` in a later turn.
  void observe(stats::Detail detail, std::function<void(stats::Snapshot)> done);

  void begin_draining() { draining_ = true; }

 private:
  void complete(stats::Snapshot& snapshot, stats::Detail detail) const;
  void check_period();
  void track_recent_load();

  net::Loop& loop_;
  runtime::Control& control_;
  AddRows add_rows_;
  OnStats on_stats_;
  Time period_start_ = Clock::now();
  stats::Averager averager_{period_start_};
  stats::RecentLoad recent_load_{period_start_};
  Time next_load_tick_ = period_start_;
  bool draining_ = false;
  io::Timer timer_;
  CallbackGuard guard_ = make_callback_guard();
};

// How long to rest before gathering such a snapshot again: `least`, or more if it is very large.
[[nodiscard]] Duration rest_after(const stats::Snapshot& snapshot, Duration least);

}  // namespace pgbraid::admin
