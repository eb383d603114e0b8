#pragma once

#include <optional>

#include "pgbraid/session/visit.h"

namespace pgbraid::session {

// The error for a text that would take the client past max_client_statements, max_client_channels
// or max_client_settings, counting what the visit has added so far.
[[nodiscard]] std::optional<wire::Error> exceeded_limit(const Visit& visit,
                                                        const catalog::Verdict& verdict);

}  // namespace pgbraid::session
