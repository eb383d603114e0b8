#pragma once

#include <map>
#include <string>

#include "connection.h"
#include "pgbraid/config/snapshot.h"

namespace pgbraid::move {

// The connections to the primaries of one sharded database, as its replication_user.
class Shards {
 public:
  Shards(config::SnapshotPtr config, config::DatabasePtr database)
      : config_(std::move(config)), database_(std::move(database)) {}

  [[nodiscard]] const config::Database& database() const { return *database_; }

  // The connection that is kept for a shard, or for any other line of [databases].
  Connection& at(const std::string& shard);
  Connection& home() { return at(database_->shards[database_->home()].name); }
  // The same, once no other `pgbraid move` can be changing that shard. That covers what is left of
  // one that was killed, since its server process keeps the lock until it has stopped too.
  Connection& locked(const std::string& shard);

  [[nodiscard]] Connection open(const std::string& shard, const Keywords& more = {}) const;
  // How another server reaches the shard.
  [[nodiscard]] std::string conninfo(const std::string& shard);

 private:
  [[nodiscard]] Keywords address(const std::string& shard) const;
  [[nodiscard]] Connection connect(const std::string& shard, Keywords keywords,
                                   const Keywords& more = {}) const;

  config::SnapshotPtr config_;
  config::DatabasePtr database_;
  std::map<std::string, Connection> kept_;
};

}  // namespace pgbraid::move
