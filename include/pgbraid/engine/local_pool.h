#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <memory>

#include "pgbraid/engine/keyed_read.h"
#include "pgbraid/engine/local_database.h"
#include "pgbraid/engine/sharing_policy.h"
#include "pgbraid/exec/shape_history.h"
#include "pgbraid/pool/dispatcher.h"
#include "pgbraid/wire/messages.h"

namespace pgbraid::engine {

class Server;
struct ServerSession;

// A client or an internal query that asks the pool for a server.
class ServerWaiter : public pool::Waiter {
 public:
  // The server is the borrower's until it calls Server::release or Server::close.
  virtual void on_granted(Server& /*server*/) {}
  virtual void on_slot(pool::Slot /*slot*/) {}
  virtual void on_refused(pool::Refusal why) = 0;
  virtual void on_long_wait() {}

 protected:
  ~ServerWaiter() = default;
};

// One worker's part of a pool: it owns the servers that are here, and carries out what the
// dispatcher decides.
class LocalPool final : public pool::DispatcherHost {
 public:
  // How long a request that only prepares statements waits for a server: while clients keep every
  // one, and at most.
  static constexpr Duration kParsePatience = std::chrono::milliseconds(50);
  static constexpr Duration kLongestParseWait = std::chrono::seconds(1);

  LocalPool(Worker& worker, std::shared_ptr<SharedPool> pool);
  LocalPool(const LocalPool&) = delete;
  LocalPool& operator=(const LocalPool&) = delete;
  ~LocalPool() override;

  Worker& worker;
  const std::shared_ptr<SharedPool> shared;
  const std::shared_ptr<LocalDatabase> database;
  session::Context context;
  exec::ShapeHistory history;
  SharingPolicy sharing{dispatcher_};
  QueuedReads queued_reads;
  // These are the defaults of the last server that this worker has seen.
  session::DefaultsRef defaults = std::make_shared<const session::Defaults>();

  [[nodiscard]] pool::Dispatcher& dispatcher() { return dispatcher_; }
  [[nodiscard]] const auto& servers() const { return servers_; }
  void reconfigure();
  // Brings the context's snapshot up to date. Call it before classifying anything.
  void refresh(Time now) {
    const CatalogWatch& watch = shared->database->catalog;
    context.now = now;
    context.snapshot_current = watch.current(now);
    context.snapshot_confirmed_at = watch.confirmed_at();
    if (watch.version() != (context.snapshot ? context.snapshot->version() : 0)) {
      context.snapshot = watch.snapshot();
      context.snapshot_since = now;
    }
    if (!context.snapshot) context.snapshot_current = false;
    if (!context.snapshot_current) context.catalog_changes = watch.changes();
  }
  // "host:port" if it is the pool of one watched host, and otherwise empty.
  [[nodiscard]] std::string host_name() const;
  [[nodiscard]] wire::Error explain(pool::Refusal why) const;
  // Whether a request that only prepares statements has waited so long that the pooler should
  // acknowledge it itself.
  [[nodiscard]] bool parses_overdue(Duration waited) const;

  void dispatch(Time now);
  void tick(Time now);
  // While any account has clients, min_pool_size is kept up.
  void count_warmth(int change);
  // Makes a server of a connection that another process has opened. See Client::resume_on().
  [[nodiscard]] Server& adopt(pool::Slot slot, ServerSession session);
  // Destroys a server that the dispatcher has forgotten.
  void discard(Server& server);
  void close_servers(std::string_view why);
  // Call it once a second. Returns whether the pool may be dropped: after pool_idle_timeout or, for
  // a user whom no file lists, as soon as it is empty, since such roles come and go.
  [[nodiscard]] bool sweep(Time now, bool wanted);

  void grant(pool::Waiter& waiter, pool::PooledConnection& connection) override;
  void grant_slot(pool::Waiter& waiter, pool::Slot slot) override;
  void reject(pool::Waiter& waiter, pool::Refusal why) override;
  void notify_waiting(pool::Waiter& waiter) override;
  bool awaits_client(pool::PooledConnection& connection) override;
  void open(pool::Opening opening) override;
  void close(pool::PooledConnection& connection, pool::CloseReason why) override;
  void check(pool::PooledConnection& connection) override;
  void send(pool::PooledConnection& connection, pool::WorkerId to) override;
  void evict(pool::PooledConnection& connection) override;
  void wants_dispatch() override;
  void wake(pool::WorkerId self) override;

 private:
  void receive(std::unique_ptr<Server> server);
  void check_addresses(Time now);
  void shrink();

  absl::flat_hash_map<Server*, std::unique_ptr<Server>> servers_;
  std::atomic<bool> woken_{false};
  bool due_ = false;
  int warmth_ = 0;
  Time last_used_;
  Time next_address_check_;
  std::vector<io::Pending> address_checks_;
  pool::Dispatcher dispatcher_;  // It is last, as other threads call wake() until it goes.
};

[[nodiscard]] wire::Error no_room_under_caps();

// The pool module keeps a login's error as plain text. These convert to that text and back.
[[nodiscard]] std::string pack(const wire::Error& error);
[[nodiscard]] wire::Error unpack(const std::string& packed);

}  // namespace pgbraid::engine
