#pragma once

#include <span>
#include <string>
#include <vector>

#include "pgbraid/stats/snapshot.h"

namespace pgbraid::admin {

enum class Health : std::uint8_t {
  kGood,
  kWarning,  // Clients wait or are held back, or soon may be.
  kBad,      // Clients cannot be served.
};

// Something that whoever is on call should know of, in a sentence.
struct Problem {
  Health health = Health::kWarning;
  std::string text;
  std::string database = {};  // The one that it names, if any.
};

// Whether it is a replica that is too far behind.
[[nodiscard]] bool is_lagging(const stats::HostRow& host);

// Finds all that is wrong, but only the first few of each kind. Waiting clients come first, and
// then the gravest. `pools` is the result of pools_by_host().
[[nodiscard]] std::vector<Problem> find_problems(const stats::Snapshot& snapshot,
                                                 std::span<const stats::PoolRow> pools);

}  // namespace pgbraid::admin
