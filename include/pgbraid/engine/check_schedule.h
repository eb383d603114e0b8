#pragma once

#include <atomic>
#include <cstddef>

#include "pgbraid/base/clock.h"

namespace pgbraid::engine {

// Says when a database's catalog is to be checked, so that checks take a small share of the
// server's time however large the catalog is. Safe on any thread.
class CheckSchedule {
 public:
  enum class Urgency : std::uint8_t {
    kRoutine,
    kDoubt,   // A statement has named something that the snapshot lacks, perhaps a temporary table.
    kChange,  // DDL has committed, or a tripwire has fired.
  };

  [[nodiscard]] bool due(Time now, Urgency urgency) const;

  // A step of a check has taken from `began` until `now`, and more are to come.
  void note_step(Time began, Time now);
  // A check that fingerprinted `rows` has ended, having spent `building` on a new snapshot.
  void note_check(Time began, Time now, std::size_t rows, Duration building);
  void note_failure(Time now, bool refused);

  // Until when a snapshot may be relied on, once a check of a catalog with `rows` has confirmed it.
  [[nodiscard]] static Time expiry(Time began, Time now, std::size_t rows);

 private:
  void set_all(Time next);

  std::atomic<Time> routine_{};
  std::atomic<Time> doubt_{};
  std::atomic<Time> change_{};
};

}  // namespace pgbraid::engine
