#pragma once

#include <memory>
#include <vector>

#include "pgbraid/pool/cap.h"

namespace pgbraid::pool {

// The right to hold a dedicated Slot for one of the pooler's own services, a listener or a monitor.
// Those never give their connection back, so they get only so much of each cap, and never all of
// it. Safe on any thread.
class ServicePermit {
 public:
  // Null if the services already have their share of one of the pool's caps.
  [[nodiscard]] static std::unique_ptr<ServicePermit> take(const Pool& pool);
  // Whether services hold the whole of one of its caps, as they can once that has been lowered.
  [[nodiscard]] static bool fill_a_cap(const Pool& pool);

  ServicePermit() = default;
  ServicePermit(const ServicePermit&) = delete;
  ServicePermit& operator=(const ServicePermit&) = delete;
  ~ServicePermit();

 private:
  std::vector<std::shared_ptr<Cap>> caps_;  // Those in which it is counted.
};

}  // namespace pgbraid::pool
