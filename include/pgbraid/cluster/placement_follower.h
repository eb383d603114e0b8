#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "pgbraid/cluster/move_pause.h"
#include "pgbraid/cluster/side_connection.h"
#include "pgbraid/cluster/user_rotation.h"
#include "pgbraid/engine/pooled_query.h"

namespace pgbraid::cluster {

// Follows the placements and moves of one sharded database, and gives them to the workers. It
// listens on the home shard, pauses tenants when the mover asks, and tells it when that is done.
//
// A move is decided by a commit on its source, which records the placement there; the home shard
// learns of it afterwards. So where the home shard cannot be read, or a mover has died during its
// cutover, the shards themselves are asked, through their pools.
//
// If nothing has ever moved and the configuration could move nothing, it disconnects and rests,
// under a lease without end, until the configuration changes.
//
// Invariant: a shard's lease is renewed only by a reading that would have shown every tenant that
// had left it when the reading began. A pause ends only after every worker has the last reading.
class PlacementFollower {
 public:
  PlacementFollower(engine::Worker& worker, std::shared_ptr<engine::SharedDatabase> database);

  // A user as whom it may log in.
  void offer_user(const std::string& user);
  // Keeps off that database for a moment, so that it can be dropped or copied.
  void vacate(const engine::SharedDatabase& database);

 private:
  // The reading of one shard through its pool.
  struct ShardReader {
    io::Pending query;  // Null between readings.
    Time began;
    int revision = -1;
  };
  enum class PauseState : std::uint8_t {
    kDraining,  // The mover is waiting to be told that the tenants are at rest.
    kAtRest,
    kOrphaned,  // The mover or the home shard is gone, and the source is being asked.
  };

  [[nodiscard]] const config::Database& entry() const;
  [[nodiscard]] config::DatabasePtr home_entry() const;
  [[nodiscard]] bool expects_moves() const;
  void tick();
  void rest_unless_movable();
  void connect();
  void disconnect();
  void on_lost(const SideConnection::Failure& failure);
  void read_home();
  void on_home_read(const Result<routing::PlacementReading>& reading);
  void follow_pause();
  void acknowledge();

  void ask(const std::string& shard);
  void query(const std::string& shard, const std::string& sql,
             io::Callback<SideConnection::Answer> done);
  void on_shard_read(const std::string& shard, const Result<routing::PlacementReading>& reading);

  void orphan_pause();
  // Whether the pause lasts only until that shard has answered.
  [[nodiscard]] bool decides_pause(const std::string& shard) const;
  // Gives `view_` to every worker, and then ends the pause, if one is given.
  void publish(std::shared_ptr<MovePause> ending = nullptr);

  engine::Worker& worker_;
  std::shared_ptr<engine::SharedDatabase> database_;
  routing::PlacementView view_;
  config::NameMap<std::int64_t> slot_bytes_;
  std::map<std::string, ShardReader> readers_;

  std::string user_;         // Empty until one is known.
  std::string latest_user_;  // The last one offered. A pool may refuse replication_user.
  // The lines of the database and of its home shard, while it rests.
  std::optional<std::pair<config::DatabasePtr, config::DatabasePtr>> resting_under_;
  UserRotation users_;
  std::shared_ptr<engine::SharedPool> home_;  // Where `connection_` leads.
  std::unique_ptr<SideConnection> connection_;
  Time connected_at_;
  Time next_connect_;
  Time read_began_;       // Of the latest reading of the home shard.
  bool reading_ = false;  // That reading is under way,
  bool stale_ = false;    // and a notification has come since it began.
  bool installed_ = false;
  int revision_ = -1;
  std::string acknowledgement_;  // The keys of the advisory lock that tells the mover.
  std::string last_complaint_;

  std::shared_ptr<MovePause> pause_;
  PauseState pause_state_ = PauseState::kDraining;
  std::weak_ptr<void> publishing_;  // Alive until every worker has the latest view.
  io::Timer tick_timer_;
  io::Timer acknowledge_timer_;
};

}  // namespace pgbraid::cluster
