#include "pgbraid/proxy/monitor.h"

#include <algorithm>

#include "pgbraid/net/log.h"
#include "pgbraid/proxy/services.h"
#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {
namespace {

using namespace std::chrono_literals;

// After a write, a tenant's reads stay on the primary for one or two of the shorter period.
constexpr Duration kReplicaPeriod = 50ms;
constexpr Duration kRolePeriod = 250ms;
// A host that is silent for this long counts as down, and is tried afresh after twice that.
constexpr Duration kSilence = 1500ms;

bool contested(const routing::TopologyView& view) {
  return std::count_if(view.hosts.begin(), view.hosts.end(),
                       [](const auto& host) { return host.role == routing::Role::kPrimary; }) > 1;
}

}  // namespace

Monitor::Monitor(Worker& worker, const Target& target)
    : worker_(worker),
      database_(target.database().shared),
      config_(target.database().layout().config),
      topology_(target.pools().size(), config_->replica_max_lag),
      timer_(worker.loop(), [this] { tick(); }) {
  for (const auto& pool : target.pools()) watches_.emplace_back(*this, pool);
  publish();  // What an earlier monitor found may be long out of date.
  timer_.repeat(config_->replica_reads ? kReplicaPeriod : kRolePeriod);
  tick();
}

bool Monitor::blind_as_other_than(const std::string& user) const {
  return watches_.front().pool->shared->user != user &&
         std::none_of(watches_.begin(), watches_.end(),
                      [](const Watch& watch) { return watch.complaint.empty(); });
}

void Monitor::tick() {
  for (Watch& watch : watches_) watch.tick(Clock::now());
}

void Monitor::Watch::tick(Time now) {
  if (monitor.database_->killed) {
    if (connection) on_lost("KILL has closed the connection");
    return;
  }
  if (requested) {
    if (now - *requested >= 2 * kSilence) {
      // Reads that hang on a replica are then sent to the primary.
      if (std::exchange(standby, false))
        monitor.close_servers(host(), "the replica does not answer");
      return on_lost("it does not answer");
    }
    if (now - *requested >= kSilence) monitor.observe(*this, {*requested});
    return;
  }
  if (!connection) {
    if (now < retry_at) return;
    connection = std::make_unique<SideConnection>(pool, static_cast<Owner&>(*this));
  }
  requested = now;
  sample = {now};
  connection->query(routing::kSampleQuery);
}

void Monitor::Watch::on_message(const wire::Frame& message) {
  const auto row = wire::read_data_row(message.body());
  if (row && row->size() == 3) {
    sample = routing::read_sample(sample.requested, (*row)[0].value_or(""), (*row)[1].value_or(""),
                                  (*row)[2].value_or(""));
  }
}

void Monitor::Watch::on_answered() {
  requested.reset();
  complaint.clear();
  standby = sample.in_recovery;
  monitor.observe(*this, sample);
}

void Monitor::Watch::on_lost(const std::string& why) {
  if (std::exchange(complaint, why) != why) {
    const config::Endpoint& endpoint = monitor.config_->endpoints[host()];
    net::log::warning("host {}:{} of {} is unreachable: {}", endpoint.host, endpoint.port,
                      monitor.database_->name, why);
  }
  requested.reset();
  retry_at = Clock::now() + kRolePeriod;
  monitor.observe(*this, {Clock::now()});
  connection.reset();
}

void Monitor::observe(const Watch& watch, const routing::Sample& sample) {
  const routing::TopologyView before = topology_.view();
  topology_.observe(watch.host(), sample);
  const routing::TopologyView& view = topology_.view();
  publish();
  if (view.primary != before.primary || contested(view) != contested(before)) announce();

  // Logins that it refused, and what its backends reported, belong to its former life.
  const routing::Role was = before.hosts[watch.host()].role;
  if (sample.reachable && was != routing::Role::kUnknown && was != view.hosts[watch.host()].role) {
    for (const auto& pool : worker_.shared().registry.pools(database_.get())) {
      const bool failing = !pool->pool->login_error().empty();
      if (pool->host == watch.pool->shared->host && (failing || was == routing::Role::kReplica))
        pool->reconnect();
    }
  }
}

// A reload may have changed the list of hosts that the view's indexes refer to.
void Monitor::publish() {
  const routing::TopologyView& view = topology_.view();
  if (database_->layout().config->endpoints != config_->endpoints) return;
  database_->set_hosts(view);
  worker_.shared().broadcast([database = database_, config = config_, view](Worker& worker) {
    LocalDatabase* local = worker.find(database.get());
    if (local != nullptr && local->config().endpoints == config->endpoints) local->set_hosts(view);
  });
}

void Monitor::close_servers(std::size_t host, const char* why) {
  worker_.shared().broadcast([database = database_, host, why](Worker& worker) {
    std::vector<std::shared_ptr<LocalPool>> doomed;
    for (const auto& [shared, pool] : worker.pools()) {
      if (shared->database == database && shared->host == static_cast<int>(host))
        doomed.push_back(pool);
    }
    for (const auto& pool : doomed) pool->close_servers(why);
  });
}

void Monitor::announce() {
  const routing::TopologyView& view = topology_.view();
  if (!view.primary) {
    net::log::warning("{} has {}; its writes wait", database_->name,
                      contested(view) ? "more than one primary" : "no primary");
    // Clients that keep their server would go on writing there.
    if (contested(view) && last_primary_)
      close_servers(*last_primary_, "more than one host claims to be the primary");
    return;
  }
  const config::Endpoint& endpoint = config_->endpoints[*view.primary];
  net::log::info("the primary of {} is {}:{}", database_->name, endpoint.host, endpoint.port);
  const auto before = std::exchange(last_primary_, view.primary);
  if (before && before != view.primary)
    worker_.services().drop_listener(database_, "another host has become the primary");
}

}  // namespace pgbraid::proxy
