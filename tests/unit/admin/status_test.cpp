#include "pgbraid/admin/status.h"

#include <gtest/gtest.h>

#include "unit/admin/sample.h"

namespace pgbraid::admin {
namespace {

using stats::Snapshot;

TEST(Diagnosis, NamesTheCause) {
  const struct {
    void (*change)(Snapshot&);
    const char* reason;
  } cases[] = {
      {[](Snapshot&) {}, "every backend is busy with short transactions"},
      {[](Snapshot& s) { s.state = stats::State::kPaused; }, "the pooler is paused"},
      {[](Snapshot& s) { s.databases[0].paused = true; }, "the database is paused"},
      {[](Snapshot& s) { s.tenants[0].paused = true, s.tenants[0].waiting = 3; },
       "tenant acme is paused"},
      {[](Snapshot& s) { s.pools[0].server_down = true; },
       "the server is down or refusing connections"},
      {[](Snapshot& s) { s.pools[0].sv_pinned = 2, s.servers[0].pin_reason = "advisory lock"; },
       "2 of 2 backends in use are pinned (advisory lock)"},
      // A pin keeps nobody waiting while the pool has room.
      {[](Snapshot& s) { s.pools[0].size = 5, s.pools[0].sv_pinned = 2, s.tenants[0].waiting = 3; },
       "tenant acme holds 0 backends and has 3 waiting; the pool has room, so its limits or its "
       "share may be the cause"},
      {[](Snapshot& s) {
         s.servers[0].idle_in_transaction = true, s.servers[0].transaction_age = 3s;
       },
       "1 of 2 backends in use is idle in transaction"},
      // Between two statements of a quick transaction.
      {[](Snapshot& s) { s.servers[0].idle_in_transaction = true; },
       "every backend is busy with short transactions"},
      {[](Snapshot& s) { s.servers[0].transaction_age = 2s, s.servers[1].transaction_age = 42s; },
       "2 of 2 backends in use are in long transactions, the oldest for 42 s"},
      {[](Snapshot& s) { s.servers[0].transaction_age = 2s; },
       "1 of 2 backends in use is in a long transaction, open for 2 s"},
      // Caught on their way from one client to the next.
      {[](Snapshot& s) {
         s.tenants.clear(), s.pools[0].sv_active = 0, s.pools[0].sv_idle = s.pools[0].sv_tested = 1;
       },
       "every backend is busy with short transactions"},
      {[](Snapshot& s) { s.tenants.push_back({"all", "loud", "shop", 1, 2, 3}); },
       "tenant loud holds 2 backends and has 3 waiting"},
      // The backend that is kept for quiet tenants is no room for the loud one.
      {[](Snapshot& s) {
         s.pools[0].size = 3, s.tenants.push_back({"all", "loud", "shop", 1, 2, 3});
       },
       "tenant loud holds 2 backends and has 3 waiting"},
      {[](Snapshot& s) { s.tenants.push_back({"elsewhere", "loud", "", 1, 2, 3}); },
       "every backend is busy with short transactions"},
      {[](Snapshot& s) { s.pools[0].pool_mode = "session"; },
       "in session mode every backend stays with its client until that client disconnects"},
      {[](Snapshot& s) { s.pools[0].size = 5, s.pools[0].sv_login = 3; },
       "new backends are still connecting"},
      {[](Snapshot& s) {
         s.pools[0].size = 5;
         s.databases[0].max_connections = s.databases[0].current_connections = 2;
       },
       "the database is at max_db_connections (2)"},
      {[](Snapshot& s) { s.pools[0].size = 5; },
       "the pool has room, so a user, server or tenant limit may be the cause"},
  };
  for (const auto& c : cases) {
    Snapshot snapshot = sample_snapshot();
    c.change(snapshot);
    EXPECT_EQ(diagnose(snapshot),
              "3 clients are waiting for shop as app: " + std::string(c.reason) + ".");
  }
  EXPECT_EQ(diagnose({}), "No client is waiting.");
  Snapshot down;
  down.pools = {{.database = "shop", .user = "app", .server_down = true}};
  EXPECT_EQ(diagnose(down),
            "No client is waiting, but the latest attempt to reach shop as app failed.");
}

TEST(StatusJson, TakesAnyNameAndCutsLongLists) {
  Snapshot snapshot = sample_snapshot();
  snapshot.pools[0].user = snapshot.servers[0].application_name = "\xff\"<b>";
  snapshot.servers[0].pin_reason = "advisory lock";
  snapshot.tenants.resize(1000);
  snapshot.tenants.back() = {.name = "in need", .waiting = 1};
  const std::string json = status_json(snapshot);
  for (const char* part : {R"("user":"\\xff\"<b>")", R"("reason":"advisory lock")",
                           R"("total":1000)", R"("tenant":"in need")", R"("waiting":3})"}) {
    EXPECT_PRED2(holds, json, part);
  }
  EXPECT_LT(json.size(), 10'000);
}

}  // namespace
}  // namespace pgbraid::admin
