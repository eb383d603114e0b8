#pragma once

#include "harness/harness.h"

namespace pgbraid::test {

// Waits until the tripwire of a pool's only backend is proven: two clients then follow each other
// on it with a check and no scrub.
inline void await_tripwire(const Pooler& pooler, const std::string& read) {
  auto one = pooler.connect();
  auto other = pooler.connect();
  await("the tripwire to be proven", [&] {
    one.sql(read);
    const auto checks = pooler.metric("pgbraid_tripwire_checks_total");
    const auto scrubs = pooler.metric("pgbraid_scrubs_total");
    other.sql(read);
    one.sql(read);
    return pooler.metric("pgbraid_tripwire_checks_total") >= checks + 2 &&
           pooler.metric("pgbraid_scrubs_total") == scrubs;
  });
}

// Has each client send its request, in order, while the pool's only backend is held, and then frees
// the backend.
inline void queue_together(Pooler& pooler, std::vector<Client>& clients, const Strings& requests) {
  auto holder = hold_backend(pooler);
  for (std::size_t i = 0; i < requests.size(); ++i) {
    if (i == clients.size()) clients.emplace_back(pooler.port());
    clients[i].send(requests[i]);
    pooler.await_pools("cl_waiting", static_cast<int>(i + 1));
  }
  holder.sql("COMMIT");
}

}  // namespace pgbraid::test
