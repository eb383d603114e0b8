#pragma once

#include "pgbraid/config/snapshot.h"

namespace pgbraid::app {

// A server holds one of a user's two secrets. This gives a copy of the configuration in which that
// one comes first, as told by the first database that logs in with the user's secret.
[[nodiscard]] config::Snapshot with_accepted_secrets_first(config::Snapshot snapshot);

}  // namespace pgbraid::app
