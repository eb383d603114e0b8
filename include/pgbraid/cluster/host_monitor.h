#pragma once

#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pgbraid/cluster/host_probe.h"
#include "pgbraid/engine/target.h"
#include "pgbraid/io/timer.h"

namespace pgbraid::cluster {

// What a monitor leaves to the next one of the same hosts.
struct HostFindings {
  routing::PrimaryHistory history;
  std::vector<std::size_t> down;  // No primary is chosen until every other host has been heard.
};

// Polls each host of a database for its role and WAL position, and publishes the result to every
// worker. It has a connection of its own to each host, so a full pool cannot delay it.
class HostMonitor final : private HostProbe::Observer {
 public:
  HostMonitor(engine::Worker& worker, const engine::Target& target, const HostFindings& earlier);

  [[nodiscard]] HostFindings findings() const;
  // Forgets what it has found itself, and goes on from these.
  void start_from(const HostFindings& earlier);
  // Names a user to try on the hosts that are refusing the monitor.
  void offer_user(const std::string& user);
  // Disconnects for a moment, so that the database can be dropped or copied. The known primary
  // stays.
  void vacate();

 private:
  struct HostRecord {
    // As of its last sample or failed login. A connection that merely broke leaves it as it was.
    routing::Role role = routing::Role::kUnknown;
    bool serves_reads = false;       // It was a standby when it last answered.
    std::set<std::string> warnings;  // Logged since its role changed or its connection broke.
    bool position_error_logged = false;
  };

  void on_sample(HostProbe& probe, const routing::Sample& sample) override;
  void on_outage(HostProbe& probe, HostProbe::Outage outage, const std::string& why) override;
  void on_refusal(HostProbe& probe, const routing::HostRefusal& refusal) override;

  void renew_pools(const HostProbe& probe, routing::Role role);
  void write_marker(HostProbe& primary);
  void check_marker(HostProbe& standby);
  void on_topology_changed();
  void publish();
  void announce_primary();
  void close_servers(std::size_t host, const char* why);
  [[nodiscard]] std::string describe(std::size_t host) const;
  // Logs what is wrong with a host, unless that has been said already.
  void warn(std::size_t host, const std::string& what);

  engine::Worker& worker_;
  std::shared_ptr<engine::SharedDatabase> database_;
  config::DatabasePtr config_;
  routing::Topology topology_;
  std::vector<HostRecord> records_;
  std::pair<std::optional<std::size_t>, bool> announced_;  // The primary, and whether contested.
  std::optional<std::size_t> last_primary_;
  Time next_marker_;
  std::list<HostProbe> probes_;
  io::Timer timer_;
};

}  // namespace pgbraid::cluster
