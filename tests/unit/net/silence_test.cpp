#include <linux/filter.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "fixture.h"
#include "pgbraid/net/connect.h"
#include "pgbraid/net/listener.h"

namespace pgbraid::net {
namespace {

// A stream made by connect(), and the accepted socket at its other end, which nobody reads.
struct TcpLink {
  explicit TcpLink(const SocketOptions& options) {
    listener = Listener::bind(io::Address::parse("127.0.0.1", 0).value(), {}).value();
    listener->set_socket_options(options);
    EXPECT_TRUE(listener->start(loop, [this](Socket socket) { accepted = std::move(socket); }));
    const io::Pending connecting = connect(loop, listener->address(), options, [this](auto stream) {
      near.stream = std::move(stream.value());
      near.stream->set_handler(&near);
    });
    EXPECT_TRUE(run_until(loop, [this] { return near.stream && accepted.fd() >= 0; }));
  }

  // Has the kernel drop every packet for the far end, as if its host had gone.
  void cut() const {
    sock_filter drop_all = BPF_STMT(BPF_RET | BPF_K, 0);
    const sock_fprog program{1, &drop_all};
    ASSERT_EQ(setsockopt(accepted.fd(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program), 0);
  }

  static tcp_info info_of(const Socket& socket) {
    tcp_info info{};
    socklen_t size = sizeof info;
    getsockopt(socket.fd(), IPPROTO_TCP, TCP_INFO, &info, &size);
    return info;
  }

  Loop loop;
  std::unique_ptr<Listener> listener;
  Socket accepted;
  End near;
};

constexpr std::chrono::milliseconds kShortSilence{50};

TEST(Silence, APeerThatAcknowledgesNothingIsGivenUp) {
  TcpLink link({.silence_limit = kShortSilence});
  link.cut();
  link.near.stream->send("a query");
  ASSERT_TRUE(run_until(link.loop, [&] { return link.near.reason.has_value(); }));
  EXPECT_EQ(link.near.reason, error_text(ETIMEDOUT));
}

TEST(Silence, APeerThatDoesNotReadIsKeptUntilItStopsAnswering) {
  TcpLink link({.buffer_bytes = 1 << 16, .silence_limit = kShortSilence});
  link.near.stream->send(pattern(1 << 20));
  // By the first backoff, the window has been closed for several times the limit.
  ASSERT_TRUE(run_until(link.loop, [&] {
    return link.near.reason || TcpLink::info_of(link.near.stream->socket()).tcpi_backoff > 0;
  }));
  EXPECT_EQ(link.near.reason, std::nullopt);
  link.cut();
  EXPECT_TRUE(run_until(link.loop, [&] { return link.near.reason.has_value(); }));
}

TEST(SmallBuffers, HoldSeveralSegmentsInEachDirection) {
  constexpr int kBuffer = 16384;
  const TcpLink link({.buffer_bytes = kBuffer});
  EXPECT_LE(TcpLink::info_of(link.accepted).tcpi_snd_mss, kBuffer / 4U);
  EXPECT_LE(TcpLink::info_of(link.near.stream->socket()).tcpi_snd_mss, kBuffer / 4U);
}

}  // namespace
}  // namespace pgbraid::net
