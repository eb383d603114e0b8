#pragma once

#include <string_view>

#include "pgbraid/catalog/snapshot.h"
#include "pgbraid/catalog/verdict.h"

namespace pgbraid::catalog {

// Works out a text's verdict, except for its shape. The arguments are those of
// Classifier::classify.
[[nodiscard]] Verdict judge(std::string_view text, sql::Dialect dialect, const Snapshot* snapshot,
                            bool current);

}  // namespace pgbraid::catalog
