#pragma once

#include <memory>

#include "pgbraid/engine/executor_choice.h"
#include "pgbraid/engine/keyed_read.h"
#include "pgbraid/engine/tenancy/router.h"
#include "pgbraid/exec/batch.h"

namespace pgbraid::engine {

class Client;

// Takes each request of one client that needs a server to its executor: it routes the request,
// waits in the pool's queue, and then joins a batch or has the client relay it.
class Checkout final : public ServerWaiter, private exec::BatchMember {
 public:
  enum class State : std::uint8_t {
    kIdle,    // It has no request.
    kParked,  // The request waits for a primary, for the directory or for the shared listener.
    kAwaitingProof,  // It waits to learn whether the cache is up to date.
    kQueued,
    kBatched,
  };

  Checkout(Client& client, std::shared_ptr<LocalPool> pool)
      : client_(client), pool_(std::move(pool)) {}

  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] bool waiting() const {
    return state_ == State::kParked || state_ == State::kQueued;
  }
  // Whether the request is on its way to an answer, with no backend of its own.
  [[nodiscard]] bool served() const {
    return state_ == State::kBatched || state_ == State::kAwaitingProof;
  }
  // Whether the request is queued, and routing it again would choose the same queue.
  [[nodiscard]] bool waits_in_place() const;
  // Whether the request is a write in a group, which may commit whatever its client is told.
  [[nodiscard]] bool in_write_group() const { return state_ == State::kBatched && mergeable; }
  // Whether the present request, or else the last one, was known to take little time.
  [[nodiscard]] bool quick() const { return choice_.cost > Duration::zero(); }
  [[nodiscard]] std::optional<stats::Count> reason_to_relay() const { return choice_.reason; }
  // Whether its client has a deferred transaction that a shutdown must let finish.
  [[nodiscard]] bool outlasts_drain() const;
  // Null unless the request is in a batch.
  [[nodiscard]] const Server* batch_server() const { return batch_server_; }

  // These describe the present request, or else the last one.
  [[nodiscard]] const std::shared_ptr<LocalPool>& pool() const { return pool_; }
  [[nodiscard]] const pool::TenantRef& queued_as() const { return tenant; }
  [[nodiscard]] RoutedClient routed() const;
  [[nodiscard]] std::string tenant_key() const;
  // The same while a request or a visit is under way, and otherwise the tenant that the session
  // names. So a tenant that was set for one transaction ends with it.
  [[nodiscard]] std::string current_tenant() const;
  [[nodiscard]] TenantGuard& guard() { return router().guard; }
  [[nodiscard]] CatalogWait& catalog_wait() { return router().catalog_wait; }
  [[nodiscard]] ClientTypeIds& type_ids() { return router().type_ids; }
  // The end of the last pause or failover that has held requests back here; `now` if it goes on.
  [[nodiscard]] Time delayed_until(Time now) const;

  void begin(std::unique_ptr<request::Request> request);
  // Gives the request up, wherever it waits.
  void withdraw();
  // The same, for a request that is about to get an error.
  void fail();
  // Routes a request that is waiting afresh.
  void reroute();
  // For the FreshnessGate.
  void on_proof(bool proven);

  // For the request that leads a batch, and for those that it takes along; see batch_forming.h.

  // Classifies the request again, if the catalog snapshot has changed during the wait.
  const request::Request& refresh_request();
  void leave_queue();
  // Returns false, with the request queued again, if the catalog or the tenant's place has changed
  // during the wait.
  [[nodiscard]] bool join(Server& server, exec::Batch& batch);

  // For a client from another process: what its last request had, and the server that it has kept.
  void resume(pool::TenantRef queue, bool on_replica);
  void adopt(Server& server);

  // A request that has been tried already goes to no batch and no replica, and keeps its start
  // time.
  [[nodiscard]] bool resent() const { return resent_; }
  void set_resent(bool resent) { resent_ = resent; }

 private:
  [[nodiscard]] Router& router();
  void enter(State state);
  [[nodiscard]] bool rightly_routed();
  void find_server();
  [[nodiscard]] bool consults_cache();
  [[nodiscard]] bool answer_from_cache();
  void ask_pool();
  [[nodiscard]] bool route();
  [[nodiscard]] bool awaits_listener();
  void choose_executor();
  [[nodiscard]] bool batch_can_translate();
  void run_alone(stats::Count read_reason, stats::Count write_reason);
  void relay_on(Server& server);

  void on_granted(Server& server) override;
  void on_refused(pool::Refusal why) override;
  void on_long_wait() override;
  void on_batch_reply(std::string_view reply) override;
  void on_fall_back(stats::Count cause) override;
  void on_outcome_unknown() override;

  Client& client_;
  std::shared_ptr<LocalPool> pool_;
  std::unique_ptr<Router> router_;             // Made at first use, as a plain account needs none.
  std::unique_ptr<request::Request> request_;  // Null exactly in State::kIdle.
  std::unique_ptr<KeyedRead> keyed_;  // Only while it waits, and if it may share its result.
  Server* batch_server_ = nullptr;
  ExecutorChoice choice_;
  std::uint8_t fallbacks_ = 0;  // How often the request has left a batch.
  std::uint16_t place_in_batch_ = 0;
  State state_ = State::kIdle;
  bool resent_ = false;
  bool to_replica_ = false;
  bool awaits_primary_ = false;  // Why it is parked, if it is.
};

}  // namespace pgbraid::engine
