#pragma once

#include <set>
#include <string>

#include "pgbraid/notify/subscriber_table.h"

namespace pgbraid::notify {

// Tracks which workers need each channel, so that the shared listener knows when to run LISTEN and
// UNLISTEN.
class WorkerChannels {
 public:
  // The LISTEN and UNLISTEN statements that the change calls for, as one text; perhaps empty.
  [[nodiscard]] std::string apply(unsigned worker, const ChannelChange& change);
  // The LISTEN statements that a new connection needs.
  [[nodiscard]] std::string listen_to_all() const;
  [[nodiscard]] const std::set<unsigned>& workers_of(std::string_view channel) const;
  [[nodiscard]] bool empty() const { return workers_.empty(); }

 private:
  NameTable<std::set<unsigned>> workers_;
};

}  // namespace pgbraid::notify
