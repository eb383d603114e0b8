#include "pgbraid/routing/primary_history.h"

namespace pgbraid::routing {

bool PrimaryHistory::is_other_cluster(const Sample& claim) const {
  return !system_id_.empty() && !claim.system_id.empty() && claim.system_id != system_id_;
}

std::string_view PrimaryHistory::objection(std::size_t host, const Sample& claim) const {
  // pg_upgrade puts a new cluster, on timeline 1, in the place of the old one.
  if (is_other_cluster(claim))
    return host == host_ ? "" : "it belongs to another cluster than the last primary";
  if (!timeline_ || !claim.timeline) return "";
  if (*claim.timeline < *timeline_) return "it is on an older timeline than the last primary";
  // A promotion always leads to a higher timeline than the one that the standby was following.
  if (*claim.timeline == *timeline_ && host != host_)
    return "it is on the same timeline as the last primary, so it was not a standby of that host";
  return "";
}

bool PrimaryHistory::is_new(std::size_t host, const Sample& claim) const {
  return host != host_ || is_other_cluster(claim) ||
         (timeline_ && claim.timeline && claim.timeline != timeline_);
}

std::uint64_t PrimaryHistory::follow(std::size_t host, const Sample& claim) {
  if (is_other_cluster(claim)) *this = {};
  const bool promoted = is_new(host, claim);
  // What a promoted standby has written since is no part of the last primary's WAL.
  const auto shared = promoted && claim.recovery_end ? claim.recovery_end : claim.flushed;
  const std::uint64_t lost = shared && flushed_ && *shared < *flushed_ ? *flushed_ - *shared : 0;

  host_ = host;
  if (!claim.system_id.empty()) system_id_ = claim.system_id;
  if (claim.timeline) timeline_ = claim.timeline;
  if (claim.flushed || promoted) flushed_ = claim.flushed;
  return lost;
}

}  // namespace pgbraid::routing
