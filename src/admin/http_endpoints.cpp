#include "pgbraid/admin/http_endpoints.h"

#include "pgbraid/admin/status.h"
#include "pgbraid/config/snapshot.h"

namespace pgbraid::admin {
namespace {

struct Asset {
  std::string_view path;
  const char* type;
  std::string_view body;
};

// cmake/embed.cmake turns each file of src/admin/page into a string literal.
constexpr Asset kAssets[] = {
    {
        "/",
        "text/html; charset=utf-8",
#include "page/index.html.inc"
    },
    {
        "/status.css",
        "text/css; charset=utf-8",
#include "page/status.css.inc"
    },
    {
        "/status.js",
        "text/javascript; charset=utf-8",
#include "page/status.js.inc"
    },
    {
        "/icon.svg",
        "image/svg+xml",
#include "page/icon.svg.inc"
    },
};

Response no_answer() { return {503, "the workers do not answer\n"}; }

}  // namespace

Response HttpEndpoints::get(std::string_view path) {
  for (const Asset& asset : kAssets) {
    if (path == asset.path) return {200, std::string(asset.body), asset.type};
  }
  if (path == "/metrics") return metrics();
  if (path == "/status.json") {
    const auto snapshot = fetch_(kStatusDetail);
    return snapshot
               ? Response{200, status_json(*snapshot, control_.config()->settings.metrics_show_sql),
                          "application/json"}
               : no_answer();
  }
  if (path == "/healthz" || path == "/readyz") {
    const auto snapshot = fetch_({});
    if (!snapshot) return no_answer();
    if (path == "/readyz" && snapshot->draining) return {503, "draining\n"};
    return {200, "ok\n"};
  }
  return {404, "not found; try /, /metrics, /healthz, /readyz or /status.json\n"};
}

Response HttpEndpoints::metrics() {
  const std::lock_guard lock(scrape_mutex_);
  const auto snapshot = fetch_(kMetricsDetail);
  if (!snapshot) return no_answer();
  return {200, render_metrics(*snapshot, control_.config()->settings, remainders_),
          "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace pgbraid::admin
