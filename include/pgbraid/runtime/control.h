#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/base/result.h"
#include "pgbraid/catalog/explain.h"
#include "pgbraid/engine/console_rights.h"
#include "pgbraid/stats/snapshot.h"

namespace pgbraid::config {
struct Snapshot;
}
namespace pgbraid::net {
class Stream;
}

// What the console, the metrics and the signal handlers may ask of the proxy, and the reverse.
namespace pgbraid::runtime {

// `target` is a database's name, or empty for all of them, unless said otherwise.
enum class Operation : std::uint8_t {
  kPause,         // Done once no server is in use, but by idle pinned clients.
  kResume,        // Ends a pause, a kill or, with no target, a suspension.
  kDisable,       // Refuses new logins.
  kEnable,        //
  kReconnect,     // Marks servers close_needed.
  kWaitClose,     // Done once no server so marked is left.
  kKill,          // Drops clients and servers, and leaves each database paused.
  kKillClient,    // `target` is a client's id, in decimal.
  kSuspend,       // No target. Done once buffers are flushed and I/O has stopped.
  kPauseTenant,   // `target` is the tenant. Done as for kPause.
  kResumeTenant,  // `target` is the tenant.
  kKillTenant,    // `target` is the tenant. Drops its clients, and pauses nothing.
};
[[nodiscard]] inline bool targets_tenant(Operation operation) {
  return operation == Operation::kPauseTenant || operation == Operation::kResumeTenant ||
         operation == Operation::kKillTenant;
}

// Every method may be called from any thread and returns at once. A callback runs at most once, on
// any thread, perhaps before the call returns.
class Control {
 public:
  // A failure's text goes to the operator as it is.
  using Done = std::function<void(Result<>)>;
  // What the operator should be told besides the result. Read it only once `done` has run.
  using Notices = std::vector<std::string>;
  // Keeps a waiting operation's callback wanted. Dropping it undoes nothing: a pause stays a pause.
  using Ticket = std::shared_ptr<Notices>;

  virtual ~Control() = default;

  [[nodiscard]] virtual std::shared_ptr<const config::Snapshot> config() const = 0;
  // Asks every worker for its part; answers during a suspension too. The console's own database,
  // pool and connections are left out, as are the averages.
  virtual void gather(stats::Detail detail, std::function<void(stats::Snapshot)> done) = 0;
  // Finds out whether the servers are there, for a gather() with Detail::check_servers.
  virtual void check_servers(std::function<void()> done) = 0;
  // Says how a text would be judged in a database, by its present catalog snapshot.
  [[nodiscard]] virtual Result<catalog::Explanation> explain(const std::string& database,
                                                             std::string_view text) = 0;
  // A pause or suspension that is resumed before it is complete fails.
  virtual Ticket perform(Operation operation, std::string target, Done done) = 0;
};

// What an upgrade carries of a console connection.
struct ConsoleState {
  bool in_transaction = false;
  std::map<std::string, std::string> statements;  // Names to texts.
};

// A client of the database "pgbouncer" that has proved who it is, and has not been told so yet.
struct ConsoleLogin {
  std::string user;
  engine::Rights rights = engine::Rights::kStats;
  std::string application_name;
  std::uint64_t id = 0;    // From the same sequence as other connections' ids.
  std::string cancel_key;  // The body of BackendKeyData, sized for the client's protocol version.
  std::shared_ptr<void> slot = {};  // Counts it towards the client limits for as long as it lasts.
  std::optional<ConsoleState> resumed = {};  // If set, another process has greeted it.
};

// The console, as the proxy sees it. Both methods may be called from any thread.
class ConsoleAcceptor {
 public:
  virtual ~ConsoleAcceptor() = default;

  // Takes over a detached stream, and writes AuthenticationOk and all that follows.
  virtual void adopt(std::unique_ptr<net::Stream> stream, ConsoleLogin login) = 0;
  // Passes on a CancelRequest that matched no client; `key` is what follows its request code.
  virtual void cancel(std::string key) = 0;
};

// Passes on a CancelRequest that matched no client, as the other process of an upgrade may know it.
class CancelForwarder {
 public:
  virtual ~CancelForwarder() = default;

  // It is called on the requester's loop.
  virtual void forward_cancel(std::unique_ptr<net::Stream> requester, std::string key) = 0;
};

}  // namespace pgbraid::runtime
