#pragma once

#include <memory>
#include <optional>
#include <string>

#include "pgbraid/engine/target.h"
#include "pgbraid/io/timer.h"

namespace pgbraid::engine {

// Looks up tenants' shards in a database's directory, for one worker. It keeps recent answers in
// front of the shared cache, runs directory_query, and listens for changes on directory_channel.
class Directory final : private notify::Subscriber {
 public:
  Directory(Worker& worker, DatabaseLayout layout);
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;
  ~Directory();

  // Returns a cached answer, or nothing if the directory has to be asked.
  [[nodiscard]] std::optional<routing::DirectoryCache::Hit> find(std::string_view tenant, Time now);
  // Asks as `user`, then reroutes the client, or refuses its request if the query failed.
  void look_up(const std::string& tenant, const std::string& user, std::uint64_t client);

 private:
  void ask(const std::string& tenant, const std::string& user);
  void query(const std::string& tenant, const std::string& user, const Target& target);
  void finish(const std::string& tenant, const std::string& user,
              const routing::DirectoryCache::Answer& answer);
  void listen(const Target& target, io::Task done);
  void listen_again();
  void on_notification(const notify::NotificationRef& notification) override;
  void on_listener_lost(const wire::Error& why) override;

  Worker& worker_;
  DatabaseLayout layout_;
  NameTable<routing::DirectoryCache::Hit> recent_;
  NameTable<io::Pending> asking_;  // An entry is null while the listener is being awaited.
  std::shared_ptr<LocalPool> listening_;
  std::string user_;  // Who asked last, or was last tried as the listener.
  // Notifications may have been missed. Once it listens again, every answer is dropped.
  bool may_have_missed_ = false;
  // The server is up but refuses the listener, so tenants may be moving with no notification.
  bool refused_ = false;
  io::Timer retry_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace pgbraid::engine
