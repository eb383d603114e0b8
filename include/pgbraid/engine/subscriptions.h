#pragma once

#include <list>
#include <memory>
#include <span>
#include <string>

#include "pgbraid/engine/local_pool.h"
#include "pgbraid/io/stream.h"

namespace pgbraid::engine {

class Client;

// Keeps one client subscribed to its channels, on the shared listener of each database that it has
// used while listening, and delivers its notifications.
class Subscriptions {
 public:
  Subscriptions(Client& client, io::Stream& stream) : client_(client), stream_(stream) {}
  Subscriptions(const Subscriptions&) = delete;
  Subscriptions& operator=(const Subscriptions&) = delete;
  ~Subscriptions();

  // Whether the listener of the pool's database is working for this client.
  [[nodiscard]] bool follows(const LocalPool& pool) const;
  // Subscribes to `more` as well as the client's own channels, until settle(). With `afresh`, the
  // notifications that have arrived on those by the time `done` runs are dropped.
  void widen(const std::shared_ptr<LocalPool>& pool, std::span<const std::string> more, bool afresh,
             io::Task done);
  // Subscribes to exactly the channels on which the client listens.
  void settle(const std::shared_ptr<LocalPool>& pool, io::Task done);
  // Writes the queued notifications to the client.
  void write();

  // The rest is for an upgrade.

  // Takes the queued notifications out of each feed that is working.
  using Backlog = std::pair<std::shared_ptr<LocalPool>, std::vector<notify::NotificationRef>>;
  [[nodiscard]] std::vector<Backlog> take_backlogs();
  // Shows `filter` each notification from that listener, and drops those for which it returns true.
  // Null ends that.
  using Filter = absl::AnyInvocable<bool(const notify::NotificationRef&)>;
  void intercept(const std::shared_ptr<LocalPool>& pool, Filter filter);
  [[nodiscard]] bool intercepted() const;
  // Takes a notification as if from that listener, but past the filter.
  void deliver(const std::shared_ptr<LocalPool>& pool, const notify::NotificationRef& notification);

 private:
  struct Feed final : notify::Subscriber {
    Feed(Subscriptions& all, std::shared_ptr<LocalPool> source)
        : owner(all), pool(std::move(source)) {}
    void on_notification(const notify::NotificationRef& notification) override;
    void on_listener_lost(const wire::Error& why) override;
    void accept(const notify::NotificationRef& notification);

    Subscriptions& owner;
    std::shared_ptr<LocalPool> pool;
    Filter filter;
    bool synced = false;
    unsigned refusals = 0;  // Each refusal cancels the acknowledgements being awaited.
  };

  Feed& feed_of(const std::shared_ptr<LocalPool>& pool);
  void sync(Feed& feed, notify::ChannelChange change, bool afresh, io::Task done);

  void check_backlog();
  // Subscriptions may not change while notifications are being published.
  void dismiss_later(wire::Error error);

  Client& client_;
  std::uint64_t client_id_ = 0;  // For the destructor, by when the client is partly destroyed.
  io::Stream& stream_;
  std::list<Feed> feeds_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

// The error that ends a client which may have missed notifications.
[[nodiscard]] wire::Error notifications_lost(std::string_view why);

}  // namespace pgbraid::engine
