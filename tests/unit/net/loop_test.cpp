#include <future>
#include <thread>

#include "fixture.h"
#include "pgbraid/net/offload.h"

namespace pgbraid::net {
namespace {

TEST(Loop, RunsDeferredTasksThenTheHookThenWrites) {
  Pair pair;
  std::string order;
  pair.loop.set_turn_hook([&] {
    if (order != "posted deferred ") return;
    order += "hook";
    EXPECT_EQ(pair.near.stream->pending_output(), 1);
    pair.near.stream->out().append("b");
  });
  pair.loop.post([&] {
    pair.loop.defer([&] { order += "deferred "; });
    order += "posted ";
    pair.near.stream->out().append("a");
  });
  EXPECT_TRUE(pair.until([&] { return pair.far.heard == "ab"; }));
}

TEST(Loop, EndlessDeferralStarvesNeitherSocketsNorTimers) {
  Pair pair;
  std::function<void()> again = [&] { pair.loop.defer([&] { again(); }); };
  again();
  pair.near.stream->send("x");
  EXPECT_TRUE(pair.until([&] { return pair.far.heard == "x"; }));
}

TEST(Loop, KeepsTheOrderOfAnotherThreadsTasks) {
  Loop loop;
  int next = 0;
  std::thread poster([&] {
    for (int i = 0; i < 1000; ++i) loop.post([&next, i] { next += next == i ? 1 : 0; });
    loop.stop();
  });
  loop.run();
  poster.join();
  EXPECT_EQ(next, 1000);
}

TEST(Loop, TimeStandsStillWithinATurn) {
  Loop loop;
  std::vector<Time> times;
  run_until(loop, [&] {
    times.push_back(loop.now());
    EXPECT_EQ(loop.now(), times.back());
    return times.size() > 3;
  });
  EXPECT_LT(times.front(), times.back());
}

TEST(Timer, MayDestroyItself) {
  Loop loop;
  std::optional<io::Timer> timer;
  timer.emplace(loop, [&] { timer.reset(); });
  timer->repeat(std::chrono::microseconds(1));
  EXPECT_TRUE(run_until(loop, [&] { return !timer; }));
}

TEST(Offload, AStuckLaneHoldsUpNoOtherAndDroppedWorkIsNotAnswered) {
  Loop loop;
  std::promise<void> release;
  int answers = 0;
  std::vector<io::Pending> stuck(40);
  const auto gate = release.get_future().share();
  for (io::Pending& job : stuck) {
    job = offload_task(loop, WorkKind::kBlocking, [gate] { gate.wait(); }, [&] { ++answers; });
  }
  int result = 0;
  const io::Pending sum =
      offload(loop, WorkKind::kCompute, [] { return 42; }, [&](int value) { result = value; });
  EXPECT_TRUE(run_until(loop, [&] { return result == 42; }));

  stuck.erase(stuck.begin(), stuck.end() - 1);
  release.set_value();
  run_until(loop, [&] { return answers > 0; });
  turns_while_idle(loop);
  EXPECT_EQ(answers, 1);
}

}  // namespace
}  // namespace pgbraid::net
