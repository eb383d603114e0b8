#pragma once

#include <absl/container/inlined_vector.h>

#include <optional>

#include "pgbraid/exec/local_reply.h"

// The SET statements and set_config calls that the pooler carries out without a server.
namespace pgbraid::exec {

using Assigned = absl::InlinedVector<session::Setting, 2>;

// Carries out all of the command's assignments, if the server is sure to accept them, and gives
// them in order. Otherwise it changes nothing.
[[nodiscard]] std::optional<Assigned> assign_locally(const request::Step& step,
                                                     const sql::Command& command,
                                                     session::ClientSession& client,
                                                     const session::Context& context,
                                                     DeferralPolicy policy);

// How many parameters the command has; nothing if the server could not tell the type of one.
[[nodiscard]] std::optional<std::size_t> count_parameters(const sql::Command& command);

}  // namespace pgbraid::exec
