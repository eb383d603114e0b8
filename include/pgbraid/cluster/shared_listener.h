#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pgbraid/cluster/listener_handover.h"
#include "pgbraid/cluster/side_connection.h"
#include "pgbraid/engine/database_services.h"
#include "pgbraid/io/timer.h"
#include "pgbraid/notify/subscriber_roles.h"
#include "pgbraid/notify/worker_channels.h"

namespace pgbraid::cluster {

// The one connection that listens for all of a database's subscribers, open while there are any.
// Notifications and acknowledgements reach each worker through its mailbox, and so in order.
//
// It logs in as its first subscriber does, and moves to another role when that one is no longer a
// safe choice, so that revoking one role does not disconnect the others' listeners.
class SharedListener {
 public:
  SharedListener(engine::Worker& worker, std::shared_ptr<engine::SharedDatabase> database);

  void serve(const engine::ListenRequest& request);
  void note_subscriber(const std::string& role, std::uint64_t client, bool present);
  // Disconnects, and tells the subscribers.
  void drop(const wire::Error& why);
  void close_if_unused();

 private:
  struct Ticket {
    unsigned worker;
    std::uint64_t number;
  };

  [[nodiscard]] SideConnection::Handlers handlers();
  [[nodiscard]] std::shared_ptr<engine::SharedPool> pool_as(const std::string& role) const;
  void disconnect();
  void send(std::string statements);
  void on_answer(const SideConnection::Answer& answer);
  void on_lost(const SideConnection::Failure& failure);
  [[nodiscard]] bool makes_room(const wire::Error& refusal);
  void log_in_again();
  void acknowledge(Ticket ticket);

  void gather(notify::Notification notification);
  void post_gathered();

  [[nodiscard]] std::optional<std::string> better_role() const;
  void consider_handover();
  void on_handover(const std::shared_ptr<engine::SharedPool>& pool,
                   ListenerHandover::Outcome outcome);

  engine::Worker& worker_;
  std::shared_ptr<engine::SharedDatabase> database_;
  std::shared_ptr<engine::SharedPool> pool_;  // The connection logs in as this pool's user.
  std::unique_ptr<SideConnection> connection_;
  notify::WorkerChannels worker_channels_;
  std::deque<Ticket> unanswered_;                               // One for each query sent.
  std::vector<std::vector<notify::NotificationRef>> gathered_;  // By worker, during one turn.
  bool posting_ = false;
  io::Timer linger_;
  std::string last_complaint_;  // Logged since a connection last answered.

  notify::SubscriberRoles roles_;
  std::set<std::string> refused_roles_;
  std::unique_ptr<ListenerHandover> handover_;
  std::vector<engine::ListenRequest> postponed_;  // While a handover freezes the channels.
  io::Timer handover_pause_;                      // No handover begins while it runs.
  io::Timer retry_;  // It runs while a backend that was closed for the listener's sake exits.
  bool made_room_ = false;  // That is tried once for each connection.
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace pgbraid::cluster
