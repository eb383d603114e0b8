#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "pgbraid/engine/worker.h"
#include "pgbraid/io/timer.h"
#include "pgbraid/login/socket_network.h"

namespace pgbraid::runtime {

// Why each host that has failed its latest ping did so. Safe on any thread.
class FailedPings {
 public:
  // An empty error says that the host has answered.
  void set(const config::Endpoint& host, std::string error);
  [[nodiscard]] std::string get(const config::Endpoint& host) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<std::string, int>, std::string> errors_;  // Guarded by mutex_.
};

// Brings what is known of the servers up to date when no client does. It pings the hosts that no
// monitor watches, and tries a login for each pool whose last one failed. It acts only when asked,
// and lives on a worker's thread.
class ServerCheck {
 public:
  ServerCheck(engine::Worker& worker, login::SocketNetwork& network, FailedPings& failed);

  // `done` runs when the checks that are due have ended, or have had a quarter of a second.
  void run(std::function<void()> done);

 private:
  struct Check {
    Time due;                                 // Time::max() while it is under way.
    std::shared_ptr<engine::LocalPool> pool;  // These two are held by a login under way.
    pool::Slot slot;
    io::Pending work;
    bool wanted = false;  // The latest round has come across its host or pool.
  };

  // Whether it is due and there is room for it. It then counts as under way.
  [[nodiscard]] bool begin(Check& check);
  void end(Check& check, Duration rest);
  void ping(const config::Endpoint& host);
  void retry_login(const std::shared_ptr<engine::SharedPool>& shared);
  void tell_waiting();

  engine::Worker& worker_;
  login::SocketNetwork& network_;
  FailedPings& failed_;
  std::map<std::pair<std::string, int>, Check> hosts_;
  std::map<const engine::SharedPool*, Check> logins_;
  int under_way_ = 0;
  std::vector<std::function<void()>> waiting_;
  io::Timer patience_;
};

}  // namespace pgbraid::runtime
