#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "pgbraid/admin/process_hooks.h"
#include "pgbraid/base/result.h"
#include "pgbraid/runtime/control.h"

namespace pgbraid::net {
class Loop;
}

namespace pgbraid::admin {

// Owns the operator's interfaces: the console, the periodic statistics and, when metrics_port is
// set, the HTTP server. It runs on the main thread's loop, so a long answer stalls no worker.
//
// Create, call and destroy it on that loop's thread; only adopt() and cancel() are for any thread.
// Destroy it after the workers have stopped, and before `control` and the loop.
class Admin final : public runtime::ConsoleAcceptor {
 public:
  // Fails if the metrics port cannot be opened.
  [[nodiscard]] static Result<std::unique_ptr<Admin>> start(net::Loop& loop,
                                                            runtime::Control& control,
                                                            ProcessHooks process);
  ~Admin() override;

  void adopt(std::unique_ptr<net::Stream> stream, runtime::ConsoleLogin login) override;
  void cancel(std::string key) override;

  // A shutdown has begun: /readyz fails from now on.
  void begin_draining();

 private:
  struct Parts;
  explicit Admin(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace pgbraid::admin
