#pragma once

#include "launch.h"
#include "link.h"

namespace pgbraid::upgrade {

// The new process, as the old one sees it. This drives the upgrade.
//
// Invariant: until the phase is kDraining, this process keeps all that it needs to carry on: its
// listeners, and each client that the successor has not acknowledged.
class Successor final : public Link {
 public:
  struct Events {
    Coordinator::Done done;  // After a failure it may destroy this object later.
    std::function<bool()> has_predecessor;
  };

  Successor(ThisProcess& process, Child child, Events events);
  ~Successor() override;

  void start();
  [[nodiscard]] bool starting() const { return phase_ == Phase::kStarting; }
  void fail(const std::string& why);
  void send(const Message& message) override;

 private:
  enum class Phase : std::uint8_t {
    kStarting,    // It is loading its configuration.
    kTakingOver,  // It has been sent the listeners.
    kMoving,      // It is being sent the clients that are between transactions.
    kCompleting,  // The metrics port is changing hands.
    kDraining,    // The upgrade has succeeded. Each other client follows when its transaction ends.
    kBridging,    // Only TLS bridges are left here.
    kFailing,     // It has been killed, and what it had sent is being read.
    kFailed,
  };
  struct WorkerState {
    bool asked = false;  // For clients, and has yet to answer.
    int unacknowledged = 0;
    bool swept = false;  // It has had fewer clients to give than it was asked for.
    WorkerPart::Remainder remainder;
    int fresh_answers = 0;  // Since this process last had a predecessor of its own.
  };
  struct Sent {
    std::size_t worker;
    Shipment shipment;
  };

  void on_received(Result<net::MessageSocket::Message> received);
  void offer_takeover();
  void handle(TookOver message);
  void handle(Taken taken);
  void handle(Completed message);
  void handle(ConnectGrant grant);
  void handle(const Subscribed& subscribed);
  void handle(const Paused& paused);
  void handle(Cancel cancel) { process_.on_cancel(std::move(cancel), true); }
  template <typename Other>
  void handle(const Other& /*message*/) {
    fail("it has sent a message out of turn");
  }

  void tick();
  void close_idle_servers();
  void report_holdings();
  void ask_for_clients(std::size_t worker);
  void ship(std::size_t worker, Shipment shipment, WorkerPart::Remainder remainder);
  void complete_if_swept();
  void pass_on_consoles();
  void finish_if_drained();
  void carry_on();

  Child child_;
  Events events_;
  Phase phase_ = Phase::kStarting;
  bool lent_ = false;     // The listeners have stopped, and connects are gated.
  bool drained_ = false;  // No session is left.
  std::string failure_;
  std::vector<WorkerState> workers_;
  std::map<std::uint64_t, Sent> sent_;  // By number, until each is acknowledged.
  std::uint64_t last_number_ = 0;
  std::uint64_t last_of_sweep_ = 0;  // Later shipments are of clients that were busy at first.
  std::size_t clients_taken_ = 0;
  Holdings reported_;
  Time next_vacating_;
  io::Pending stopping_http_;
  io::Timer ticker_;
  io::Timer deadline_;
};

}  // namespace pgbraid::upgrade
