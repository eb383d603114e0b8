#pragma once

#include <optional>

#include "pgbraid/io/timer.h"

namespace pgbraid::net {

// Notices a TCP peer that has stopped acknowledging what is sent to it.
//
// Keepalive probes go out only while nothing is in flight, and the kernel retransmits for a quarter
// of an hour. TCP_USER_TIMEOUT would shorten that, but it also ends a connection whose peer is
// alive and not reading, such as a server whose COPY waits for a lock. So this asks the kernel
// whether its retransmissions and window probes are being answered. An idle socket has no timer.
class SilenceWatch {
 public:
  // `silent` is called once output has gone unanswered for `limit`, give or take a tenth.
  SilenceWatch(int fd, Duration limit, io::Task silent)
      : fd_(fd), limit_(limit), silent_(std::move(silent)) {}

  // Call after each write to the socket, on that loop's thread.
  void note_output(Loop& loop) {
    if (!since_) start(loop);
  }
  // Call when the socket leaves its loop. The next write starts the watch again.
  void stop();

 private:
  void start(Loop& loop);
  void check();

  int fd_;
  Duration limit_;
  io::Task silent_;
  // When the peer was last known to answer; nothing while no output is outstanding.
  std::optional<Time> since_;
  int attempts_ = 0;  // Unanswered transmissions in a row, at the latest check.
  std::optional<io::Timer> timer_;
};

}  // namespace pgbraid::net
