#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "pgbraid/admin/process_hooks.h"
#include "pgbraid/base/result.h"
#include "pgbraid/io/task.h"
#include "pgbraid/runtime/control.h"

namespace pgbraid::net {
class Loop;
}

namespace pgbraid::admin {

using ReleasedConsoles =
    std::vector<std::pair<std::unique_ptr<net::Stream>, runtime::ConsoleLogin>>;

// Owns the operator's interfaces: the console, the periodic statistics and, when metrics_port is
// set, the HTTP server. It runs on the main thread's loop, so a long answer stalls no worker.
//
// Create, call and destroy it on that loop's thread; only adopt() and cancel() are for any thread.
// Destroy it after the workers have stopped, and before `control` and the loop.
class Admin final : public runtime::ConsoleAcceptor {
 public:
  // Fails if the metrics port cannot be opened. With `http` false, that waits for start_http().
  [[nodiscard]] static Result<std::unique_ptr<Admin>> start(net::Loop& loop,
                                                            runtime::Control& control,
                                                            ProcessHooks process, bool http = true);
  ~Admin() override;

  void adopt(std::unique_ptr<net::Stream> stream, runtime::ConsoleLogin login) override;
  void cancel(std::string key) override;

  // A shutdown has begun: /readyz fails from now on, until a successor takes the metrics port.
  void begin_draining();

  // The rest is for an upgrade.

  // Opens the metrics port unless it is open, and keeps trying if it is taken.
  void start_http();
  // `done` runs once the requests under way have been answered, and the port is free.
  [[nodiscard]] io::Pending stop_http(io::Task done);
  // Whether a console command such as PAUSE is waiting.
  [[nodiscard]] bool operation_under_way() const;
  // While they are held, console connections start no further command.
  void hold_consoles(bool held);
  // Gives up the console connections that are between commands.
  [[nodiscard]] ReleasedConsoles release_consoles();
  [[nodiscard]] std::size_t consoles() const;

 private:
  struct Parts;
  explicit Admin(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace pgbraid::admin
