#include "pgbraid/notify/subscriber_table.h"

#include "pgbraid/wire/reader.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::notify {
namespace {

std::size_t weight_of(const Notification& notification) {
  return sizeof notification + notification.channel.size() + notification.payload.size();
}

}  // namespace

std::optional<Notification> read_notification(std::string_view body) {
  wire::Reader reader(body);
  Notification notification{reader.int32(), std::string(reader.string()),
                            std::string(reader.string())};
  if (!reader.finished()) return std::nullopt;
  return notification;
}

void write_notification(Buffer& out, const Notification& notification) {
  wire::Writer writer(out, wire::back::kNotificationResponse);
  writer.int32(notification.pid).string(notification.channel).string(notification.payload);
}

void Subscriber::enqueue(NotificationRef notification) {
  queued_bytes_ += weight_of(*notification);
  queued_.push_back(std::move(notification));
}

void Subscriber::keep_queued(const Channels& channels) {
  std::erase_if(queued_, [&](const NotificationRef& owed) {
    const bool unwanted = !channels.contains(owed->channel);
    if (unwanted) queued_bytes_ -= weight_of(*owed);
    return unwanted;
  });
}

std::vector<NotificationRef> Subscriber::take_queued(const Channels& channels) {
  keep_queued(channels);
  queued_bytes_ = 0;
  return std::exchange(queued_, {});
}

void SubscriberTable::subscribe(Subscriber& subscriber, const std::string& channel,
                                ChannelChange& change) {
  if (!subscriber.subscribed_.insert(channel).second) return;
  auto& subscribers = subscribers_[channel];
  if (subscribers.empty()) change.added.push_back(channel);
  subscribers.insert(&subscriber);
}

void SubscriberTable::set_channels(Subscriber& subscriber, const Channels& channels,
                                   ChannelChange& change) {
  std::erase_if(subscriber.subscribed_, [&](const std::string& channel) {
    if (channels.contains(channel)) return false;
    const auto found = subscribers_.find(channel);
    found->second.erase(&subscriber);
    if (found->second.empty()) {
      subscribers_.erase(found);
      change.dropped.push_back(channel);
    }
    return true;
  });
  if (subscriber.subscribed_.size() == channels.size()) return;
  for (const std::string& channel : channels) subscribe(subscriber, channel, change);
}

void SubscriberTable::publish(const NotificationRef& notification) const {
  const auto found = subscribers_.find(notification->channel);
  if (found == subscribers_.end()) return;
  for (Subscriber* subscriber : found->second) subscriber->on_notification(notification);
}

std::vector<Subscriber*> SubscriberTable::clear(ChannelChange& change) {
  std::vector<Subscriber*> all;
  for (const auto& [channel, subscribers] : subscribers_) {
    change.dropped.push_back(channel);
    for (Subscriber* subscriber : subscribers) {
      if (!subscriber->subscribed_.empty()) all.push_back(subscriber);
      subscriber->subscribed_.clear();
    }
  }
  subscribers_.clear();
  return all;
}

}  // namespace pgbraid::notify
