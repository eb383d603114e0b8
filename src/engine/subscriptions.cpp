#include "pgbraid/engine/subscriptions.h"

#include <fmt/format.h>

#include "pgbraid/engine/client.h"
#include "pgbraid/engine/database_services.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/notify/encoding.h"

namespace pgbraid::engine {
namespace {

const notify::Channels& channels_of(const Client& client) {
  static const notify::Channels kNone;
  return client.session().extras ? client.session().extras->channels : kNone;
}

}  // namespace

Subscriptions::~Subscriptions() {
  for (Feed& feed : feeds_) {
    notify::ChannelChange change;
    feed.pool->database->subscriber_table.set_channels(feed, {}, change);
    feed.pool->database->change_channels(feed.pool->shared, std::move(change), nullptr);
    feed.pool->worker.shared().services->note_subscriber(feed.pool->shared, client_id_, false);
  }
}

bool Subscriptions::follows(const LocalPool& pool) const {
  return std::any_of(feeds_.begin(), feeds_.end(), [&pool](const Feed& feed) {
    return feed.synced && feed.pool->database->stands_for(*pool.database);
  });
}

Subscriptions::Feed& Subscriptions::feed_of(const std::shared_ptr<LocalPool>& pool) {
  for (Feed& feed : feeds_) {
    if (feed.pool->database->stands_for(*pool->database)) return feed;
  }
  client_id_ = client_.id();
  pool->worker.shared().services->note_subscriber(pool->shared, client_id_, true);
  return feeds_.emplace_back(*this, pool);
}

void Subscriptions::widen(const std::shared_ptr<LocalPool>& pool, std::span<const std::string> more,
                          bool afresh, io::Task done) {
  Feed& feed = feed_of(pool);
  notify::SubscriberTable& subscriber_table = feed.pool->database->subscriber_table;
  notify::ChannelChange change;
  if (!feed.synced) {
    for (const std::string& channel : channels_of(client_))
      subscriber_table.subscribe(feed, channel, change);
  }
  for (const std::string& channel : more) subscriber_table.subscribe(feed, channel, change);
  sync(feed, std::move(change), afresh, std::move(done));
}

void Subscriptions::settle(const std::shared_ptr<LocalPool>& pool, io::Task done) {
  Feed& current = feed_of(pool);
  for (Feed& feed : feeds_) {
    notify::ChannelChange change;
    feed.pool->database->subscriber_table.set_channels(feed, channels_of(client_), change);
    if (&feed == &current) {
      sync(feed, std::move(change), false, std::exchange(done, nullptr));
    } else {
      feed.pool->database->change_channels(feed.pool->shared, std::move(change), nullptr);
    }
  }
}

void Subscriptions::sync(Feed& feed, notify::ChannelChange change, bool afresh, io::Task done) {
  feed.pool->database->change_channels(
      feed.pool->shared, std::move(change),
      [&feed, afresh, refusals = feed.refusals, alive = std::weak_ptr(alive_),
       done = std::move(done)]() mutable {
        if (alive.expired() || refusals != feed.refusals) return;
        feed.synced = true;
        if (afresh) feed.keep_queued(channels_of(feed.owner.client_));
        done();
      });
}

void Subscriptions::write() {
  for (Feed& feed : feeds_) {
    if (feed.queued_bytes() == 0) continue;
    const std::string_view from = client_.session().report->value("server_encoding");
    const std::string_view to = client_.session().report->value("client_encoding");
    for (const notify::NotificationRef& owed : feed.take_queued(channels_of(client_))) {
      if (from == to) {
        notify::write_notification(stream_.out(), *owed);
        continue;
      }
      auto channel = notify::convert(owed->channel, from, to);
      auto payload = notify::convert(owed->payload, from, to);
      if (!channel || !payload) {
        return dismiss_later(
            {"22P05", fmt::format("a notification has no equivalent in encoding \"{}\"", to)});
      }
      notify::write_notification(stream_.out(),
                                 {owed->pid, std::move(*channel), std::move(*payload)});
    }
  }
}

void Subscriptions::dismiss_later(wire::Error error) {
  Worker& worker = client_.account().worker;
  worker.loop().defer([&worker, id = client_.id(), error = std::move(error)] {
    if (Client* client = worker.client(id)) client->dismiss(error);
  });
}

void Subscriptions::check_backlog() {
  std::size_t bytes = 0;
  for (const Feed& feed : feeds_) bytes += feed.queued_bytes();
  const std::size_t limit = client_.account().worker.settings().max_notify_backlog;
  if (limit == 0 || bytes <= limit) return;
  dismiss_later(
      {"53400",
       "terminating connection because it is not reading its notifications (max_notify_backlog)"});
}

std::vector<Subscriptions::Backlog> Subscriptions::take_backlogs() {
  std::vector<Backlog> backlogs;
  for (Feed& feed : feeds_) {
    if (feed.subscribed()) backlogs.emplace_back(feed.pool, feed.take_queued(channels_of(client_)));
  }
  return backlogs;
}

void Subscriptions::intercept(const std::shared_ptr<LocalPool>& pool, Filter filter) {
  feed_of(pool).filter = std::move(filter);
}

bool Subscriptions::intercepted() const {
  return std::ranges::any_of(feeds_, [](const Feed& feed) { return feed.filter != nullptr; });
}

void Subscriptions::deliver(const std::shared_ptr<LocalPool>& pool,
                            const notify::NotificationRef& notification) {
  feed_of(pool).accept(notification);
}

void Subscriptions::Feed::on_notification(const notify::NotificationRef& notification) {
  if (!filter || !filter(notification)) accept(notification);
}

void Subscriptions::Feed::accept(const notify::NotificationRef& notification) {
  const std::int32_t pid = owner.client_.shown_pid(notification->pid);
  enqueue(pid == notification->pid ? notification
                                   : std::make_shared<const notify::Notification>(
                                         pid, notification->channel, notification->payload));
  pool->database->counters.add(stats::Count::kNotifications);
  owner.client_.deliver_notifications();
  owner.check_backlog();
}

void Subscriptions::Feed::on_listener_lost(const wire::Error& why) {
  // A request that was waiting for the listener has not run, and its client has missed nothing.
  if (!synced && owner.client_.parked()) {
    ++refusals;
    return owner.client_.refuse({why.code, "cannot listen for notifications: " + why.message});
  }
  // Reconnecting quietly would hide that notifications were missed.
  owner.client_.dismiss(notifications_lost(why.message));
}

wire::Error notifications_lost(std::string_view why) {
  return {
      "57P01",
      fmt::format("terminating connection because its notifications can no longer be received: {}",
                  why)};
}

}  // namespace pgbraid::engine
