#pragma once

#include <string>

#include "pgbraid/admin/exposition.h"
#include "pgbraid/config/settings.h"
#include "pgbraid/stats/snapshot.h"

namespace pgbraid::admin {

inline constexpr stats::Detail kMetricsDetail = {
    .tenants = true, .client_groups = true, .check_servers = true};

// The body of /metrics. Pass the same `remainders` from one scrape to the next.
[[nodiscard]] std::string render_metrics(const stats::Snapshot& snapshot,
                                         const config::Settings& settings, Remainders& remainders);

// The standard process_* metrics.
void add_process_metrics(Exposition& out);

}  // namespace pgbraid::admin
