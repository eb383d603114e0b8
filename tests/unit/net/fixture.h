#pragma once

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <functional>
#include <optional>

#include "pgbraid/io/timer.h"
#include "pgbraid/net/stream.h"

namespace pgbraid::net {

// Runs the loop until `reached` holds; false if that takes half a minute.
inline bool run_until(Loop& loop, const std::function<bool()>& reached) {
  const Time deadline = Clock::now() + std::chrono::seconds(30);
  io::Timer check(loop, [&] {
    if (reached() || Clock::now() > deadline) loop.stop();
  });
  check.repeat(std::chrono::milliseconds(1));
  loop.run();
  return reached();
}

// Counts the turns in the next few ticks of a timer: a loop that spins has thousands.
inline int turns_while_idle(Loop& loop) {
  int turns = 0;
  int ticks = 0;
  loop.set_turn_hook([&] { ++turns; });
  run_until(loop, [&] { return ++ticks > 20; });
  loop.set_turn_hook(nullptr);
  return turns;
}
inline constexpr int kFewTurns = 100;

// One end of a connection, which records what it hears.
struct End final : io::StreamHandler {
  void open(Loop& loop, Socket socket) {
    stream = std::make_unique<Stream>(loop, std::move(socket));
    stream->set_handler(this);
  }
  void on_input() override {
    if (react) return react();
    take();
  }
  void on_drained() override { ++drains; }
  void on_closed(std::string_view why) override { reason = why; }
  void take() {
    heard += stream->in().view();
    stream->in().clear();
  }

  std::unique_ptr<Stream> stream;
  std::function<void()> react;
  std::string heard;
  int drains = 0;
  std::optional<std::string> reason;
};

struct Pair {
  Pair() {
    int fds[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds);
    near.open(loop, Socket(fds[0]));
    far.open(loop, Socket(fds[1]));
  }
  bool until(const std::function<bool()>& reached) { return run_until(loop, reached); }

  Loop loop;
  End near;
  End far;
};

// Bytes whose period divides no buffer's size.
inline std::string pattern(std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>(i % 251);
  return bytes;
}

}  // namespace pgbraid::net
