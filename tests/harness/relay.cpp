#include "harness/relay.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>

namespace pgbraid::test {
namespace {

constexpr Millis kStopCheck{10};

}  // namespace

Relay::Relay(int target_port) : target_port_(target_port) {
  port_.listen();
  acceptor_ = std::thread([this] {
    std::vector<std::thread> connections;
    while (!stopping_) {
      auto client = port_.accept(kStopCheck);
      if (!client.open()) continue;
      ++accepted_;
      connections.emplace_back(&Relay::serve, this, std::move(client));
    }
    for (auto& connection : connections) connection.join();
  });
}

Relay::~Relay() {
  stopping_ = true;
  acceptor_.join();
}

void Relay::arm(Fault fault) {
  const std::lock_guard lock(mutex_);
  fault_ = std::move(fault);
  struck_ = false;
}

Fault Relay::fault_within(Fault::Direction direction, std::string_view bytes) {
  const std::size_t size = bytes.size();
  const std::lock_guard lock(mutex_);
  if (fault_.kind == Fault::Kind::kNone || fault_.direction != direction) return {.after = size};
  if (!fault_.landmark.empty()) {
    const std::size_t found = bytes.find(fault_.landmark);
    if (found == std::string_view::npos) return {.after = size};
    fault_.after += found;
  } else if (fault_.after >= size) {
    fault_.after -= size;
    return {.after = size};
  }
  struck_ = true;
  return std::exchange(fault_, {});
}

void Relay::serve(Socket client) {
  std::this_thread::sleep_for(connect_delay_.load());
  // Indexed by the direction of the bytes that are read from each.
  std::array ends{std::move(client), Socket::connect(target_port_)};
  if (!ends[1].open()) return ends[0].reset();
  std::array watched{pollfd{ends[0].descriptor(), POLLIN, 0},
                     pollfd{ends[1].descriptor(), POLLIN, 0}};
  std::array<char, 65536> chunk;
  bool black_hole = false;

  while (!stopping_ && (watched[0].fd >= 0 || watched[1].fd >= 0)) {
    poll(watched.data(), watched.size(), kStopCheck.count());
    for (std::size_t from = 0; from < ends.size(); ++from) {
      if (watched[from].revents == 0) continue;
      const auto size = recv(watched[from].fd, chunk.data(), chunk.size(), 0);
      if (black_hole) {
        if (size <= 0) return;
        continue;
      }
      auto& to = ends[1 - from];
      const auto pass = [&](std::string_view bytes) { to.send_until_blocked(bytes, kPatience); };
      const std::string_view bytes(chunk.data(), size > 0 ? static_cast<std::size_t>(size) : 0);
      const auto fault = fault_within(static_cast<Fault::Direction>(from), bytes);
      std::this_thread::sleep_for(data_delay_.load());
      pass(bytes.substr(0, fault.after));

      if (size < 0 || fault.kind == Fault::Kind::kReset) {
        for (auto& end : ends) end.reset();
        return;
      }
      if (size == 0 || fault.kind == Fault::Kind::kHalfClose) {
        to.half_close();
        watched[from].fd = -1;
      }
      if (fault.kind == Fault::Kind::kInject)
        pass(fault.bytes + std::string(bytes, fault.after, bytes.size()));
      black_hole = fault.kind == Fault::Kind::kBlackHole;
    }
  }
}

}  // namespace pgbraid::test
