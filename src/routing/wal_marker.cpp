#include "pgbraid/routing/wal_marker.h"

#include <fmt/format.h>

#include <charconv>
#include <limits>

namespace pgbraid::routing {

// The first two outcomes differ, as a run of commits or of aborts is what any history may have.
WalMarker::WalMarker(std::uint32_t pattern) : commits_{true, false} {
  for (int bit = 0; bit < std::numeric_limits<std::uint32_t>::digits; ++bit)
    commits_.push_back((pattern >> bit & 1U) != 0);
}

std::string WalMarker::write_query() const {
  std::string text;
  for (const bool commit : commits_)
    text += fmt::format("BEGIN; SELECT pg_catalog.txid_current(); {};", commit ? "END" : "ABORT");
  return text;
}

bool WalMarker::set_ids(std::span<const std::string> ids) {
  ids_.clear();
  for (const std::string_view id : ids) {
    const auto [end, error] = std::from_chars(id.begin(), id.end(), ids_.emplace_back());
    if (error != std::errc{} || end != id.end()) return false;
  }
  return ids_.size() == commits_.size();
}

std::string WalMarker::check_query() const {
  return fmt::format("SELECT ARRAY[pg_catalog.txid_status({})]",
                     fmt::join(ids_, "), pg_catalog.txid_status("));
}

bool WalMarker::matches(std::string_view answer) const {
  std::vector<std::string_view> outcomes;
  outcomes.reserve(commits_.size());
  for (const bool commit : commits_) outcomes.emplace_back(commit ? "committed" : "aborted");
  return answer == fmt::format("{{{}}}", fmt::join(outcomes, ","));
}

}  // namespace pgbraid::routing
