#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/cluster/pooled_sampler.h"
#include "pgbraid/cluster/side_connection.h"
#include "pgbraid/cluster/user_rotation.h"
#include "pgbraid/routing/topology.h"

namespace pgbraid::cluster {

// Keeps a connection to one host of a database, and samples the host on it at every tick.
class HostProbe {
 public:
  enum class Outage : std::uint8_t {
    kLate,         // An answer is overdue, and may still come.
    kBroken,       // The connection has ended, and a new one is being tried.
    kUnreachable,  // A new connection could not be made.
    kSilent,       // The connection has been given up for want of an answer.
  };

  // No call may destroy the probe.
  class Observer {
   public:
    virtual void on_sample(HostProbe& probe, const routing::Sample& sample) = 0;
    virtual void on_outage(HostProbe& probe, Outage outage, const std::string& why) = 0;
    virtual void on_refusal(HostProbe& probe, const routing::HostRefusal& refusal) = 0;

   protected:
    ~Observer() = default;
  };

  // It logs in as `pool` does, until that is refused.
  HostProbe(std::shared_ptr<engine::LocalPool> pool, routing::Sampler::Detail detail,
            Observer& observer);

  [[nodiscard]] std::size_t host() const { return static_cast<std::size_t>(pool_->shared->host); }
  // For further queries. Null unless it is logged in.
  [[nodiscard]] SideConnection* connection() const;
  [[nodiscard]] const std::string& position_error() const { return sampler_.position_error(); }

  void tick(Time now);
  // Closes its connection, and leaves the host alone for that long.
  void suspend(Duration span);
  // Names a user to try if the host is refusing the probe.
  void offer_user(const std::string& user);

 private:
  // What the probe has while the host refuses it.
  struct Refused {
    routing::HostRefusal refusal;
    UserRotation users;
    PooledSampler sampler;
    Time next_sample = {};
    std::optional<Time> last_answer = {};
  };

  void connect(Time now);
  void request_sample(Time now);
  void on_answers();
  void check_overdue(Time now);
  void on_lost(const SideConnection::Failure& failure);
  void disconnect(Duration retry_after);
  void on_outage(Outage outage, const std::string& why);
  void on_refusal(const wire::Error& error);
  void sample_through_pools(Time now);
  void report(const routing::Sample& sample);

  std::shared_ptr<engine::LocalPool> pool_;
  const routing::Sampler::Detail detail_;
  Observer& observer_;
  bool in_recovery_ = true;  // When it last answered.

  std::unique_ptr<SideConnection> connection_;
  Time attempted_;  // When the latest connection was begun.
  Time retry_at_;
  // Whether the last login was given up early. The next then has all of server_connect_timeout.
  bool login_cut_short_ = false;
  routing::Sampler sampler_;
  std::optional<Time> awaited_since_;  // While a sample is under way.
  std::vector<routing::Sampler::Answer> answers_;
  std::optional<Refused> refused_;
};

}  // namespace pgbraid::cluster
