#pragma once

#include <map>
#include <memory>

#include "pgbraid/proxy/host_monitor.h"
#include "pgbraid/proxy/shared_listener.h"

namespace pgbraid::proxy {

struct Shared;

// Owns each database's shared listener and host monitor. They all run on the first worker.
class DatabaseServices {
 public:
  explicit DatabaseServices(Worker& worker) : worker_(worker) {}

  // These may be called on any worker's thread.
  static void request(Shared& shared, SharedListener::Request request);
  static void watch_hosts(Shared& shared, std::shared_ptr<SharedDatabase> database,
                          std::string user);
  // A client of this pool has begun, or ceased, to rely on its database's listener.
  static void note_subscriber(Shared& shared, std::shared_ptr<SharedPool> pool,
                              std::uint64_t client, bool present);
  // Closes the connections that would only stand in the way of dropping or copying the database.
  static void vacate(Shared& shared, std::shared_ptr<SharedDatabase> database);

  // Disconnects the database's listener, if any, because its server is no longer the primary.
  void drop_listener(const std::shared_ptr<SharedDatabase>& database, const std::string& why);
  // Stops the services of databases that were removed or now point to other hosts.
  void prune();

 private:
  struct Group {
    config::DatabasePtr config;
    std::unique_ptr<SharedListener> listener;
    std::unique_ptr<HostMonitor> monitor;
    routing::PrimaryHistory history;  // Left by the last monitor for the next.
  };

  Group& group_of(const std::shared_ptr<SharedDatabase>& database);
  SharedListener& listener_of(const std::shared_ptr<SharedDatabase>& database);

  Worker& worker_;
  std::map<std::shared_ptr<SharedDatabase>, Group> groups_;
};

}  // namespace pgbraid::proxy
