#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "connection.h"
#include "pgbraid/routing/placement_table.h"

namespace pgbraid::move {

enum class State : std::uint8_t {
  kCopying,
  kStreaming,
  kCutover,   // The source may have committed the switch. Only it knows.
  kSwitched,  // The tenants live on the target; the subscription and the slot remain.
  kMoved,     // Only the old rows remain.
  kAborting,
};

// Some tenants on their way from one shard to another, which they make together.
struct Move {
  std::int64_t id = 0;  // Zero until it is recorded.
  Strings tenants;      // With the names of their groups.
  std::string source;
  std::string target;
  State state = State::kCopying;

  // The name of its publication, slot and subscription.
  [[nodiscard]] std::string object_name() const;
  [[nodiscard]] std::string describe() const;
};

// Creates the schema `pgbraid` and its tables on a shard, unless they are there.
void install_tables(Connection& shard);
// Whether they are there. Throws if they are of another version.
[[nodiscard]] bool has_tables(Connection& shard);
// The placements that a shard knows of.
[[nodiscard]] routing::PlacementTable stored_placements(Connection& shard);
// The statement that places a move's tenants on its target.
[[nodiscard]] std::string placing_sql(const Move& move);

// The record of moves on the home shard. Every change makes a new revision, and tells the poolers.
class Journal {
 public:
  explicit Journal(Connection& home) : home_(home) {}

  [[nodiscard]] std::vector<Move> moves();
  // The latest revision that this process has made.
  [[nodiscard]] int revision() const { return revision_; }

  // Gives the move its id, which is above all earlier ones.
  void add(Move& move);
  // A pause lasts until the next change, but no longer than this, nor than this process.
  void set_state(Move& move, State state, std::chrono::milliseconds pause = {});
  void remove(const Move& move);
  // The old rows of these tenants are gone.
  void note_purged(const Move& move, const Strings& tenants);
  [[nodiscard]] std::chrono::milliseconds time_in_state(const Move& move);

 private:
  void commit(const std::string& sql);

  Connection& home_;
  int revision_ = 0;
};

}  // namespace pgbraid::move
