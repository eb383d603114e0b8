#pragma once

#include <list>
#include <random>

#include "model_cluster.h"
#include "scripted_client.h"

namespace pgbraid::engine {
class Client;
class Server;
}  // namespace pgbraid::engine

namespace pgbraid::engine::test {

// The daemon's own workers, with scripted clients in front of them and model servers behind. The
// seed decides what happens next. run() throws if an invariant breaks:
//
// - each client gets the replies, and makes the commits, that a direct connection would;
// - no statement runs under another client's settings, and no row goes to another client;
// - each statement runs on its tenant's shard, and a standby serves no read that it is behind for;
// - a backend that returns to the pool is at rest, in the server's eyes too;
// - every reply matches the ledger, and no assertion fails;
// - every client finishes.
class World {
 public:
  explicit World(Plan plan);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  void run();
  // The sum over all workers and databases.
  [[nodiscard]] std::uint64_t count(stats::Count what) const;

  std::size_t most_statements = 0;  // That any backend has held between visits.

 private:
  struct Player : ScriptedClient {
    using ScriptedClient::ScriptedClient;

    Worker* worker = nullptr;
    std::uint64_t id = 0;  // Zero until it has logged in.
    io::Pending login;
  };

  [[nodiscard]] std::size_t below(std::size_t bound) { return random_() % bound; }
  [[nodiscard]] std::size_t piece_size() { return 1 + below(plan_.largest_piece); }
  [[nodiscard]] static Client* client_of(const Player& player);
  // Null if the backend is between two workers, or has been closed.
  [[nodiscard]] Server* server_of(const ModelBackend& backend) const;

  void log_in(Player& player);
  bool step();
  bool step(Player& player);
  bool step(ModelBackend& backend);
  void end_turn();
  void check_idle_backends();
  void let_time_pass();
  void change_catalog(bool migrates);
  void suffer_mishap();

  Plan plan_;
  std::mt19937_64 random_;
  SimulatedLoop loop_;
  Shared shared_;
  ModelCluster cluster_{plan_, loop_, shared_};
  std::list<Worker> workers_;
  std::list<Player> players_;
};

}  // namespace pgbraid::engine::test
