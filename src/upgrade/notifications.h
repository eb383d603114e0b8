#pragma once

#include <functional>

#include "pgbraid/engine/client.h"
#include "pgbraid/upgrade/format.h"

// Moves a client from the predecessor's shared listener to the successor's, so that no notification
// is lost or repeated, and no request waits for that.
//
// The server gives all listeners their notifications in one order. Once the successor listens to
// the client's channels and to a private one, the fence, the predecessor notifies the fence. That
// marks the same point in both streams. The predecessor forwards what comes before it, and the
// successor's own listener supplies what comes after.
namespace pgbraid::upgrade {

// Is subscribed to some channels of one database until it is destroyed.
class ChannelSubscriber : public notify::Subscriber {
 public:
  explicit ChannelSubscriber(std::shared_ptr<engine::LocalPool> pool) : pool_(std::move(pool)) {}
  ChannelSubscriber(const ChannelSubscriber&) = delete;
  ChannelSubscriber& operator=(const ChannelSubscriber&) = delete;
  virtual ~ChannelSubscriber() { subscribe({}); }

  [[nodiscard]] const std::shared_ptr<engine::LocalPool>& pool() const { return pool_; }

 protected:
  void subscribe(const notify::Channels& channels, std::string then_notify = {},
                 io::Task done = nullptr);

 private:
  std::shared_ptr<engine::LocalPool> pool_;
};

// Takes a client's place at the predecessor's listener.
class FeedForwarder final : public ChannelSubscriber {
 public:
  using Send = std::function<void(Notifications)>;

  FeedForwarder(std::shared_ptr<engine::LocalPool> pool, notify::Channels channels,
                std::string fence);

  // Until this is called, it only collects.
  void start(Send send);
  void notify_fence();
  // Gives what it has collected.
  [[nodiscard]] Notifications take();
  [[nodiscard]] bool started() const { return send_ != nullptr; }
  [[nodiscard]] bool finished() const { return started() && end_ != Notifications::End::kNotYet; }

  void on_notification(const notify::NotificationRef& notification) override;
  void on_listener_lost(const wire::Error& why) override;

 private:
  notify::Channels channels_;
  std::string fence_;
  Notifications::End end_ = Notifications::End::kNotYet;
  Send send_;
};

// Joins the two streams for a client in the successor.
class FeedSplice final : public ChannelSubscriber {
 public:
  // `subscribed` runs once the predecessor may notify the fence.
  FeedSplice(engine::Client& client, std::shared_ptr<engine::LocalPool> pool, std::string fence,
             io::Task subscribed);

  // Call it again and again, until it is finished().
  void poll();
  void on_forwarded(const Notifications& forwarded);
  [[nodiscard]] bool finished() const { return finished_; }
  // Null once it has gone.
  [[nodiscard]] engine::Client* client() const;

  void on_notification(const notify::NotificationRef& notification) override;
  void on_listener_lost(const wire::Error& why) override;

 private:
  [[nodiscard]] bool intercepts(const notify::NotificationRef& notification);

  std::uint64_t client_id_;
  notify::Channels inherited_;
  std::string fence_;
  io::Task subscribed_;  // Null once the subscription has been asked for.
  bool past_fence_ = false;
  bool forwarded_all_ = false;
  bool lost_ = false;
  bool finished_ = false;
  std::vector<notify::NotificationRef> held_;  // Past the fence, until all before it have come.
};

// Gives the client what its predecessor has forwarded. Returns false if it has been disconnected,
// as it may have missed something.
bool deliver_forwarded(engine::Client& client, const std::shared_ptr<engine::LocalPool>& pool,
                       const Notifications& forwarded);

}  // namespace pgbraid::upgrade
