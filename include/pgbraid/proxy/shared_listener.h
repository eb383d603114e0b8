#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "pgbraid/net/timer.h"
#include "pgbraid/notify/interests.h"
#include "pgbraid/proxy/side_connection.h"

namespace pgbraid::proxy {

// The one connection that listens for all of a database's subscribers, open while there are any.
// Notifications and acknowledgements reach each worker through its mailbox, and so in order.
class SharedListener final : private SideConnection::Owner {
 public:
  struct Request {
    std::shared_ptr<SharedPool> pool;
    unsigned worker = 0;
    notify::Change change;
    std::uint64_t ticket = 0;  // Zero wants no acknowledgement.
  };

  SharedListener(Worker& worker, std::shared_ptr<SharedDatabase> database);

  void serve(const Request& request);
  // Disconnects, and tells the subscribers.
  void on_lost(const std::string& why) override;

 private:
  void on_message(const wire::Frame& message) override;
  void on_answered() override;
  void acknowledge(unsigned worker, std::uint64_t ticket);
  void post_gathered();
  void await_answer();

  Worker& worker_;
  std::shared_ptr<SharedDatabase> database_;
  std::shared_ptr<SharedPool> pool_;
  std::unique_ptr<SideConnection> connection_;
  notify::Interests interests_;
  std::deque<std::pair<unsigned, std::uint64_t>> unanswered_;   // Worker and ticket.
  std::vector<std::vector<notify::NotificationRef>> gathered_;  // By worker, during one turn.
  bool posting_ = false;
  net::Timer linger_;
  net::Timer silence_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace pgbraid::proxy
