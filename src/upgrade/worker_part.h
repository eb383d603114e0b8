#pragma once

#include <functional>
#include <map>

#include "client_transfer.h"
#include "notifications.h"

namespace pgbraid::upgrade {

// Clients on their way, and what counts their servers meanwhile.
struct Shipment {
  Clients clients;
  ServerSlots slots;
};

// One worker's share of an upgrade, in either process. It is for that worker's thread alone.
class WorkerPart {
 public:
  // Sends a message to the other process.
  using Send = std::function<void(Message)>;
  // What keeps a predecessor alive.
  struct Remainder {
    std::size_t sessions = 0;  // Connections, logins and forwarders.
    std::size_t bridges = 0;
  };

  WorkerPart(engine::Worker& worker, std::function<std::size_t()> logins);

  [[nodiscard]] engine::Worker& worker() const { return worker_; }
  // Closes all that it has. It must come before the worker stops.
  void stop();

  // In the predecessor.

  // From now on a server connection is opened only once the successor has room for it.
  void ask_before_connecting(Send send);
  void on_grant(std::uint64_t ticket);
  // Has clients start nothing more here, and takes out up to `most` of those that can leave, first
  // those that have a request waiting.
  [[nodiscard]] Shipment take_clients(std::size_t most);
  void forward_feeds(const std::vector<FeedId>& feeds, const Send& send);
  void on_subscribed(const std::string& fence);
  // The upgrade has failed. These two undo take_clients() and ask_before_connecting().
  void take_back(Shipment shipment);
  void carry_on();
  [[nodiscard]] Remainder remainder();
  [[nodiscard]] std::size_t tls_streams() const;

  // In the successor.

  void adopt(Shipment shipment, const Send& send);
  void on_forwarded(const Notifications& forwarded);
  void on_predecessor_gone();

 private:
  class GatedConnect;

  [[nodiscard]] std::vector<std::uint64_t> choose_clients(std::size_t most) const;
  [[nodiscard]] std::vector<FeedRecord> replace_feeds(engine::Client& client);
  void poll_splices();

  engine::Worker& worker_;
  std::function<std::size_t()> logins_;
  StreamExporter streams_;
  std::map<std::uint64_t, GatedConnect*> awaiting_grant_;
  std::map<std::string, FeedForwarder> forwarders_;  // These two are by fence.
  std::map<std::string, FeedSplice> splices_;
  std::optional<io::Timer> splice_timer_;
};

}  // namespace pgbraid::upgrade
