#pragma once

#include "pgbraid/engine/shared.h"
#include "pgbraid/upgrade/format.h"

// What the operator has paused, killed and disabled, into a Takeover and back.
namespace pgbraid::upgrade {

[[nodiscard]] Takeover describe_operator_state(engine::Shared& shared);
// It also ends the pause in which a successor starts.
void apply_operator_state(engine::Shared& shared, const Takeover& takeover);

}  // namespace pgbraid::upgrade
