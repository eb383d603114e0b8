#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string_view>

#include "pgbraid/admin/admin.h"
#include "pgbraid/admin/stats_collector.h"
#include "pgbraid/net/stream.h"
#include "pgbraid/runtime/control.h"

namespace pgbraid::admin {

// Owns the connections to the database "pgbouncer", and carries out their commands. It may be used
// only on its loop's thread.
class Console {
 public:
  Console(net::Loop& loop, runtime::Control& control, StatsCollector& collector,
          ProcessHooks process);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  void adopt(std::unique_ptr<net::Stream> detached, runtime::ConsoleLogin login);
  // Stops that connection's wait, if it is in one. A global pause or a suspension is undone.
  void cancel(std::string_view key);

  // Adds the console's own database, pool and clients.
  void add_rows(stats::Snapshot& snapshot, stats::Detail detail) const;
  [[nodiscard]] std::size_t size() const { return connections_.size(); }

  // For an upgrade; see Admin.
  [[nodiscard]] bool operation_under_way() const;
  void hold(bool held);
  [[nodiscard]] ReleasedConsoles release();

 private:
  class Connection;

  net::Loop& loop_;
  runtime::Control& control_;
  StatsCollector& collector_;
  ProcessHooks process_;
  stats::Counters counters_;
  bool held_ = false;
  std::map<std::uint64_t, std::unique_ptr<Connection>> connections_;  // By id.
};

}  // namespace pgbraid::admin
