#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>

#include "pgbraid/admin/admin.h"
#include "pgbraid/runtime/proxy.h"
#include "pgbraid/upgrade/format.h"

namespace pgbraid::upgrade {

// What an upgrade needs done to the process. All are called on the main loop.
struct ProcessHooks {
  using Listeners = std::vector<Takeover::Listener>;

  std::function<void(pid_t)> pass_pidfile_to;
  // In the predecessor. The first stops accepting, and gives duplicates of the sockets.
  std::function<Result<Listeners>()> lend_listeners;
  std::function<void()> resume_listening;
  std::function<void(pid_t successor)> on_replaced;
  // In the successor. The second comes once the predecessor can no longer carry on.
  std::function<Result<>(Listeners)> adopt_listeners;
  std::function<void(std::size_t listener)> own_socket_file;
};

// A successor's connection to its predecessor, as it is found at the start.
struct Inheritance {
  // Nothing unless an upgrade has started this process. Call it before anything makes a digest.
  [[nodiscard]] static Result<std::optional<Inheritance>> find();
  // Tells the predecessor why this process cannot start.
  void refuse(const std::string& why) const;

  std::shared_ptr<net::MessageSocket> socket;
  Preamble preamble;
};

// A process's part in upgrades. It may have a predecessor that is still finishing transactions, a
// successor, or both. It lives on the main loop, and stops that once it has nothing left to serve.
class Coordinator final : public runtime::CancelForwarder {
 public:
  using Done = std::function<void(Result<pid_t>)>;

  Coordinator(net::Loop& loop, runtime::Proxy& proxy, admin::Admin& admin, ProcessHooks hooks);
  ~Coordinator() override;
  // It must come before the proxy stops, and the destructor after.
  void stop();

  // Tells the predecessor that this process is ready. The proxy must have been started paused.
  [[nodiscard]] Result<> take_over_from(std::shared_ptr<net::MessageSocket> socket);

  // Why no upgrade can begin now.
  [[nodiscard]] Result<> check_ready() const;
  // Starts the preamble's program with these arguments. After a failure this process carries on.
  void begin(Preamble preamble, const std::vector<std::string>& arguments, Done done);
  // Fails an upgrade whose successor has not been given anything yet.
  void abandon(const std::string& why);
  // Whether a successor has been given the listeners, and has not failed.
  [[nodiscard]] bool superseded() const;

  void forward_cancel(std::unique_ptr<net::Stream> requester, std::string key) override;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace pgbraid::upgrade
