#include "pgbraid/session/timeouts.h"

#include <gtest/gtest.h>

namespace pgbraid::session {
namespace {

TEST(Timeouts, EachAppliesToItsOwnActivityAlone) {
  using Doing = Activity::Doing;
  struct Case {
    Duration Timeouts::* timeout;
    Doing doing;
    bool in_transaction;
    std::string_view message;
  };
  const Case cases[] = {
      {&Timeouts::query, Doing::kRunning, false, "query timeout"},
      {&Timeouts::query, Doing::kQueued, false, "query_timeout"},
      {&Timeouts::query, Doing::kHoldingServer, true, ""},
      {&Timeouts::wait, Doing::kParked, false, "query_wait_timeout"},
      {&Timeouts::wait, Doing::kQueued, false, ""},
      {&Timeouts::transaction, Doing::kHoldingServer, true, "transaction timeout"},
      {&Timeouts::transaction, Doing::kQueued, false, ""},
      {&Timeouts::idle_transaction, Doing::kNothing, true, "idle transaction timeout"},
      {&Timeouts::idle_transaction, Doing::kRunning, true, ""},
      {&Timeouts::idle_client, Doing::kNothing, false, "client_idle_timeout"},
      {&Timeouts::idle_client, Doing::kHoldingServer, false, "client_idle_timeout"},
      {&Timeouts::idle_client, Doing::kHoldingServer, true, ""},
      {&Timeouts::own_idle_transaction, Doing::kHoldingServer, true, ""},
      {&Timeouts::own_idle_session, Doing::kNothing, true, ""},
  };
  constexpr Duration kLimit = std::chrono::seconds(1);
  for (const Case& one : cases) {
    Timeouts timeouts;
    timeouts.*one.timeout = kLimit;
    const auto error = overdue({one.doing, one.in_transaction, kLimit, kLimit}, timeouts);
    EXPECT_EQ(error ? error->message : "", one.message) << &one - cases;
    EXPECT_FALSE(overdue({one.doing, one.in_transaction, kLimit / 2, kLimit / 2}, timeouts));
  }
}

TEST(Timeouts, TheNextIsKnownAheadAndAPauseDelaysAllButTheWait) {
  using namespace std::chrono_literals;
  const Timeouts timeouts{.query = 30s, .wait = 120s, .own_statement = 5s};
  EXPECT_EQ(time_left({}, timeouts), std::nullopt);
  Activity parked{.doing = Activity::Doing::kParked, .request_age = 2s};
  EXPECT_EQ(time_left(parked, timeouts), 3s);
  parked.request_age = parked.request_excused = 119s;
  EXPECT_FALSE(overdue(parked, timeouts) || statement_overdue(parked, timeouts));
  EXPECT_EQ(time_left(parked, timeouts), 1s);
}

}  // namespace
}  // namespace pgbraid::session
