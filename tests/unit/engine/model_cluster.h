#pragma once

#include <list>
#include <map>

#include "pgbraid/engine/shared.h"
#include "pgbraid/engine/worker.h"
#include "plan.h"
#include "simulated_io.h"

namespace pgbraid::engine::test {

// One model backend, and its connection.
struct ModelBackend {
  ModelBackend(std::vector<std::string>& committed, std::int32_t own_pid, std::string on_database)
      : model(committed), pid(own_pid), database(std::move(on_database)) {}

  // Runs at most that many of the bytes that the pooler has sent.
  void run(std::size_t most = SIZE_MAX);

  Model model;
  const std::int32_t pid;
  const std::string database;
  const std::shared_ptr<Link> link = std::make_shared<Link>();
};

// The servers behind the pooler, and what stands in for their monitors and shared listeners.
class ModelCluster final : public Network, public DatabaseServices {
 public:
  ModelCluster(const Plan& plan, SimulatedLoop& loop, Shared& shared)
      : plan_(plan), loop_(loop), shared_(shared) {}

  // Lets each standby replay all that has been committed, and tells the workers.
  void replicate();

  [[nodiscard]] io::Pending connect(LocalPool& pool, wire::Parameters parameters, Use use,
                                    io::Callback<LoginOutcome> done) override;
  [[nodiscard]] io::Pending cancel(const ServerSession& session, Duration timeout,
                                   io::Callback<Result<>> done) override;
  [[nodiscard]] io::Pending resolve(const config::Endpoint& endpoint,
                                    io::Callback<Result<std::vector<io::Address>>> done) override;

  void request(ListenRequest request) override;
  void request_proof(ProofRequest /*request*/) override {}
  void watch_hosts(std::shared_ptr<SharedDatabase> database, std::string user) override;
  void follow_placements(std::shared_ptr<SharedDatabase> /*database*/,
                         std::string /*user*/) override {}
  void note_subscriber(std::shared_ptr<SharedPool> /*pool*/, std::uint64_t /*client*/,
                       bool /*present*/) override {}
  void vacate(std::shared_ptr<SharedDatabase> /*database*/) override {}
  void drop_listener(const std::shared_ptr<SharedDatabase>& /*database*/,
                     const std::string& /*why*/) override {}
  void prune() override {}
  void stop() override {}

  std::vector<std::string> committed;  // The writes to all primaries, in order.
  std::list<ModelBackend> backends;

 private:
  struct Database {
    std::shared_ptr<ModelHost> primary = std::make_shared<ModelHost>();
    std::shared_ptr<ModelHost> standby = std::make_shared<ModelHost>(ModelHost{.replayed = 0});
    std::shared_ptr<SharedDatabase> watched = nullptr;
  };

  const Plan& plan_;
  SimulatedLoop& loop_;
  Shared& shared_;
  std::map<std::string, Database> databases_;
  std::int32_t last_pid_ = 0;
};

// The pooler's configuration for that plan. Its clients use the database "app".
[[nodiscard]] config::SnapshotPtr configuration_for(const Plan& plan);

}  // namespace pgbraid::engine::test
