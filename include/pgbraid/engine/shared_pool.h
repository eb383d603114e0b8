#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "pgbraid/engine/login_check.h"
#include "pgbraid/engine/shared_database.h"
#include "pgbraid/pool/pool.h"
#include "pgbraid/session/context.h"
#include "pgbraid/session/defaults.h"

namespace pgbraid::engine {

struct SharedUser {
  const std::shared_ptr<pool::Cap> cap = std::make_shared<pool::Cap>();
  std::atomic<int> clients{0};
};

// The settings and the ParameterStatus values with which a client's session starts.
struct SessionStart {
  session::SettingsRef settings;  // The startup parameters, as the server spells them.
  session::ReportRef report;
  session::DefaultsRef defaults;
};

// What all workers share of the servers of one database and user. Safe on any thread.
class SharedPool {
 public:
  static constexpr int kAnyHost = -1;

  std::shared_ptr<SharedDatabase> database;
  std::string user;     // This is the role that logs in to the servers.
  int host = kAnyHost;  // An index into the database's endpoints, if their roles are watched.
  std::shared_ptr<SharedUser> shared_user;
  std::shared_ptr<pool::Pool> pool;
  session::PoolFacts facts;
  LoginCheck login_check;
  std::atomic<std::size_t> next_host{0};
  std::atomic<bool> uses_second_secret{
      false};                           // Which secret the last server login succeeded with.
  std::atomic<bool> superseded{false};  // The database has other hosts now, and another pool.

  // Looks up startup parameters that a server has accepted. An empty digest stands for none.
  [[nodiscard]] std::optional<SessionStart> session_start(Digest parameters) const;
  void remember(Digest parameters, SessionStart start);
  // Takes note of a new backend, and gives the defaults that it is to use. If a login to its
  // server no longer gives what it gave the earlier backends, they are all replaced.
  [[nodiscard]] session::DefaultsRef note_backend(const session::Report& report,
                                                  session::DefaultsRef defaults);
  // Servers are replaced as they fall idle, and the next login asks a new one.
  void reconnect();
  void forget_welcomes();

 private:
  mutable std::mutex mutex_;
  absl::flat_hash_map<Digest, SessionStart> session_starts_;  // Guarded by mutex_.
};

}  // namespace pgbraid::engine
