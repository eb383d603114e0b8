#pragma once

#include <string>

#include "pgbraid/catalog/verdict.h"
#include "unit/sql/describe.h"

namespace pgbraid::catalog {

// The class, then each effect, reached setting and flag that is set.
inline std::string describe(const Verdict& verdict) {
  constexpr const char* kClasses[] = {"inert", "opaque", "stateful", "unknown"};
  std::string out = kClasses[static_cast<int>(verdict.kind)] + sql::describe(verdict.effects);
  for (const std::string& setting : verdict.reached_settings) out += " " + setting;
  if (verdict.kind == Class::kStateful && verdict.runs_code) out += " code";
  if (verdict.batchable) out += " batch";
  if (verdict.standby_safe) out += " standby";
  if (verdict.table_free) out += " free";
  if (verdict.names_missing) out += " missing";
  return out;
}

}  // namespace pgbraid::catalog
