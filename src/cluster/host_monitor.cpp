#include "pgbraid/cluster/host_monitor.h"

#include <fmt/format.h>

#include <random>

#include "pgbraid/cluster/services.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/log/log.h"

namespace pgbraid::cluster {
namespace {

using namespace std::chrono_literals;

// After a write, a tenant's reads stay on the primary for one or two of kReplicaPeriod.
constexpr Duration kReplicaPeriod = 50ms;
constexpr Duration kRolePeriod = 250ms;
// These bound the transaction ids that a flapping standby costs, and the errors in a server's log.
constexpr Duration kMarkerSpacing = 500ms;
constexpr Duration kRefusedMarkerRetry = 1min;
// Time for DROP DATABASE to take its lock, which then keeps new connections out.
constexpr Duration kVacancy = 2s;
// An error's text may differ each time, and a host may go on failing for ever.
constexpr std::size_t kMostRememberedWarnings = 64;

// A sample follows at once, before other sessions can leave unflushed WAL behind this commit too.
void flush_wal(HostProbe& primary) {
  for (const std::string_view text : routing::kFlushWal)
    primary.connection()->query(std::string(text));
  primary.tick(Clock::now());
}

}  // namespace

HostMonitor::HostMonitor(engine::Worker& worker, const engine::Target& target,
                         const HostFindings& earlier)
    : worker_(worker),
      database_(target.database().shared),
      config_(target.database().layout().config),
      topology_(target.pools().size(), config_->replica_max_lag),
      records_(target.pools().size()),
      timer_(worker.loop(), [this] {
        for (HostProbe& probe : probes_) probe.tick(Clock::now());
      }) {
  using Detail = routing::Sampler::Detail;
  const Detail detail = config_->replica_reads ? Detail::kReplicas : Detail::kFailover;
  for (const auto& pool : target.pools())
    probes_.emplace_back(pool, detail, static_cast<Observer&>(*this));
  start_from(earlier);
  timer_.repeat(config_->replica_reads ? kReplicaPeriod : kRolePeriod);
  for (HostProbe& probe : probes_) probe.tick(Clock::now());
}

HostFindings HostMonitor::findings() const {
  HostFindings found{topology_.history(), {}};
  for (std::size_t host = 0; host < records_.size(); ++host) {
    const routing::TopologyView::Host& seen = topology_.view().hosts[host];
    if (seen.role == routing::Role::kDown && !seen.refusal) found.down.push_back(host);
  }
  return found;
}

void HostMonitor::start_from(const HostFindings& earlier) {
  topology_ = routing::Topology(records_.size(), config_->replica_max_lag, earlier.history);
  last_primary_ = earlier.history.host();
  for (const std::size_t host : earlier.down) topology_.observe_down(host);
  publish();  // The view that an earlier monitor published may be long out of date.
}

void HostMonitor::offer_user(const std::string& user) {
  for (HostProbe& probe : probes_) probe.offer_user(user);
}

void HostMonitor::vacate() {
  for (HostProbe& probe : probes_) {
    probe.suspend(kVacancy);
    topology_.observe_refusal(probe.host(), {});
  }
  on_topology_changed();
}

void HostMonitor::on_sample(HostProbe& probe, const routing::Sample& sample) {
  const std::size_t host = probe.host();
  HostRecord& record = records_[host];
  record.serves_reads = sample.in_recovery;
  topology_.observe(host, sample);
  renew_pools(probe, sample.in_recovery ? routing::Role::kReplica : routing::Role::kPrimary);
  on_topology_changed();

  if (!probe.position_error().empty() && !std::exchange(record.position_error_logged, true)) {
    log::warning("{} does not tell its WAL position, so {}: {}", describe(host),
                 sample.in_recovery ? "it serves no reads" : "all reads go to the primary",
                 probe.position_error());
  }
  if (const std::string_view why = topology_.objection(host); !why.empty()) {
    if (!sample.in_recovery && topology_.view().primary)
      warn(host, "should be stopped or made a standby: there is more than one primary");
    return warn(host, fmt::format("is not used: {}", why));
  }
  if (probe.connection() == nullptr) return;
  if (sample.in_recovery) return check_marker(probe);
  if (topology_.view().primary != host) return;
  if (topology_.needs_marker() && Clock::now() >= next_marker_) return write_marker(probe);
  if (topology_.take_flush_request()) flush_wal(probe);
}

void HostMonitor::on_outage(HostProbe& probe, HostProbe::Outage outage, const std::string& why) {
  using enum HostProbe::Outage;
  const std::size_t host = probe.host();
  HostRecord& record = records_[host];
  if (outage != kLate) {
    if (record.role != routing::Role::kDown && outage == kBroken) record.warnings.clear();
    warn(host, "is unreachable: " + why);
  }
  if (outage == kUnreachable || outage == kSilent) record.role = routing::Role::kDown;
  // Reads that hang on a replica are then sent to the primary.
  if (outage == kSilent && std::exchange(record.serves_reads, false))
    close_servers(host, "the replica does not answer");
  topology_.observe_down(host);
  on_topology_changed();
}

void HostMonitor::on_refusal(HostProbe& probe, const routing::HostRefusal& refusal) {
  warn(probe.host(), fmt::format("refuses the monitor as {}: {}", refusal.user, refusal.message));
  topology_.observe_refusal(probe.host(), refusal);
  on_topology_changed();
}

// When a host has returned or changed its role, the logins that it refused, and what its backends
// reported, are out of date.
void HostMonitor::renew_pools(const HostProbe& probe, routing::Role role) {
  HostRecord& record = records_[probe.host()];
  const routing::Role was = std::exchange(record.role, role);
  if (was == role) return;
  record.warnings.clear();
  // A host that refuses the monitor might not let the pools replace the backends that they have.
  if (was == routing::Role::kUnknown || probe.connection() == nullptr) return;
  for (const auto& pool : worker_.shared().registry.pools(database_.get())) {
    const bool failing = !pool->pool->login_error().empty();
    if (pool->host == static_cast<int>(probe.host()) && (failing || was == routing::Role::kReplica))
      pool->reconnect();
  }
}

void HostMonitor::write_marker(HostProbe& primary) {
  const Time requested = Clock::now();
  next_marker_ = requested + kMarkerSpacing;
  auto marker = std::make_shared<routing::WalMarker>(std::random_device()());
  primary.connection()->query(
      marker->write_query(),
      [this, host = primary.host(), marker, requested](const SideConnection::Answer& ids) {
        if (ids && marker->set_ids(*ids))
          return topology_.on_marker_written(host, marker, requested, Clock::now());
        next_marker_ = requested + kRefusedMarkerRetry;
        warn(host, "does not let its standbys be verified, so all reads go to the primary: " +
                       (ids ? "txid_current() gave no number" : ids.error().message));
      });
  flush_wal(primary);
}

void HostMonitor::check_marker(HostProbe& standby) {
  const std::size_t host = standby.host();
  const routing::MarkerRef marker = topology_.take_due_marker(host);
  if (!marker) return;
  standby.connection()->query(
      marker->check_query(), [this, host, marker](const SideConnection::Answer& answer) {
        if (!answer) warn(host, "could not be verified: " + answer.error().message);
        topology_.on_marker_checked(
            host, marker, answer && answer->size() == 1 && marker->matches(answer->front()));
        on_topology_changed();
      });
}

void HostMonitor::on_topology_changed() {
  publish();
  const std::pair state(topology_.view().primary, topology_.contested());
  if (std::exchange(announced_, state) != state) announce_primary();

  const std::uint64_t lost = topology_.take_lost_bytes();
  if (lost == 0) return;
  log::error(
      "{} has become the primary without the last {} bytes of WAL that its predecessor had "
      "flushed; any commits in them are lost. Only synchronous replication prevents that",
      describe(topology_.history().host().value()), lost);
  stats::Counters& counters = worker_.local(database_)->counters;
  counters.add(stats::Count::kFailoverLosses);
  counters.add(stats::Count::kFailoverLostBytes, lost);
}

// A reload may have changed the list of hosts that the view's indexes refer to.
void HostMonitor::publish() {
  const routing::TopologyView& view = topology_.view();
  if (database_->layout().config->endpoints != config_->endpoints) return;
  database_->set_hosts(view);
  worker_.shared().broadcast(
      [database = database_, config = config_, view](engine::Worker& worker) {
        engine::LocalDatabase* local = worker.find(database.get());
        if (local != nullptr && local->config().endpoints == config->endpoints)
          local->set_hosts(view);
      });
}

void HostMonitor::close_servers(std::size_t host, const char* why) {
  worker_.shared().broadcast([database = database_, host, why](engine::Worker& worker) {
    std::vector<std::shared_ptr<engine::LocalPool>> doomed;
    for (const auto& [shared, pool] : worker.pools()) {
      if (shared->database == database && shared->host == static_cast<int>(host))
        doomed.push_back(pool);
    }
    for (const auto& pool : doomed) pool->close_servers(why);
  });
}

void HostMonitor::announce_primary() {
  const routing::TopologyView& view = topology_.view();
  if (!view.primary) {
    log::warning("{} has {}; its writes wait", database_->name,
                 topology_.contested() ? "more than one primary" : "no primary");
    // Clients that keep their server would go on writing there.
    if (topology_.contested() && last_primary_)
      close_servers(*last_primary_, "more than one host claims to be the primary");
    return;
  }
  const config::Endpoint& endpoint = config_->endpoints[*view.primary];
  log::info("the primary of {} is {}:{}", database_->name, endpoint.host, endpoint.port);
  const auto before = std::exchange(last_primary_, view.primary);
  if (before && before != view.primary)
    worker_.shared().services->drop_listener(database_, "another host has become the primary");
}

std::string HostMonitor::describe(std::size_t host) const {
  const config::Endpoint& endpoint = config_->endpoints[host];
  return fmt::format("host {}:{} of {}", endpoint.host, endpoint.port, database_->name);
}

void HostMonitor::warn(std::size_t host, const std::string& what) {
  std::set<std::string>& said = records_[host].warnings;
  if (said.size() < kMostRememberedWarnings && said.insert(what).second)
    log::warning("{} {}", describe(host), what);
}

}  // namespace pgbraid::cluster
