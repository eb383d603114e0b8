#pragma once

#include "pgbraid/config/settings.h"
#include "pgbraid/pool/dispatcher.h"

namespace pgbraid::engine {

// Says, from one worker's view of a pool's load, when requests should share backends. A quiet pool
// shares nothing, and gives each transaction a backend from its BEGIN.
class SharingPolicy {
 public:
  explicit SharingPolicy(const pool::Dispatcher& dispatcher) : dispatcher_(dispatcher) {}

  // Whether requests should wait for the end of the turn, to travel together.
  [[nodiscard]] bool batches(config::Sharing when, Time now);
  // Whether requests would have had to queue lately.
  [[nodiscard]] bool saturated(Time now) const { return now < saturated_until_; }
  // Whether a transaction's read should leave its backend even if no other read shares the batch.
  [[nodiscard]] bool spares_backends(config::Sharing when, Time now) const;

  // A transaction can use a result cache only while it holds no backend, however quiet the pool is.
  void set_has_cache(bool has_cache) { has_cache_ = has_cache; }

  void note_begin(Time now);
  // Whether a BEGIN should be answered without a server.
  [[nodiscard]] bool defers_transactions(config::Sharing when, Time now);

 private:
  const pool::Dispatcher& dispatcher_;
  Time batching_until_;
  Time saturated_until_;
  Time brisk_until_;
  Time counting_since_;
  int begins_ = 0;  // Since then.
  bool has_cache_ = false;
};

}  // namespace pgbraid::engine
