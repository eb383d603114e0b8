#pragma once

#include <deque>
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
//
// Anyone who can reach the metrics port can ask. So however often that is, and however many pools
// there are, a host has at most one ping and one login under way, and a rest after a failure.
class ServerCheck {
 public:
  ServerCheck(engine::Worker& worker, login::SocketNetwork& network, FailedPings& failed);

  // `done` runs when the checks that are due have ended, or have had a quarter of a second.
  void run(std::function<void()> done);

 private:
  using HostKey = std::pair<std::string, int>;

  struct Check {
    Time due;  // Time::max() while it is under way.
    io::Pending work;
  };
  struct Host {
    std::deque<std::weak_ptr<engine::SharedPool>> untried;  // Failing pools, which take turns.
    std::shared_ptr<engine::LocalPool> pool;  // These two are held by the login under way.
    pool::Slot slot;
    Check ping;
    Check login;
    bool wanted = false;  // The latest round has come across it.
  };
  // Of a pool whose login the server keeps rejecting.
  struct Backoff {
    Time until;
    int doublings = 0;
  };

  // Whether it is due and there is room for it.
  [[nodiscard]] bool may_begin(const Check& check) const;
  void begin(Check& check);
  void rest(Check& check, Duration least);
  void end_one();
  void ping(const config::Endpoint& endpoint);
  void line_up_failing_pools();
  void try_next_login(Host& host);
  void on_login(Host& host, std::uint64_t run, engine::LoginOutcome outcome);
  void tell_waiting();

  engine::Worker& worker_;
  login::SocketNetwork& network_;
  FailedPings& failed_;
  std::map<HostKey, Host> hosts_;
  std::map<const engine::SharedPool*, Backoff> backoffs_;
  int under_way_ = 0;
  std::vector<std::function<void()>> waiting_;
  io::Timer patience_;
};

}  // namespace pgbraid::runtime
