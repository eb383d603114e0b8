#pragma once

#include <span>
#include <string_view>
#include <utility>

#include "pgbraid/stats/counters.h"

// The names under which metrics and SHOW QUERIES give the reasons for running a request alone.
namespace pgbraid::stats {

using NamedCount = std::pair<std::string_view, Count>;

inline constexpr NamedCount kUnmergedReasons[] = {
    {"quiet", Count::kUnmergedQuiet},       {"history", Count::kUnmergedHistory},
    {"retry", Count::kUnmergedRetry},       {"catalog", Count::kUnmergedCatalog},
    {"code", Count::kUnmergedCode},         {"statement", Count::kUnmergedStatement},
    {"clock", Count::kUnmergedClock},       {"deferred", Count::kUnmergedDeferred},
    {"sequence", Count::kUnmergedSequence}, {"session", Count::kUnmergedSession},
};
inline constexpr NamedCount kReplayReasons[] = {
    {"quiet", Count::kReplayForQuiet},         {"history", Count::kReplayForHistory},
    {"retry", Count::kReplayForRetry},         {"write", Count::kReplayForWrite},
    {"statement", Count::kReplayForStatement}, {"clock", Count::kReplayForClock},
    {"session", Count::kReplayForSession},
};

[[nodiscard]] inline std::string_view reason_name(Count reason) {
  for (const auto names : {std::span<const NamedCount>(kUnmergedReasons), {kReplayReasons}}) {
    for (const auto& [name, count] : names) {
      if (count == reason) return name;
    }
  }
  return {};
}

}  // namespace pgbraid::stats
