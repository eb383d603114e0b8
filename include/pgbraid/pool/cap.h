#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <vector>

#include "pgbraid/pool/limits.h"

namespace pgbraid::pool {

class Pool;

// A limit that several pools share, such as max_db_connections. Safe on any thread.
class Cap {
 public:
  explicit Cap(int limit = 0) : limit_(limit) {}

  // Zero is no limit. Under a lowered limit, connections close as they fall idle.
  void set_limit(int limit);
  [[nodiscard]] int limit() const { return limit_; }
  [[nodiscard]] int used() const { return used_; }

 private:
  friend class Budget;
  friend class ServicePermit;

  // A claim is a worker's place in line at a full cap. It already counts under those of its pool's
  // caps that come before this one.
  struct Claim {
    std::shared_ptr<Pool> pool;
    WorkerId worker;
    bool dedicated;
    Time since;
  };

  [[nodiscard]] bool full() const { return limit_ > 0 && used_ >= limit_; }

  std::atomic<int> services_ = 0;  // The number of ServicePermits.
  std::atomic<Time> claimant_progress_{
      kLongAgo};  // When a pool with a claim last finished a request.

  // The rest are written under the Budget's mutex; the atomics are read without it.
  std::atomic<int> limit_;
  std::atomic<int> used_ = 0;
  std::atomic<int> owed_ = 0;  // How many more connections must close to satisfy the claims.
  // These describe the smallest pool that has a claim. The size is -1 while the limit is exceeded.
  std::atomic<int> smallest_claimant_size_ = 0;
  std::atomic<Time> smallest_claimant_since_{};
  std::atomic<int> held_by_claimants_ = 0;
  int closing_ = 0;
  std::list<Claim> claims_;  // There are none unless it is full.
  std::vector<Pool*> holders_;
};

}  // namespace pgbraid::pool
