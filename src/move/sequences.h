#pragma once

#include <string>
#include <vector>

#include "tables.h"

namespace pgbraid::move {

// Keeps the target's sequences ahead of the values in the moving rows. Each keeps its own step and
// remainder, so shards whose sequences are interleaved stay so. None ever goes back, although the
// target's own tenants are drawing from them.
class Sequences {
 public:
  Sequences(Connection& source, Connection& target, const Tables& tables);

  // Those that the target lacks.
  [[nodiscard]] const Strings& missing() const { return missing_; }
  // Those from which both shards can draw the same key. The target's leaps well ahead, which keeps
  // the keys apart for the time of a move.
  [[nodiscard]] Strings colliding() const;

  // Call it before the copy.
  void make_room();
  // Passes what the source has drawn since. It is quick if it has just been called.
  void catch_up();

 private:
  struct Sequence {
    std::string name;
    std::string largest_sql;  // Gives the largest value in the moving rows, or NULL.
    bool collides = false;
  };

  // Takes the goals in the order of `sequences_`. An empty one asks for nothing.
  void advance(const Strings& goals);
  [[nodiscard]] Strings last_values();

  Connection& source_;
  Connection& target_;
  std::vector<Sequence> sequences_;
  std::string names_;
  Strings missing_;
};

}  // namespace pgbraid::move
