#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/cluster/side_connection.h"
#include "pgbraid/io/timer.h"
#include "pgbraid/notify/worker_channels.h"

namespace pgbraid::cluster {

// Moves a shared listener from one connection to another, which logs in as another role, so that no
// notification is lost or repeated.
//
// The server gives all listeners their notifications in one order. So once both connections listen
// to the same channels, a notification on a private channel, the fence, marks the same point in
// both streams. The old connection supplies what comes before it, and the new one what comes after.
class ListenerHandover {
 public:
  struct Outcome {
    // The new connection, whose callbacks are still to be set; or why the old one must carry on.
    Result<std::unique_ptr<SideConnection>> successor;
    // What the connection that carries on has received past the fence.
    std::vector<notify::Notification> undelivered;
  };

  // `old` and `worker_channels` must outlive the handover. `done` runs once, never from the
  // constructor, and may destroy it.
  ListenerHandover(const std::shared_ptr<engine::LocalPool>& pool, SideConnection& old,
                   const notify::WorkerChannels& worker_channels, io::Callback<Outcome> done);
  ListenerHandover(const ListenerHandover&) = delete;
  ListenerHandover& operator=(const ListenerHandover&) = delete;
  ~ListenerHandover();

  // While this is true, the set of channels must not change.
  [[nodiscard]] bool freezes_channels() const { return phase_ != Phase::kLoggingIn; }
  // Takes each notification from the old connection, and returns whether it is to be delivered.
  // It may call `done`.
  [[nodiscard]] bool passes(const notify::Notification& notification);

 private:
  enum class Phase : std::uint8_t {
    kLoggingIn,
    kFencing,  // Both connections are told to listen, and then the fence is sent.
  };

  // Runs a step's query, and then `next` if it succeeds and the handover is still under way.
  void run(SideConnection& connection, std::string text, io::Task next);
  void subscribe();
  void on_new_notification(notify::Notification notification);
  void finish_if_fenced();
  void give_up(std::string why);

  SideConnection& old_;
  const notify::WorkerChannels& worker_channels_;
  io::Callback<Outcome> done_;
  const std::string fence_;
  Phase phase_ = Phase::kLoggingIn;
  // What each connection has received past the fence; nothing until it has received the fence.
  std::optional<std::vector<notify::Notification>> old_past_fence_;
  std::optional<std::vector<notify::Notification>> new_past_fence_;
  std::unique_ptr<SideConnection> new_;
  io::Timer deadline_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace pgbraid::cluster
