#pragma once

#include <vector>

#include "pgbraid/session/context.h"

namespace pgbraid::session {

// The prepared statement that one EXECUTE of a text runs.
struct Executed {
  std::size_t command = 0;  // The EXECUTE's index among the text's commands.
  VerdictRef verdict;
  StatementRef statement;  // Null if an earlier command of the same text prepares it.
};

// Follows each EXECUTE of the text to its statement, in order, leaving out those that name none.
[[nodiscard]] std::vector<Executed> executed_statements(const catalog::Verdict& verdict,
                                                        const ClientSession& client,
                                                        Context& context);

}  // namespace pgbraid::session
