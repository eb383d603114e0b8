#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/engine/local_pool.h"

namespace pgbraid::engine {

// The pools through which one user reaches one unsharded database: one, or one for each host.
class Target {
 public:
  // A user that the database forces takes the place of `user`.
  Target(Worker& worker, const std::shared_ptr<SharedDatabase>& database, const std::string& user);
  // Fails if there is no such database.
  [[nodiscard]] static Result<Target> named(Worker& worker, const std::string& database,
                                            const std::string& user);
  // Returns a target of just this pool, whatever the role of its host.
  [[nodiscard]] static Target of_host(std::shared_ptr<LocalPool> pool);

  [[nodiscard]] LocalDatabase& database() const { return *pools_.front()->database; }
  [[nodiscard]] const std::vector<std::shared_ptr<LocalPool>>& pools() const { return pools_; }
  // Has the hosts' roles watched from now on, if the database asks for that.
  void watch_hosts() const;
  // Null while it is not known which host is the primary.
  [[nodiscard]] const std::shared_ptr<LocalPool>* primary() const;
  // The least loaded replica that has every write up to `last_write`, if it is a better choice
  // than the primary for a read of this shape (null if not known); else null.
  [[nodiscard]] const std::shared_ptr<LocalPool>* replica(Time last_write, const Digest* shape,
                                                          Time now) const;
  // Whether the last attempt to reach its primary worked.
  [[nodiscard]] bool live() const;

  // Why no primary can be found, if no host answers and one has rejected this user in a login that
  // began after `since`. Waiting would not help then.
  [[nodiscard]] std::optional<wire::Error> rejection(Time since) const;

 private:
  Target() = default;

  [[nodiscard]] bool chooses_host() const {
    return !fixed_ && pools_.front()->shared->host != SharedPool::kAnyHost;
  }

  bool fixed_ = false;
  std::vector<std::shared_ptr<LocalPool>> pools_;
};

}  // namespace pgbraid::engine
