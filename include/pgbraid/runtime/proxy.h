#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "pgbraid/config/snapshot.h"
#include "pgbraid/net/loop.h"
#include "pgbraid/net/socket.h"
#include "pgbraid/net/tls.h"
#include "pgbraid/runtime/control.h"

namespace pgbraid::runtime {

class Operations;
struct Process;

// The pooler proper: its worker threads, and all that they share.
class Proxy final : public Control {
 public:
  // Starts the workers. Fails if the snapshot's certificates or LDAP options are unusable.
  [[nodiscard]] static Result<std::unique_ptr<Proxy>> start(const config::SnapshotPtr& config,
                                                            bool paused = false);
  explicit Proxy(std::unique_ptr<Process> process);
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy() override;

  // For an upgrade, which works on the workers themselves.
  [[nodiscard]] Process& process() { return *process_; }
  // Call it before the first connection. The console must outlive stop().
  void set_console(ConsoleAcceptor& console);
  // The first worker's loop. Listeners that accept there spare its connections a change of
  // thread. They must be started and destroyed on that loop, and be gone before stop().
  [[nodiscard]] net::Loop& accept_loop();
  // Takes over a client's socket. Any thread may call it.
  void adopt(net::Socket socket);

  // Puts a snapshot in force on every worker before returning, or changes nothing and says why.
  // A worker's thread must not call it.
  [[nodiscard]] Result<> apply(const config::SnapshotPtr& config);
  // The certificates and keys that are in force.
  [[nodiscard]] std::vector<net::TlsFile> tls_files() const;
  void set_reload_status(stats::ReloadStatus status);

  // For a shutdown: a client that needs a server for a new transaction is dropped.
  void drain_servers();
  // After that, unless a transaction that holds no backend may still need one: has servers close as
  // they are released, and drops pinned clients once all transactions have ended. `done` runs on a
  // worker.
  void pause_unless_needed(const std::function<void(bool paused)>& done);
  // For a shutdown with a grace period: see engine::close_clients_in_turn.
  void close_clients_in_turn(double progress);
  // From now on a unix socket serves only the console and cancel requests.
  void refuse_unix_logins();
  [[nodiscard]] std::size_t server_count() const;
  // Counts the clients that have logged in, but not the console's.
  [[nodiscard]] std::size_t client_count() const;
  // Closes every connection and joins the workers.
  void stop();

  [[nodiscard]] config::SnapshotPtr config() const override;
  void gather(stats::Detail detail, std::function<void(stats::Snapshot)> done) override;
  void check_servers(std::function<void()> done) override;
  [[nodiscard]] Result<catalog::Explanation> explain(const std::string& database,
                                                     std::string_view text) override;
  Ticket perform(Operation operation, std::string target, Done done) override;

 private:
  std::unique_ptr<Process> process_;
  std::atomic<unsigned> next_worker_{0};
  std::unique_ptr<Operations> operations_;
};

}  // namespace pgbraid::runtime
