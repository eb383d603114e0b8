#pragma once

#include <memory>
#include <vector>

#include "pgbraid/config/settings.h"
#include "pgbraid/net/listener.h"

namespace pgbraid::app {

using Listeners = std::vector<std::unique_ptr<net::Listener>>;

// Whether systemd has passed sockets to this process.
[[nodiscard]] bool socket_activated();

// The sockets that systemd passed or, if there are none, those the settings name. At least one.
[[nodiscard]] Result<Listeners> open_listeners(const config::Settings& settings);

// What listen() is given for the setting of that name.
[[nodiscard]] int listen_backlog(const config::Settings& settings);

}  // namespace pgbraid::app
