#pragma once

#include <functional>

#include "pgbraid/app/command_line.h"
#include "pgbraid/app/listeners.h"
#include "pgbraid/config/load.h"
#include "pgbraid/upgrade/coordinator.h"

namespace pgbraid::app {

// The files and the environment, with these settings over both.
[[nodiscard]] config::Sources sources_with(const std::map<std::string, std::string>& settings);

// Carries out UPGRADE as far as it concerns the process: its configuration, listeners, pidfile and
// standing with systemd. The rest is upgrade::Coordinator's.
class Upgrader {
 public:
  using Done = std::function<void(Result<std::string>)>;

  // What it needs of the service.
  struct Host {
    // Runs a task on the listeners' thread, and returns once it has run.
    std::function<void(const std::function<void(Listeners&)>&)> with_listeners;
    // Starts accepting on all the listeners.
    std::function<Result<>()> start_listeners;
    std::function<Result<>(Result<config::SnapshotPtr>)> replace_configuration;
  };

  Upgrader(const Invocation& invocation, net::Loop& loop, runtime::Proxy& proxy,
           admin::Admin& admin, Host host);

  [[nodiscard]] upgrade::Coordinator& coordinator() { return coordinator_; }
  // `assigned` is what the console's SET has changed since the last reload.
  void begin(const std::map<std::string, std::string>& assigned, const Done& done);

 private:
  [[nodiscard]] upgrade::ProcessHooks hooks();
  [[nodiscard]] Result<upgrade::Preamble> prepare(
      const std::map<std::string, std::string>& assigned);
  [[nodiscard]] Result<upgrade::ProcessHooks::Listeners> lend_listeners() const;
  [[nodiscard]] Result<> adopt_listeners(upgrade::ProcessHooks::Listeners lent) const;
  void on_replaced(pid_t successor);
  void pass_pidfile_to(pid_t owner) const;

  const Invocation& invocation_;
  runtime::Proxy& proxy_;
  Host host_;
  upgrade::Coordinator coordinator_;
};

}  // namespace pgbraid::app
