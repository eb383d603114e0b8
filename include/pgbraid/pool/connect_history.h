#pragma once

#include <atomic>
#include <cstdint>

#include "pgbraid/pool/limits.h"

namespace pgbraid::pool {

enum class OpenFailure : std::uint8_t {
  kUnreachable,  // Refused, timed out, starting up or out of slots: retried soon.
  kRejected,     // The server said no to this login: retried after login_retry.
};

// How a pool's attempts to connect have gone since the last that worked, and so when the next may
// start. Any thread may read it; writers must exclude each other.
class ConnectHistory {
 public:
  // A server that has not answered for this long is down. A quick restart takes less.
  static constexpr Duration kOutage = std::chrono::seconds(2);

  void note_attempt(Time now);
  // An attempt that is still going on has had no answer for kOutage.
  void note_silence(Time now);
  void note_failure(OpenFailure kind, Time began, Time now, Duration login_retry);
  void clear();
  // Cuts the pause after a rejection short. Returns whether there was one.
  bool retry_soon();

  // Counts the times that the history was cleared.
  [[nodiscard]] std::uint64_t run() const { return run_; }
  [[nodiscard]] bool failing() const { return failed_at_.load() != kLongAgo; }
  [[nodiscard]] bool rejected() const { return rejected_; }
  [[nodiscard]] Time retry_at() const { return retry_at_; }
  // Whether the last rejection is the answer to anyone who asks now.
  [[nodiscard]] bool rejection_stands(Time now) const { return now < rejects_until_.load(); }

  // These two are for a client that began to log in at `arrival`. Earlier failures do not count.
  [[nodiscard]] bool rejected_since(Time arrival) const;
  // Whether no server has answered for kOutage.
  [[nodiscard]] bool stays_unreachable(Time arrival, Time now) const;

 private:
  std::atomic<std::uint64_t> run_ = 0;
  std::atomic<bool> rejected_ = false;
  std::atomic<Time> failing_since_{kNever};  // When the first of a run of failed attempts began.
  std::atomic<Time> failed_at_{kLongAgo};
  std::atomic<Time> retry_at_{kLongAgo};
  std::atomic<Time> rejects_until_{kLongAgo};
};

}  // namespace pgbraid::pool
