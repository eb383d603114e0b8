#pragma once

#include <mutex>

#include "pgbraid/pool/pool.h"

namespace pgbraid::pool {

// Hands out slots under pool sizes and caps. Caps overlap freely, so one mutex covers them all;
// it is taken when a connection opens or closes, never for a query, and before any pool's.
//
// A freed unit of a cap goes at once to the smallest pool in line, so nobody can jump the line.
// A claim gathers its pool's caps in one fixed order, so claims cannot block each other for good.
class Budget {
 public:
  struct Request {
    int size_allowed = 0;
    bool dedicated = false;
    bool may_claim = false;  // Join the line at a full cap; the slot then comes by the inbox.
    WorkerId worker = 0;
    Time now{};
  };
  struct Answer {
    Slot slot;
    bool claimed = false;
  };

  [[nodiscard]] static Answer acquire(Pool& pool, const Request& request);
  // Gives a slot whatever the limits.
  [[nodiscard]] static Slot force(Pool& pool, bool dedicated);
  // Returns false if the claim has already been answered.
  static bool withdraw(Pool& pool, WorkerId worker, bool dedicated);
  static void mark_closing(Slot& slot, Time now);
  static void free(Slot& slot);
  static void set_limit(Cap& cap, int limit);
  // The dispatcher with the most idle connections closes one. Only the cap's pools that are over
  // their min_size are considered.
  static void close_an_idle_connection(const Cap& cap);

  // These four take no lock.
  // A pool that is in line at a cap has finished a request.
  static void note_progress(const Pool& pool, Time now);
  [[nodiscard]] static bool any_full(const Pool& pool);
  [[nodiscard]] static bool any_owed(const Pool& pool);
  // Tells when an idle connection should close to make room for a claim, if nothing changes.
  [[nodiscard]] static Time shed_time(const Pool& pool, Time opened_at, Time idle_since);
  // Marks the slot as closing if that time has come.
  [[nodiscard]] static bool try_shed(Slot& slot, Time opened_at, Time idle_since, Time now);

 private:
  static std::mutex& mutex();
  static int size_of(const Cap::Claim& claim);
  static Slot make_slot(Pool& pool, bool dedicated);
  static Slot advance(Cap::Claim claim, std::size_t first_cap);
  static void begin_closing(Slot& slot, Time now);
  static void serve(Cap& cap);
  static void settle(const Pool& pool);
  static void publish(Cap& cap);
};

}  // namespace pgbraid::pool
