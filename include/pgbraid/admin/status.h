#pragma once

#include <cstdint>
#include <string>

#include "pgbraid/stats/snapshot.h"

namespace pgbraid::admin {

inline constexpr stats::Detail kStatusDetail = {.servers = true, .tenants = true};

enum class Cause : std::uint8_t {
  kNone,
  kPaused,
  kServerDown,
  kPinned,
  kIdleInTransaction,
  kLoudTenant,
  kLongTransactions,
  kSessionMode,
  kConnecting,
  kLimit,
  kBusy,
};

struct Diagnosis {
  Cause cause = Cause::kNone;
  std::string sentence;
};

// Why clients are waiting, for the pool where most of them are.
[[nodiscard]] Diagnosis diagnose(const stats::Snapshot& snapshot);

// The body of /status.json. Each list is cut to its most telling rows.
[[nodiscard]] std::string status_json(const stats::Snapshot& snapshot);

}  // namespace pgbraid::admin
