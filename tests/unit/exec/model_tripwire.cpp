#include "model.h"

namespace pgbraid::exec::test {

bool Model::is_tripwire(std::string_view text) {
  return text.starts_with("SELECT CASE WHEN COALESCE($1");
}

// As on a server, the statement is analysed again after an invalidation, and under another search
// path or role. A count of those analyses stands for the time.
void Model::run_tripwire(Portal& portal) {
  const std::string conditions = std::to_string(host->invalidations) +
                                 (host->migrated ? "+" : "-") + setting("search_path") + "," +
                                 setting("role");
  if (std::exchange(tripwire_conditions_, conditions) != conditions) ++tripwire_analyses_;
  const std::string analysed_at = std::to_string(tripwire_analyses_);
  const auto& values = portal.values;
  if (values.at(0).value_or(analysed_at) == analysed_at) {
    portal.rows = {{analysed_at, std::nullopt}};
    return;
  }
  if (values.at(1) == "\1") {
    assign("default_transaction_read_only", "on", false);
  } else if (values.at(2)) {
    throw Failure{"22007"};
  }
  portal.rows = {{std::nullopt, std::nullopt}};
}

}  // namespace pgbraid::exec::test
