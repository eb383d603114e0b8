#pragma once

#include <memory>

#include "pgbraid/engine/local_pool.h"
#include "pgbraid/io/task.h"
#include "pgbraid/routing/sample.h"

namespace pgbraid::cluster {

// Samples a host on backends borrowed from its pools, while the host refuses the monitor a
// connection of its own. Without it, the promotion of such a host would go unnoticed.
class PooledSampler {
 public:
  // `on_sample` may not destroy this object. `in_recovery` is a guess at the host's role.
  PooledSampler(routing::Sampler::Detail detail, bool in_recovery,
                io::Callback<const routing::Sample&> on_sample);

  // Starts a sample unless one is under way. It uses the largest pool of the host that `own` leads
  // to. If none has a backend, it uses `own` if that `may_connect`, and otherwise does nothing.
  void request(const std::shared_ptr<engine::LocalPool>& own, bool may_connect);

 private:
  void ask();

  routing::Sampler::Detail detail_;
  bool in_recovery_;
  io::Callback<const routing::Sample&> on_sample_;
  std::shared_ptr<engine::LocalPool> pool_;
  io::Pending query_;
};

}  // namespace pgbraid::cluster
