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

}  // namespace

Monitor::Monitor(Worker& worker, const Target& target)
    : worker_(worker),
      database_(target.database().shared),
      config_(target.database().layout().config),
      topology_(target.pools().size(), config_->replica_max_lag),
      timer_(worker.loop(), [this] { tick(); }) {
  for (const auto& pool : target.pools()) watches_.emplace_back(*this, pool);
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
  if (requested) {
    if (now - *requested >= 2 * kSilence) return on_lost("it does not answer");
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
  if (row && row->size() == 2)
    sample = routing::read_sample(sample.requested, (*row)[0].value_or(""), (*row)[1].value_or(""));
}

void Monitor::Watch::on_answered() {
  requested.reset();
  complaint.clear();
  monitor.observe(*this, sample);
}

void Monitor::Watch::on_lost(const std::string& why) {
  if (std::exchange(complaint, why) != why) {
    const config::Endpoint& endpoint =
        monitor.config_->endpoints[static_cast<std::size_t>(pool->shared->host)];
    net::log::warning("host {}:{} of {} is unreachable: {}", endpoint.host, endpoint.port,
                      monitor.database_->name, why);
  }
  requested.reset();
  retry_at = Clock::now() + kRolePeriod;
  monitor.observe(*this, {Clock::now()});
  connection.reset();
}

void Monitor::observe(const Watch& watch, const routing::Sample& sample) {
  const auto before = topology_.view().primary;
  topology_.observe(static_cast<std::size_t>(watch.pool->shared->host), sample);
  const routing::TopologyView& view = topology_.view();
  if (view.primary != before) announce();
  database_->set_hosts(view);
  worker_.shared().broadcast([database = database_, view](Worker& worker) {
    if (LocalDatabase* local = worker.find(database.get())) local->set_hosts(view);
  });
}

void Monitor::announce() {
  const routing::TopologyView& view = topology_.view();
  if (!view.primary) {
    const bool several = std::count_if(view.hosts.begin(), view.hosts.end(), [](const auto& host) {
                           return host.role == routing::Role::kPrimary;
                         }) > 1;
    return net::log::warning("{} has {}; its writes wait", database_->name,
                             several ? "more than one primary" : "no primary");
  }
  const config::Endpoint& endpoint = config_->endpoints[*view.primary];
  net::log::info("the primary of {} is {}:{}", database_->name, endpoint.host, endpoint.port);
  const auto before = std::exchange(last_primary_, view.primary);
  if (before && before != view.primary)
    worker_.services().drop_listener(database_, "another host has become the primary");
}

}  // namespace pgbraid::proxy
