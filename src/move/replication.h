#pragma once

#include <string>

#include "journal.h"
#include "report.h"
#include "shards.h"
#include "tables.h"

namespace pgbraid::move {

// The publication, slot and subscription of one move.
//
// Invariant: the target has the tenants' rows exactly while it has the subscription, until the
// cutover. The two are created in one transaction, and discarded in one.
class Replication {
 public:
  Replication(Shards& shards, const Move& move)
      : shards_(shards),
        move_(move),
        source_(shards.at(move.source)),
        target_(shards.at(move.target)) {}

  [[nodiscard]] bool has_subscription();
  // Whether it can go on from where it is: its slot is sound, and it carries just these tables.
  [[nodiscard]] bool can_resume(const Tables& tables);

  // Why the target cannot subscribe to the source, or "". It changes nothing.
  [[nodiscard]] std::string connection_error();

  void publish(const Tables& tables);
  // Creates the slot, copies the rows that its snapshot shows, and subscribes to what follows.
  void copy(const Tables& tables, Report& report);

  // Commits a marker on the source. Returns whether, by the deadline, the target has durably
  // applied it, and so everything that was committed before it.
  [[nodiscard]] bool catches_up_by(Time deadline);
  // Waits for that as long as the target makes progress, and until the lag is short.
  void catch_up();

  // Stops the subscription's worker for good.
  void disable();
  // Drops all three. The copied rows of `discarded` go with the subscription.
  void drop(const Tables& discarded = {});

 private:
  [[nodiscard]] std::string subscribing_sql();
  [[nodiscard]] std::string mark();
  [[nodiscard]] bool has_applied(const std::string& mark);

  Shards& shards_;
  const Move& move_;
  Connection& source_;
  Connection& target_;
};

}  // namespace pgbraid::move
