#pragma once

#include <memory>

#include "pgbraid/engine/network.h"
#include "pgbraid/io/timer.h"
#include "pgbraid/session/defaults.h"
#include "pgbraid/session/question.h"

namespace pgbraid::engine {

class Server;

class LocalPool;

// Whether the pool's role must be one that cannot get round a tenant's seal.
[[nodiscard]] bool must_confine_role(const LocalPool& pool);

// Takes a new server connection from nothing to ready for clients. It logs in, runs connect_query,
// reads the session's defaults, measures a round trip, and reads the catalog if routing needs that.
// It ends with Server::finish_opening() or Server::fail_to_open(), either of which destroys it.
class ServerSetup {
 public:
  explicit ServerSetup(Server& server);

 private:
  void on_login(LoginOutcome outcome);
  void try_support();
  void ask_defaults(session::ServerSupport support);
  void on_defaults(const session::Answers& answers, const session::DefaultsInquiry& inquiry);
  void check_role();
  void measure_round_trip();
  void on_round_trip(Duration took);
  void await_snapshot();

  Server& server_;
  bool tried_support_ = false;
  io::Pending connecting_;
  io::Pending building_snapshot_;
  Duration round_trip_{};
  std::unique_ptr<io::Timer> retry_;  // While another server reads the catalog.
};

}  // namespace pgbraid::engine
