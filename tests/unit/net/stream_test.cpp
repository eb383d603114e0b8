#include <thread>

#include "certificates.h"

namespace pgbraid::net {
namespace {

// Every test runs in the clear and over TLS.
class Streams : public testing::TestWithParam<bool>, public Pair {
  void SetUp() override {
    if (!GetParam()) return;
    Handshake handshake;
    handshake.accept(*this);
    handshake.connect(*this);
    ASSERT_EQ(handshake.outcome(*this), "");
  }
};
INSTANTIATE_TEST_SUITE_P(Tls, Streams, testing::Bool());

TEST_P(Streams, CarryAnyMixOfSizesInOrder) {
  std::string sent;
  for (const std::size_t size : {1, 40'000, 7, 3'000'000, 16'384, 100'000}) {
    sent += pattern(size);
    near.stream->send(pattern(size));
  }
  until([&] { return far.heard.size() == sent.size(); });
  EXPECT_TRUE(far.heard == sent);
  EXPECT_EQ(near.drains, 1);
  EXPECT_LT(turns_while_idle(loop), kFewTurns);
}

TEST_P(Streams, ReportADrainThatNeverBlocked) {
  near.stream->out().append(pattern(Stream::kDrainMark));
  near.stream->flush();
  EXPECT_EQ(near.drains, 0);
  EXPECT_TRUE(until([&] { return near.drains == 1; }));
}

TEST_P(Streams, StopAtTheInputLimitAndResume) {
  const std::string sent = pattern(10'000);
  far.react = [] {};
  far.stream->set_input_limit(1000);
  near.stream->send(sent);
  while (far.heard.size() < sent.size()) {
    ASSERT_TRUE(until([&] { return far.stream->in().size() == 1000; }));
    EXPECT_LT(turns_while_idle(loop), kFewTurns);
    far.take();
    far.stream->resume_input();
  }
  EXPECT_TRUE(far.heard == sent);
}

TEST_P(Streams, NoticeAHangUpWhileStoppedAndLoseNoInput) {
  far.react = [] {};
  far.stream->set_input_limit(0);
  near.stream->send(pattern(50'000));
  turns_while_idle(loop);
  EXPECT_TRUE(far.stream->in().empty());
  near.stream.reset();
  ASSERT_TRUE(until([&] { return far.reason.has_value(); }));
  EXPECT_TRUE(far.stream->in().view() == pattern(50'000));
  EXPECT_LT(turns_while_idle(loop), kFewTurns);
}

TEST_P(Streams, DeliverInputBeforeAFailedWrite) {
  near.stream->send("last words");
  near.stream->flush();
  near.stream.reset();
  far.stream->send("too late");
  far.stream->flush();
  EXPECT_TRUE(far.stream->closed());
  EXPECT_FALSE(far.reason);
  until([&] { return far.reason.has_value(); });
  EXPECT_EQ(far.heard, "last words");
  EXPECT_EQ(far.reason, "Broken pipe");
}

TEST_P(Streams, MayBeDestroyedByTheirHandler) {
  far.react = [&] {
    far.stream->send("never written");
    far.stream.reset();
  };
  near.stream->send("x");
  EXPECT_TRUE(until([&] { return near.reason.has_value(); }));
  EXPECT_EQ(near.heard, "");
}

TEST_P(Streams, GiveANewHandlerWhatIsLeftAndThenTheHangUp) {
  End next;
  far.react = [&] {
    far.stream->in().consume(5);
    next.stream = std::move(far.stream);
    next.stream->set_handler(&next);
  };
  near.stream->send("firstsecond");
  loop.close_after_flush(std::move(near.stream));
  EXPECT_TRUE(until([&] { return next.reason.has_value(); }));
  EXPECT_EQ(next.heard, "second");
  EXPECT_FALSE(far.reason);
}

TEST_P(Streams, MoveToAnotherThread) {
  Loop other;
  std::thread thread([&] { other.run(); });
  far.stream->send("queued ");
  far.stream->detach();
  far.react = [&] {
    far.stream->send(far.stream->in().view());
    far.stream->in().clear();
  };
  other.post([&] { far.stream->attach(other); });
  near.stream->send("echo");
  EXPECT_TRUE(until([&] { return near.heard == "queued echo"; }));
  other.post([&] { far.stream.reset(); });
  other.stop();
  thread.join();
}

TEST_P(Streams, SayLongLastWordsToAPeerThatKeepsTalking) {
  const std::string words = pattern(2'000'000);
  far.stream->send(pattern(1'000'000));
  near.stream->send(words);
  loop.close_after_flush(std::move(near.stream));
  until([&] { return far.reason.has_value(); });
  EXPECT_TRUE(far.heard == words);
  EXPECT_EQ(far.reason, "unexpected eof");
}

}  // namespace
}  // namespace pgbraid::net
