#pragma once

#include <string>

#include "pgbraid/sql/analysis.h"

namespace pgbraid::sql {

// The name of each effect, each after a blank.
inline std::string describe(Effects effects) {
  std::string out;
  for (const char* name :
       {"settings", "any", "local", "locks", "temp", "cursors", "listen", "notify", "prepared",
        "seed", "immovable", "ddl", "nextval", "cached", "lastval", "login", "releases"}) {
    if ((effects & 1U) != 0) out.append(" ").append(name);
    effects >>= 1U;
  }
  return out;
}

}  // namespace pgbraid::sql
