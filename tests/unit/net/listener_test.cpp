#include "pgbraid/net/listener.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "fixture.h"
#include "pgbraid/net/connect.h"

namespace pgbraid::net {
namespace {

io::Address loopback() { return io::Address::parse("127.0.0.1", 0).value_or(io::Address()); }
std::string socket_path() { return testing::TempDir() + "pgbraid-" + std::to_string(getpid()); }

Result<std::unique_ptr<Stream>> connect_and_wait(Loop& loop, const io::Address& address) {
  Result<std::unique_ptr<Stream>> result;
  bool done = false;
  const io::Pending attempt = connect(loop, address, {}, [&](auto connected) {
    result = std::move(connected);
    done = true;
  });
  EXPECT_FALSE(done);
  run_until(loop, [&] { return done; });
  return result;
}

TEST(Address, RoundTrips) {
  for (const auto& [host, text] : {std::pair{"10.1.2.3", "10.1.2.3:5"},
                                   {"fe80::1", "[fe80::1]:5"},
                                   {"::ffff:10.1.2.3", "10.1.2.3:5"}}) {
    const io::Address address = io::Address::parse(host, 5).value_or(io::Address());
    EXPECT_EQ(address.text(), text);
    sockaddr_storage native;
    const socklen_t size = address.to_native(native);
    EXPECT_TRUE(io::Address::from_native(reinterpret_cast<sockaddr*>(&native), size) == address);
  }
  EXPECT_FALSE(io::Address::parse("db.example", 5));
  EXPECT_FALSE(io::Address::unix_path(std::string(108, 'x')));
}

TEST(Listener, AcceptsOnEachKindOfAddressAndRefusesOnceClosed) {
  for (const io::Address& address : {loopback(), *io::Address::unix_path(socket_path()),
                                     *io::Address::unix_path("@" + socket_path())}) {
    Loop loop;
    Socket accepted;
    auto listener = Listener::bind(address, {}).value();
    const io::Address bound = listener->address();
    ASSERT_TRUE(listener->start(loop, [&](Socket socket) { accepted = std::move(socket); }));
    const auto stream = connect_and_wait(loop, bound).value();
    ASSERT_TRUE(run_until(loop, [&] { return accepted.fd() >= 0; }));
    EXPECT_EQ(accepted.peer().text(), stream->local().text());
    EXPECT_EQ(accepted.peer_credentials().value_or(PeerCredentials()).pid,
              address.is_unix() ? getpid() : 0);

    EXPECT_FALSE(Listener::bind(bound, {}));
    listener.reset();
    EXPECT_FALSE(connect_and_wait(loop, bound));
  }
}

TEST(Listener, ReplacesAStaleSocketButNoOtherFile) {
  const std::string path = socket_path();
  const io::Address address = *io::Address::unix_path(path);
  std::ofstream(path) << "precious";
  EXPECT_TRUE(Listener::bind(address, {}).error().ends_with("is not a socket"));
  unlink(path.c_str());

  ASSERT_EQ(mknod(path.c_str(), S_IFSOCK | 0700, 0), 0);
  auto listener = Listener::bind(address, {.unix_mode = 0660}).value();
  struct stat file{};
  stat(path.c_str(), &file);
  EXPECT_EQ(file.st_mode & 0777, 0660);
  listener.reset();
  EXPECT_NE(stat(path.c_str(), &file), 0);
}

TEST(Listener, SharesAPortWhenAskedTo) {
  const auto first = Listener::bind(loopback(), {.reuse_port = true}).value();
  EXPECT_TRUE(Listener::bind(first->address(), {.reuse_port = true}));
}

TEST(Listener, TurnsPeersAwayWhileOutOfDescriptors) {
  Loop loop;
  int accepted = 0;
  const auto listener = Listener::bind(loopback(), {}).value();
  ASSERT_TRUE(listener->start(loop, [&](Socket) { ++accepted; }));
  Socket peer = Socket::open(AF_INET).value();
  sockaddr_storage native;
  const socklen_t size = listener->address().to_native(native);
  const int connected = ::connect(peer.fd(), reinterpret_cast<sockaddr*>(&native), size);
  ASSERT_TRUE(connected == 0 || errno == EINPROGRESS);
  End end;
  end.open(loop, std::move(peer));

  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit none_free{static_cast<rlim_t>(Socket::open(AF_UNIX)->fd()), limit.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none_free);
  run_until(loop, [&] { return end.reason.has_value(); });
  const int turns = turns_while_idle(loop);
  setrlimit(RLIMIT_NOFILE, &limit);
  EXPECT_TRUE(end.reason);
  EXPECT_LT(turns, kFewTurns);
  EXPECT_EQ(accepted, 0);

  EXPECT_TRUE(connect_and_wait(loop, listener->address()));
  EXPECT_TRUE(run_until(loop, [&] { return accepted == 1; }));
}

}  // namespace
}  // namespace pgbraid::net
