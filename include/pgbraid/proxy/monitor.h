#pragma once

#include <list>
#include <memory>
#include <optional>

#include "pgbraid/net/timer.h"
#include "pgbraid/proxy/side_connection.h"
#include "pgbraid/proxy/target.h"

namespace pgbraid::proxy {

// Asks each host of a database, over and over, whether it is the primary and how far its WAL has
// got, and tells every worker. Each host has a connection for it, which a full pool cannot delay.
class Monitor {
 public:
  Monitor(Worker& worker, const Target& target);

  // Whether it logs in as someone other than `user`, and has reached no host that way.
  [[nodiscard]] bool blind_as_other_than(const std::string& user) const;

 private:
  struct Watch final : SideConnection::Owner {
    Watch(Monitor& owner, std::shared_ptr<LocalPool> host_pool)
        : monitor(owner), pool(std::move(host_pool)) {}
    [[nodiscard]] std::size_t host() const { return static_cast<std::size_t>(pool->shared->host); }
    void tick(Time now);
    void on_message(const wire::Frame& message) override;
    void on_answered() override;
    void on_lost(const std::string& why) override;

    Monitor& monitor;
    std::shared_ptr<LocalPool> pool;
    std::unique_ptr<SideConnection> connection;
    std::optional<Time> requested;  // While a question is out.
    routing::Sample sample;
    bool standby = false;  // When it last answered.
    Time retry_at;
    std::string complaint;  // The last one logged.
  };

  void tick();
  void observe(const Watch& watch, const routing::Sample& sample);
  void publish();
  void close_servers(std::size_t host, const char* why);
  void announce();

  Worker& worker_;
  std::shared_ptr<SharedDatabase> database_;
  config::DatabasePtr config_;
  routing::Topology topology_;
  std::optional<std::size_t> last_primary_;
  std::list<Watch> watches_;
  net::Timer timer_;
};

}  // namespace pgbraid::proxy
