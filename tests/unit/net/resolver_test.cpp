#include "pgbraid/net/resolver.h"

#include <atomic>
#include <semaphore>

#include "fixture.h"

namespace pgbraid::net {
namespace {

// A name server that answers once for each release of its gate.
struct NameServer {
  void say(const char* ip) {
    answer = std::vector{io::Address::parse(ip, 0).value_or(io::Address())};
    gate.release();
  }
  void deny(bool temporary) {
    answer = tl::unexpected(LookupError{"denied", temporary});
    gate.release();
  }

  Lookup answer;
  std::counting_semaphore<> gate{0};
  std::atomic<int> lookups{0};
};

class Resolving : public testing::Test {
 protected:
  io::Pending ask(std::string& text, const std::string& host = "db") {
    return resolver_.resolve(loop_, host, 5432, [&text](const auto& found) {
      text = found ? found->front().text() : found.error();
    });
  }
  std::string resolve(const std::string& host = "db") {
    std::string text;
    const io::Pending request = ask(text, host);
    run_until(loop_, [&] { return !text.empty(); });
    return text;
  }

  Loop loop_;
  std::shared_ptr<NameServer> server_ = std::make_shared<NameServer>();
  Resolver resolver_{[server = server_](const std::string&) {
    server->gate.acquire();
    ++server->lookups;
    return server->answer;
  }};
};

TEST_F(Resolving, SharesAndCachesALookup) {
  std::string first;
  std::string dropped;
  const io::Pending request = ask(first);
  ask(dropped).reset();
  server_->say("10.0.0.1");
  EXPECT_EQ(resolve(), "10.0.0.1:5432");
  EXPECT_EQ(resolve(), first);
  EXPECT_EQ(resolve("::1"), "[::1]:5432");
  EXPECT_EQ(dropped, "");
  EXPECT_EQ(server_->lookups, 1);
  EXPECT_EQ(resolver_.hosts().size(), 1);
}

TEST_F(Resolving, OutlastsAFailingNameServerAndReportsChanges) {
  std::atomic<int> changes{0};
  resolver_.on_change([&](const auto&, const auto&) { ++changes; });
  resolver_.set_ttl(Duration::zero(), Duration::zero());
  server_->say("10.0.0.1");
  EXPECT_EQ(resolve(), "10.0.0.1:5432");
  server_->deny(true);
  EXPECT_EQ(resolve(), "10.0.0.1:5432");
  server_->deny(false);
  EXPECT_EQ(resolve(), "denied");
  EXPECT_EQ(changes, 0);
  server_->say("10.0.0.2");
  EXPECT_EQ(resolve(), "10.0.0.2:5432");
  EXPECT_EQ(changes, 1);

  EXPECT_EQ(resolve(), "10.0.0.2:5432") << "while the name server is silent";
  resolver_.on_change(nullptr);
  server_->gate.release();
}

TEST(LookUp, KnowsLocalhost) {
  const Lookup found = look_up("localhost");
  ASSERT_TRUE(found);
  EXPECT_TRUE(found->front().host() == "127.0.0.1" || found->front().host() == "::1");
}

}  // namespace
}  // namespace pgbraid::net
