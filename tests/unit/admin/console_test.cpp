#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>

#include <future>
#include <thread>

#include "pgbraid/admin/admin.h"
#include "pgbraid/config/snapshot.h"
#include "pgbraid/net/stream.h"
#include "pgbraid/wire/messages.h"
#include "unit/admin/sample.h"

namespace pgbraid::admin {
namespace {

// The console on its own loop, before a proxy whose pauses last until they are resumed.
class ConsoleOnALoop : public testing::Test, public runtime::Control {
 protected:
  ConsoleOnALoop() {
    ProcessHooks process = {.reload = [] { return fail("line 3 is bad"); }};
    admin = Admin::start(loop, *this, std::move(process)).value();
    thread = std::thread([this] { loop.run(); });
  }
  ~ConsoleOnALoop() override {
    loop.stop();
    thread.join();
  }

  [[nodiscard]] config::SnapshotPtr config() const override { return configuration; }
  void gather(stats::Detail, std::function<void(stats::Snapshot)> done) override {
    done(sample_snapshot());
  }
  void check_servers(std::function<void()> done) override { done(); }
  Result<catalog::Explanation> explain(const std::string&, std::string_view text) override {
    return catalog::explain(text, nullptr);
  }
  Ticket perform(runtime::Operation operation, std::string, Done done) override {
    if (operation == runtime::Operation::kPause) {
      pausing = std::move(done);
      pause_began.set_value();
      return nullptr;
    }
    if (pausing) std::exchange(pausing, nullptr)(fail("resumed"));
    done({});
    return nullptr;
  }

  net::Socket connect(std::uint64_t id) {
    int ends[2];
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    loop.post([this, id, fd = ends[0]] {
      auto stream = std::make_unique<net::Stream>(loop, net::Socket(fd));
      stream->detach();
      admin->adopt(std::move(stream),
                   {"root", engine::Rights::kAdmin, "", id, "key" + std::to_string(id)});
    });
    net::Socket socket(ends[1]);
    EXPECT_EQ(message_types(receive(socket)), "RSSSSSSSSSKZ");
    return socket;
  }
  static void send(const net::Socket& socket, const std::vector<std::string>& queries) {
    Buffer bytes;
    for (const auto& query : queries) wire::write_query(bytes, query);
    ASSERT_EQ(::send(socket.fd(), bytes.data(), bytes.size(), 0), bytes.size());
  }
  // Up to the given number of ReadyForQuery messages, or the end.
  static std::string receive(const net::Socket& socket, int readies = 1) {
    std::string bytes;
    for (std::size_t seen = 0; readies > 0;) {
      if (const auto frame = wire::peek_frame(std::string_view(bytes).substr(seen));
          frame.whole()) {
        seen += frame.size;
        readies -= frame.type == 'Z' ? 1 : 0;
        continue;
      }
      char chunk[4096];
      pollfd wait = {socket.fd(), POLLIN, 0};
      const auto size = poll(&wait, 1, 15'000) == 1 ? recv(socket.fd(), chunk, sizeof chunk, 0) : 0;
      if (size <= 0) break;
      bytes.append(chunk, static_cast<std::size_t>(size));
    }
    return bytes;
  }

  config::SnapshotPtr configuration = std::make_shared<config::Snapshot>();
  Done pausing;
  std::promise<void> pause_began;
  net::Loop loop;
  std::unique_ptr<Admin> admin;
  std::thread thread;
};

TEST_F(ConsoleOnALoop, AnswersAPipelineFarLargerThanItsBuffersInOrder) {
  const net::Socket client = connect(1);
  std::vector<std::string> queries(1000, "SHOW HELP");
  queries.insert(queries.end(), {"SHOW POOLS", "RELOAD", "SHOW CLIENTS"});
  send(client, queries);
  const std::string replies = receive(client, 1003);
  EXPECT_EQ(message_types(replies).substr(3000), "TDDCZEZTDDCZ");
  EXPECT_PRED2(holds, replies, "line 3 is bad");
}

TEST_F(ConsoleOnALoop, CancellingAGlobalPauseResumes) {
  const net::Socket client = connect(1);
  send(client, {"PAUSE", "SHOW VERSION"});
  pause_began.get_future().wait();
  admin->cancel("key1");
  const std::string replies = receive(client, 2);
  EXPECT_EQ(message_types(replies), "EZTDCZ");
  EXPECT_PRED2(holds, replies, "57014");
  EXPECT_FALSE(pausing);
}

TEST_F(ConsoleOnALoop, AWrongKeyCancelsNothing) {
  const net::Socket waiter = connect(1);
  send(waiter, {"PAUSE"});
  pause_began.get_future().wait();
  admin->cancel("key2");
  const net::Socket other = connect(3);
  send(other, {"RESUME"});
  EXPECT_PRED2(holds, receive(waiter), "resumed");
}

TEST_F(ConsoleOnALoop, AnAnswerForAKilledClientIsDropped) {
  const net::Socket victim = connect(1);
  send(victim, {"PAUSE"});
  pause_began.get_future().wait();
  const net::Socket killer = connect(2);
  send(killer, {"KILL_CLIENT 1", "RESUME", "KILL_CLIENT 2"});
  EXPECT_PRED2(holds, receive(victim), "admin forced disconnect");
  EXPECT_EQ(message_types(receive(killer, 3)), "CZCZE");
}

}  // namespace
}  // namespace pgbraid::admin
