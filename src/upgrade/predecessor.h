#pragma once

#include "link.h"

namespace pgbraid::upgrade {

// The old process, as the new one sees it. It takes what that sends, and until that has no server
// connection left, holds a slot for each of them, so that both together keep every limit.
class Predecessor final : public Link {
 public:
  // `ended` runs once the other process has nothing more to send, and may destroy this object
  // later.
  Predecessor(ThisProcess& process, std::shared_ptr<net::MessageSocket> socket, io::Task ended);

  [[nodiscard]] Result<> start();
  // Whether it has given up the means to carry on.
  [[nodiscard]] bool completed() const { return phase_ == Phase::kCompleted; }

 private:
  enum class Phase : std::uint8_t { kAwaitingTakeover, kTakingClients, kCompleted };
  struct Reserved {
    engine::Registry::PoolRef pool;
    std::vector<pool::Slot> pooled;
    std::vector<pool::Slot> dedicated;
  };

  void on_received(Result<net::MessageSocket::Message> received);
  void on_gone(const std::string& why);
  void handle(const Holdings& holdings);
  void handle(Takeover takeover);
  void handle(Clients clients);
  void handle(Complete message);
  void handle(ConsoleClient client);
  void handle(ConnectRequest request);
  void handle(Notifications notifications);
  void handle(Cancel cancel) { process_.on_cancel(std::move(cancel), false); }
  template <typename Other>
  void handle(const Other& /*message*/) {
    on_gone("it has sent a message out of turn");
  }
  void grant_connects();
  void report_pauses();

  io::Task ended_;
  Phase phase_ = Phase::kAwaitingTakeover;
  std::vector<std::size_t> socket_files_;  // The listeners whose files pass to this process.
  std::map<PoolKey, Reserved> reserved_;
  std::vector<ConnectRequest> connects_;
  Paused reported_pauses_;
  io::Timer connect_timer_;
  io::Timer pause_timer_;
};

}  // namespace pgbraid::upgrade
