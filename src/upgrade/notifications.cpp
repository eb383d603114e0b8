#include "notifications.h"

#include "pgbraid/engine/worker.h"

namespace pgbraid::upgrade {

using End = Notifications::End;

void ChannelSubscriber::subscribe(const notify::Channels& channels, std::string then_notify,
                                  io::Task done) {
  notify::ChannelChange change;
  pool_->database->subscriber_table.set_channels(*this, channels, change);
  change.notified = std::move(then_notify);
  pool_->database->change_channels(pool_->shared, std::move(change), std::move(done));
}

FeedForwarder::FeedForwarder(std::shared_ptr<engine::LocalPool> pool, notify::Channels channels,
                             std::string fence)
    : ChannelSubscriber(std::move(pool)), channels_(std::move(channels)), fence_(std::move(fence)) {
  subscribe(channels_);
}

void FeedForwarder::start(Send send) {
  send_ = std::move(send);
  send_(take());
}

void FeedForwarder::notify_fence() {
  if (end_ != End::kNotYet) return;
  channels_.insert(fence_);
  subscribe(channels_, fence_);
}

Notifications FeedForwarder::take() {
  Notifications taken{{}, {}, end_};
  for (const notify::NotificationRef& each : take_queued(channels_)) taken.items.push_back(*each);
  return taken;
}

void FeedForwarder::on_notification(const notify::NotificationRef& notification) {
  if (end_ != End::kNotYet) return;
  if (notification->channel == fence_) {
    end_ = End::kFence;
  } else {
    enqueue(notification);
  }
  if (send_) send_(take());
}

void FeedForwarder::on_listener_lost(const wire::Error& /*why*/) {
  if (end_ != End::kNotYet) return;
  end_ = End::kListenerLost;
  if (send_) send_(take());
}

bool deliver_forwarded(engine::Client& client, const std::shared_ptr<engine::LocalPool>& pool,
                       const Notifications& forwarded) {
  for (const notify::Notification& each : forwarded.items)
    client.subscriptions().deliver(pool, std::make_shared<const notify::Notification>(each));
  if (forwarded.end != End::kListenerLost) return true;
  client.dismiss(engine::notifications_lost("the listening connection was lost during an upgrade"));
  return false;
}

FeedSplice::FeedSplice(engine::Client& client, std::shared_ptr<engine::LocalPool> pool,
                       std::string fence, io::Task subscribed)
    : ChannelSubscriber(std::move(pool)),
      client_id_(client.id()),
      inherited_(client.session().ensure_extras().channels),
      fence_(std::move(fence)),
      subscribed_(std::move(subscribed)) {
  client.subscriptions().intercept(
      this->pool(), [this](const notify::NotificationRef& each) { return intercepts(each); });
  poll();
}

engine::Client* FeedSplice::client() const { return pool()->worker.client(client_id_); }

void FeedSplice::poll() {
  engine::Client* listener = client();
  if (listener != nullptr && lost_) {
    deliver_forwarded(*listener, pool(), {{}, {}, End::kListenerLost});
    listener = nullptr;
  }
  if (listener == nullptr) {
    if (subscribed_) std::exchange(subscribed_, nullptr)();  // The forwarder must come to an end.
    finished_ = true;
  } else if (subscribed_ && !pool()->shared->pool->paused()) {  // A paused pool opens nothing.
    listener->subscriptions().widen(pool(), {}, false, [] {});
    subscribe({fence_}, {}, std::exchange(subscribed_, nullptr));
  } else if (past_fence_ && forwarded_all_) {
    listener->subscriptions().intercept(pool(), nullptr);
    for (const notify::NotificationRef& each : std::exchange(held_, {}))
      listener->subscriptions().deliver(pool(), each);
    finished_ = true;
  }
}

// A channel that the client has added since it came is in this process's stream alone.
bool FeedSplice::intercepts(const notify::NotificationRef& notification) {
  if (!past_fence_) return inherited_.contains(notification->channel);
  held_.push_back(notification);
  return true;
}

void FeedSplice::on_forwarded(const Notifications& forwarded) {
  if (forwarded_all_) return;
  if (engine::Client* listener = client()) deliver_forwarded(*listener, pool(), forwarded);
  forwarded_all_ = forwarded.end == End::kFence;
}

void FeedSplice::on_notification(const notify::NotificationRef& /*notification*/) {
  past_fence_ = true;
}

void FeedSplice::on_listener_lost(const wire::Error& /*why*/) { lost_ = true; }

}  // namespace pgbraid::upgrade
