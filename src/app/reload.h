#pragma once

#include <string>

#include "pgbraid/app/command_line.h"
#include "pgbraid/config/load.h"
#include "pgbraid/log/log.h"
#include "pgbraid/net/socket.h"

namespace pgbraid::runtime {
class Proxy;
}

namespace pgbraid::app {

// `source` is an ini file's path or a URL.
[[nodiscard]] Result<config::SnapshotPtr> load_configuration(
    const std::string& source, const config::Sources& sources = config::system_sources());

[[nodiscard]] log::Options log_options(const config::Settings& settings,
                                       const Invocation& invocation);
// Logs what the operator should know about a configuration that has been taken into use.
void log_notes(const config::Snapshot& snapshot);

// Puts `loaded` in the place of the running configuration, wholly or not at all.
[[nodiscard]] Result<> replace_configuration(runtime::Proxy& proxy, const Invocation& invocation,
                                             Result<config::SnapshotPtr> loaded);

}  // namespace pgbraid::app
