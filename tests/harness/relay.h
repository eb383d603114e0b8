#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>

#include "harness/socket.h"

namespace pgbraid::test {

// What a relay does to a connection once it has passed on a number of bytes in one direction.
struct Fault {
  enum class Kind : std::uint8_t {
    kNone,
    kReset,      // Both ends get RST.
    kHalfClose,  // The receiver sees the end of the stream; the other direction goes on.
    kBlackHole,  // Nothing more passes either way, and both ends stay open.
    kInject,     // `bytes` are inserted into the stream.
  };
  enum class Direction : std::uint8_t { kToServer, kToClient };

  Kind kind = Kind::kNone;
  Direction direction = Direction::kToClient;
  std::size_t after = 0;  // Counted from arm(), over all connections.
  std::string bytes = {};
  std::string landmark = {};  // If given, `after` counts from where these bytes next come.
};

// Passes TCP connections on to a loopback port, and breaks them on request.
class Relay {
 public:
  explicit Relay(int target_port);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay();

  [[nodiscard]] int port() const { return port_.number(); }
  [[nodiscard]] int connections_accepted() const { return accepted_; }

  // The fault strikes once, on the connection that carries the byte after the last allowed one.
  void arm(Fault fault);
  [[nodiscard]] bool struck() const { return struck_; }
  void delay_connections(Millis delay) { connect_delay_ = delay; }
  void delay_data(Millis delay) { data_delay_ = delay; }

 private:
  void serve(Socket client);
  // The armed fault, if it falls within these bytes; `after` is then its offset in them.
  Fault fault_within(Fault::Direction direction, std::string_view bytes);

  int target_port_;
  Port port_;
  std::mutex mutex_;  // Guards fault_.
  Fault fault_;
  std::atomic<Millis> connect_delay_{};
  std::atomic<Millis> data_delay_{};
  std::atomic<int> accepted_ = 0;
  std::atomic<bool> struck_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread acceptor_;
};

}  // namespace pgbraid::test
