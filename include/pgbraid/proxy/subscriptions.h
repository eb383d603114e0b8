#pragma once

#include <list>
#include <memory>
#include <span>
#include <string>

#include "pgbraid/net/stream.h"
#include "pgbraid/proxy/local_pool.h"

namespace pgbraid::proxy {

class Client;

// One client's channels on the shared listener of each database that it has used while listening.
class Subscriptions {
 public:
  Subscriptions(Client& client, net::Stream& stream) : client_(client), stream_(stream) {}
  Subscriptions(const Subscriptions&) = delete;
  Subscriptions& operator=(const Subscriptions&) = delete;
  ~Subscriptions();

  // Whether the listener of the pool's database is working for this client.
  [[nodiscard]] bool follows(const LocalPool& pool) const;
  // Adds `more` to the client's own channels until settle(). With `afresh`, what has come on those
  // by the time `done` runs is dropped.
  void widen(const std::shared_ptr<LocalPool>& pool, std::span<const std::string> more, bool afresh,
             net::Task done);
  // Leaves the client with exactly its own channels.
  void settle(const std::shared_ptr<LocalPool>& pool, net::Task done);
  // Writes what the client is owed.
  void write();

 private:
  struct Feed final : notify::Subscriber {
    Feed(Subscriptions& all, std::shared_ptr<LocalPool> source)
        : owner(all), pool(std::move(source)) {}
    void on_notification(const notify::NotificationRef& notification) override;
    void on_listener_lost(const wire::Error& why) override;

    Subscriptions& owner;
    std::shared_ptr<LocalPool> pool;
    bool synced = false;
    unsigned refusals = 0;  // Each voids the acknowledgements that were awaited.
  };

  Feed& feed_of(const std::shared_ptr<LocalPool>& pool);
  void sync(Feed& feed, notify::ChannelChange change, bool afresh, net::Task done);

  void check_backlog();
  // Subscriptions may not change while notifications are being published.
  void dismiss_later(wire::Error error);

  Client& client_;
  std::uint64_t client_id_ = 0;  // For the destructor, by when the client is partly destroyed.
  net::Stream& stream_;
  std::list<Feed> feeds_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace pgbraid::proxy
