#pragma once

#include <string>
#include <vector>

#include "pgbraid/config/snapshot.h"

namespace pgbraid::app {

// What the operator should know about a configuration that is valid, a sentence for each thing.

[[nodiscard]] std::vector<std::string> advice_on(const config::Snapshot& snapshot);

// A sentence for each directory that a start would write to and not find.
[[nodiscard]] std::vector<std::string> missing_directories(const config::Settings& settings);

}  // namespace pgbraid::app
