#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "pgbraid/base/buffer.h"
#include "pgbraid/base/name_table.h"
#include "pgbraid/wire/messages.h"

namespace pgbraid::notify {

// A notification as the server sent it, in the server's encoding.
struct Notification {
  std::int32_t pid = 0;
  std::string channel;
  std::string payload;
};
using NotificationRef = std::shared_ptr<const Notification>;
using Channels = std::set<std::string, std::less<>>;

// Nothing if the body of a NotificationResponse is malformed.
[[nodiscard]] std::optional<Notification> read_notification(std::string_view body);
void write_notification(Buffer& out, const Notification& notification);

// A receiver of notifications, with the queue of those that it has yet to pass on.
class Subscriber {
 public:
  [[nodiscard]] std::size_t queued_bytes() const { return queued_bytes_; }
  [[nodiscard]] bool subscribed() const { return !subscribed_.empty(); }
  // Empties the queue, and returns the notifications on `channels` in the order they were sent.
  [[nodiscard]] std::vector<NotificationRef> take_queued(const Channels& channels);
  // Drops the queued notifications that are not on `channels`.
  void keep_queued(const Channels& channels);
  void enqueue(NotificationRef notification);

  // It must call enqueue() if it wants the notification, and may not change any subscription.
  virtual void on_notification(const NotificationRef& notification) = 0;
  // The shared listener's connection is gone, so notifications may have been missed.
  virtual void on_listener_lost(const wire::Error& why) = 0;

 protected:
  ~Subscriber() = default;

 private:
  friend class SubscriberTable;

  Channels subscribed_;
  std::vector<NotificationRef> queued_;
  std::size_t queued_bytes_ = 0;
};

// The channels that a worker has begun to need, and those that it no longer needs.
struct ChannelChange {
  std::vector<std::string> added;
  std::vector<std::string> dropped;
  std::string notified = {};  // If set, the listener then notifies this channel.
};

// Maps each channel to its subscribers, on one worker for one database. A subscriber must have left
// every channel before it is destroyed.
class SubscriberTable {
 public:
  void subscribe(Subscriber& subscriber, const std::string& channel, ChannelChange& change);
  // Subscribes it to `channels` and unsubscribes it from all others.
  void set_channels(Subscriber& subscriber, const Channels& channels, ChannelChange& change);
  void publish(const NotificationRef& notification) const;
  // Unsubscribes everyone, and returns them.
  [[nodiscard]] std::vector<Subscriber*> clear(ChannelChange& change);

 private:
  NameTable<absl::flat_hash_set<Subscriber*>> subscribers_;
};

}  // namespace pgbraid::notify
