#pragma once

#include <functional>
#include <string_view>

#include "pgbraid/move/command.h"
#include "poolers.h"
#include "replication.h"
#include "sequences.h"

namespace pgbraid::move {

// Takes one move from whatever state it is in to its end, or back.
//
// Invariant: the tenants belong to the source until it commits the closing of their fence together
// with their new placement, and to the target from then on. At that commit no write of theirs is
// under way, and the target has durably applied all that came before. Every other step can be
// repeated, so the process may die anywhere.
class Mover {
 public:
  Mover(Shards& shards, Journal& journal, Move move, const Options& options, Report& report);

  // Throws if there is a problem. It changes nothing.
  void check();
  void run();
  void abort();
  // Deletes the old rows of those of its tenants.
  void purge(const Strings& tenants);

 private:
  void step(std::string_view name, std::string_view text);
  // Settles a cutover that an earlier run left in doubt.
  void resolve_cutover();
  void copy();
  // Returns files_of() the source's tables, as they were compared.
  [[nodiscard]] std::string verify(Sequences& sequences);
  void cut_over(Sequences& sequences, const std::string& compared_files);
  void clean_up();

  // Calls `action` at a moment when the tenants are paused, `lock` holds their fence's lock in an
  // open transaction, and the target has caught up. It must end the transaction and the pause.
  // Returns how long the pause was.
  Duration when_in_step(State state, Sequences& sequences,
                        const std::function<void(Connection& lock)>& action);
  // Returns what was in the way, or nothing if the tenants are now held like that.
  [[nodiscard]] std::string_view try_to_hold(State state, Connection& lock);

  Shards& shards_;
  Journal& journal_;
  Move move_;
  const Options& options_;
  Report& report_;
  Connection& source_;
  Connection& target_;
  Replication replication_;
  Poolers poolers_;
  Tables tables_;
  std::int64_t rows_ = 0;
};

}  // namespace pgbraid::move
