#include "pgbraid/routing/topology.h"

#include <algorithm>

namespace pgbraid::routing {
namespace {

using Check = StandbyCheck::State;

bool went_back(const Sample& before, const Sample& after) {
  return before.position && after.position && *after.position < *before.position;
}

// A standby cannot have replayed WAL that its primary had not written at a later moment.
bool is_ahead_of(const Sample& standby, const Sample& primary) {
  return standby.answered <= primary.requested && went_back(standby, primary);
}

}  // namespace

bool TopologyView::healthy(std::size_t host, Time now) const {
  const auto& until = hosts[host].replayed_until;
  return hosts[host].role == Role::kReplica && until &&
         (max_lag == Duration{} || now - *until <= max_lag);
}

bool TopologyView::can_read(std::size_t host, Time last_write, Time now) const {
  return healthy(host, now) && last_write < hosts[host].replayed_until;
}

Topology::Topology(std::size_t hosts, Duration max_lag, PrimaryHistory history)
    : hosts_(hosts), history_(std::move(history)) {
  view_.hosts.resize(hosts);
  view_.max_lag = max_lag;
}

void Topology::observe(std::size_t host, const Sample& sample) {
  HostState& state = hosts_[host];
  if (state.latest && sample.requested < state.latest->requested) return;
  const bool continues =
      state.answering && state.latest->in_recovery && !went_back(*state.latest, sample);
  // The standby's previous answer is the one that is sure to predate the primary's latest sample.
  const bool overtook = continues && state.check.state() == Check::kFollows && followed_ &&
                        is_ahead_of(*state.latest, *followed_);
  if (!continues || overtook) state.check = StandbyCheck(sample.requested);
  state.latest = sample;
  state.answering = true;
  view_.hosts[host].role = sample.in_recovery ? Role::kReplica : Role::kPrimary;
  view_.hosts[host].refusal.reset();
  update_view();
}

void Topology::observe_down(std::size_t host) {
  hosts_[host].answering = false;
  view_.hosts[host] = {Role::kDown, {}, {}};
  update_view();
}

void Topology::observe_refusal(std::size_t host, HostRefusal refusal) {
  hosts_[host].answering = false;
  view_.hosts[host] = {Role::kDown, {}, std::move(refusal)};
  update_view();
}

void Topology::update_view() {
  elect();
  for (std::size_t host = 0; host < hosts_.size(); ++host) {
    TopologyView::Host& shown = view_.hosts[host];
    if (shown.refusal) shown.role = view_.primary == host ? Role::kPrimary : Role::kDown;
    const bool follows = hosts_[host].check.state() == Check::kFollows;
    shown.replayed_until = follows ? replayed_until(host) : std::nullopt;
  }
}

std::vector<std::size_t> Topology::claimants() const {
  std::vector<std::size_t> found;
  for (std::size_t host = 0; host < hosts_.size(); ++host) {
    const HostState& state = hosts_[host];
    if (state.answering && !state.latest->in_recovery && objection(host).empty())
      found.push_back(host);
  }
  return found;
}

void Topology::elect() {
  view_.primary.reset();
  const auto unheard = [](const auto& host) { return host.role == Role::kUnknown; };
  const std::vector<std::size_t> claims = claimants();
  if (std::ranges::any_of(view_.hosts, unheard) || claims.size() > 1) return;
  if (!claims.empty()) {
    view_.primary = claims.front();
    return follow(claims.front());
  }
  const auto last = history_.host();
  if (!last || !view_.hosts[*last].refusal) return;
  const auto& last_answer = hosts_[*last].latest;
  if (!last_answer ||
      (!last_answer->in_recovery && history_.objection(*last, *last_answer).empty()))
    view_.primary = last;
}

void Topology::follow(std::size_t primary) {
  const Sample& sample = hosts_[primary].latest.value();
  const bool other_wal = history_.is_new(primary, sample) || !followed_;
  if (!other_wal && followed_->requested == sample.requested) return;
  // Positions of another primary, or of this one before it went back, prove nothing any more.
  if (other_wal || went_back(*followed_, sample)) {
    commits_ = {};
    for (HostState& host : hosts_) host.check = StandbyCheck(sample.requested);
  }
  lost_bytes_ += history_.follow(primary, sample);
  followed_ = sample;
  if (sample.position) commits_.add(sample);
}

std::string_view Topology::objection(std::size_t host) const {
  const HostState& state = hosts_[host];
  if (!state.answering) return "";
  if (!state.latest->in_recovery) return history_.objection(host, *state.latest);
  if (history_.is_other_cluster(*state.latest))
    return "it belongs to another cluster than the primary";
  return state.check.state() == Check::kDiverged ? "it does not replay the primary's WAL" : "";
}

bool Topology::is_candidate_replica(std::size_t host) const {
  const HostState& state = hosts_[host];
  return state.answering && state.latest->in_recovery && state.latest->position &&
         objection(host).empty();
}

std::optional<Time> Topology::replayed_until(std::size_t host) const {
  if (!is_candidate_replica(host)) return std::nullopt;
  return commits_.replayed_until(*hosts_[host].latest->position);
}

bool Topology::needs_marker() const {
  if (!view_.primary || !followed_ || !followed_->position) return false;
  for (std::size_t host = 0; host < hosts_.size(); ++host) {
    if (is_candidate_replica(host) && hosts_[host].check.state() == Check::kNeedsMarker)
      return true;
  }
  return false;
}

void Topology::on_marker_written(std::size_t host, const MarkerRef& marker, Time requested,
                                 Time written) {
  if (view_.primary != host) return;
  for (HostState& state : hosts_) state.check.offer(marker, requested, written);
}

MarkerRef Topology::take_due_marker(std::size_t host) {
  return hosts_[host].check.take_due_marker(replayed_until(host));
}

void Topology::on_marker_checked(std::size_t host, const MarkerRef& marker, bool found) {
  hosts_[host].check.conclude(marker, found);
  update_view();
}

bool Topology::take_flush_request() {
  for (std::size_t host = 0; host < hosts_.size(); ++host) {
    if (is_candidate_replica(host)) return commits_.take_flush_request();
  }
  return false;
}

}  // namespace pgbraid::routing
