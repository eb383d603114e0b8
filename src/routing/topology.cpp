#include "pgbraid/routing/topology.h"

#include <algorithm>
#include <charconv>

namespace pgbraid::routing {
namespace {

// Minutes of history at several samples a second. A replica further back is not proven at all.
constexpr std::size_t kMaxMarks = 4096;

}  // namespace

// When the last record ends a page, the insert position lies after the next page's header (40
// bytes in a segment's first page, else 24), where replay never stops. So step back over it.
const std::string_view kSampleQuery =
    "SELECT standby, CASE WHEN standby THEN lsn"
    " WHEN lsn % (SELECT setting::numeric FROM pg_catalog.pg_settings WHERE name = "
    "'wal_segment_size') = 40 THEN lsn - 40"
    " WHEN lsn % pg_catalog.current_setting('wal_block_size')::numeric = 24 THEN lsn - 24 ELSE lsn "
    "END"
    ", CASE WHEN NOT standby THEN pg_catalog.left("
    "pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_insert_lsn()), 8) END"
    " FROM (SELECT standby, CASE WHEN standby THEN pg_catalog.pg_last_wal_replay_lsn()"
    " ELSE pg_catalog.pg_current_wal_insert_lsn() END - '0/0'::pg_catalog.pg_lsn AS lsn"
    " FROM pg_catalog.pg_is_in_recovery() AS standby OFFSET 0) AS sample";

Sample read_sample(Time requested, std::string_view in_recovery, std::string_view lsn,
                   std::string_view timeline) {
  Sample sample{requested};
  std::from_chars(timeline.begin(), timeline.end(), sample.timeline, 16);
  const auto [end, error] = std::from_chars(lsn.begin(), lsn.end(), sample.lsn);
  sample.in_recovery = in_recovery == "t";
  sample.reachable =
      error == std::errc{} && end == lsn.end() && (sample.in_recovery || in_recovery == "f");
  return sample;
}

bool TopologyView::healthy(std::size_t host, Time now) const {
  const auto& until = hosts[host].replayed_until;
  return hosts[host].role == Role::kReplica && until &&
         (max_lag == Duration{} || now - *until <= max_lag);
}

bool TopologyView::can_read(std::size_t host, Time last_write, Time now) const {
  return healthy(host, now) && last_write < hosts[host].replayed_until;
}

Topology::Topology(std::size_t hosts, Duration max_lag) : progress_(hosts) {
  view_.hosts.resize(hosts);
  view_.max_lag = max_lag;
}

void Topology::observe(std::size_t host, const Sample& sample) {
  Progress& progress = progress_[host];
  if (progress.latest && sample.requested < progress.latest->requested) return;

  Role role = sample.in_recovery ? Role::kReplica : Role::kPrimary;
  if (!sample.reachable) role = Role::kDown;
  const bool continues = role == Role::kReplica && view_.hosts[host].role == Role::kReplica &&
                         progress.latest && sample.lsn >= progress.latest->lsn;
  if (!continues) {
    progress.following = false;
  } else if (sample.lsn > progress.latest->lsn && !marks_.empty() &&
             progress.latest->requested >= marked_since_) {
    progress.following = true;
  }
  progress.latest = sample;
  view_.hosts[host].role = role;

  elect();
  if (view_.primary && (view_.primary == host || view_.primary != marked_))
    add_mark(*view_.primary);
  for (std::size_t i = 0; i < progress_.size(); ++i) prove(i);
}

void Topology::elect() {
  view_.primary.reset();
  const auto count = [&](Role role) {
    return std::count_if(view_.hosts.begin(), view_.hosts.end(),
                         [&](const auto& host) { return host.role == role; });
  };
  if (count(Role::kUnknown) > 0 || count(Role::kPrimary) != 1) return;
  for (std::size_t i = 0; i < view_.hosts.size(); ++i) {
    const auto& latest = progress_[i].latest;
    if (view_.hosts[i].role != Role::kPrimary || !latest || latest->timeline < timeline_) continue;
    view_.primary = i;
    timeline_ = latest->timeline;
  }
}

void Topology::add_mark(std::size_t primary) {
  const auto& sample = progress_[primary].latest;
  if (!sample) return;
  // Positions of another primary, or of this one before it went back, prove nothing any more.
  if (marked_ != primary || sample->lsn < marks_.back().lsn) {
    marked_ = primary;
    marked_since_ = sample->requested;
    marks_.clear();
    for (Progress& progress : progress_) progress.following = false;
  }
  if (!marks_.empty() && marks_.back().lsn == sample->lsn) marks_.pop_back();
  marks_.push_back({sample->requested, sample->lsn});
  if (marks_.size() > kMaxMarks) marks_.pop_front();
}

void Topology::prove(std::size_t host) {
  Progress& progress = progress_[host];
  auto& until = view_.hosts[host].replayed_until;
  until.reset();
  if (view_.hosts[host].role != Role::kReplica || !progress.latest) return;
  const auto beyond =
      std::upper_bound(marks_.begin(), marks_.end(), progress.latest->lsn,
                       [](std::uint64_t lsn, const Mark& mark) { return lsn < mark.lsn; });
  if (beyond == marks_.begin()) return;
  const Mark& reached = *std::prev(beyond);
  if (reached.lsn == progress.latest->lsn) progress.following = true;
  if (progress.following) until = reached.requested;
}

}  // namespace pgbraid::routing
