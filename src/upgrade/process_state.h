#pragma once

#include "link.h"

// What belongs to no client, into a Takeover and back: what the operator has paused, killed and
// disabled, and what is known of each database's hosts. All of it is for the main loop.
namespace pgbraid::upgrade {

[[nodiscard]] Takeover describe_process(ThisProcess& process);
// It also ends the pause in which a successor starts.
void continue_from(ThisProcess& process, const Takeover& takeover);

[[nodiscard]] Paused describe_pauses(const engine::Registry& registry);
void resume_all_but(engine::Registry& registry, const Paused& paused);

}  // namespace pgbraid::upgrade
