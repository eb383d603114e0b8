#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string_view>

#include "pgbraid/admin/http.h"
#include "pgbraid/admin/metrics.h"
#include "pgbraid/runtime/control.h"

namespace pgbraid::admin {

// Renders the pages on the metrics port. Any number of threads may call get().
class HttpEndpoints {
 public:
  // Blocks until it has a snapshot; gives nothing if the proxy does not answer in time.
  using Fetch = std::function<std::optional<stats::Snapshot>(stats::Detail)>;

  HttpEndpoints(const runtime::Control& control, Fetch fetch)
      : control_(control), fetch_(std::move(fetch)) {}

  [[nodiscard]] Response get(std::string_view path);

 private:
  Response metrics();

  const runtime::Control& control_;
  Fetch fetch_;
  // Held from the fetch on, so that remainders_ sees snapshots in the order they were taken.
  std::mutex scrape_mutex_;
  Remainders remainders_;
};

}  // namespace pgbraid::admin
