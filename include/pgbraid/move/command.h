#pragma once

#include <chrono>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/result.h"
#include "pgbraid/config/snapshot.h"

// `pgbraid move`. docs/moving-tenants.md describes it, and docs/architecture.md its protocol.
namespace pgbraid::move {

enum class Action : std::uint8_t { kMove, kDryRun, kAbort, kPurge };

// The steps of a move, in order.
inline constexpr std::string_view kSteps[] = {"check",   "fence",  "copy",     "copied",
                                              "stream",  "verify", "verified", "paused",
                                              "drained", "fenced", "switched", "dropped"};

struct Options {
  Action action = Action::kMove;
  std::chrono::milliseconds max_pause{250};
  std::string stop_at = {};  // The process stops itself before this step, to rehearse a failure.
};

// One tenant or group, and where it is to go.
struct Order {
  std::string tenant;
  std::string target;
  std::string source = {};  // Where a plan says that it is.

  bool operator==(const Order&) const = default;
};

// The moves of `database` in the output of `pgbraid plan`.
[[nodiscard]] Result<std::vector<Order>> read_plan(std::string_view text,
                                                   std::string_view database);

// Reports on `out`, which gets a bar that is redrawn in place if it is a terminal.
[[nodiscard]] Result<> run(const config::SnapshotPtr& config, const std::string& database,
                           const std::vector<Order>& orders, const Options& options,
                           std::ostream& out, bool is_terminal);

}  // namespace pgbraid::move
