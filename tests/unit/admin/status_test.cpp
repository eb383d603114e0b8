#include "pgbraid/admin/status.h"

#include <gtest/gtest.h>

#include "pgbraid/admin/diagnosis.h"
#include "pgbraid/admin/problems.h"
#include "unit/admin/sample.h"

namespace pgbraid::admin {
namespace {

using stats::Snapshot;

// Every problem, one a line.
std::string diagnose(const Snapshot& snapshot) {
  std::string lines;
  for (const Problem& problem : find_problems(snapshot, pools_by_host(snapshot)))
    lines += problem.text + "\n";
  return lines;
}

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
       "short transactions hold 0 of 2 backends, and the rest are changing hands"},
      {[](Snapshot& s) { s.servers[0].transaction_age = 400ms, s.pools[0].max_wait = 300ms; },
       "1 of 2 backends in use is in transactions that have only just begun"},
      // Each has only just begun, after one that took long.
      {[](Snapshot& s) { s.servers[0].last_long_use = 2950ms; },
       "1 of 2 backends in use is in long transactions, which have lately taken 3 s"},
      {[](Snapshot& s) {
         s.servers[0].idle_in_transaction = true, s.servers[0].transaction_age = 3s;
         s.servers[0].application_name = "billing";
       },
       "1 of 2 backends in use is idle in transaction; application billing holds it"},
      // The tenant that waits most is the victim.
      {[](Snapshot& s) {
         s.tenants[0].waiting = 3, s.tenants.push_back({"all", "loud", "shop", 1, 2});
       },
       "tenant loud holds 2 backends and has 0 waiting"},
      {[](Snapshot& s) {
         s.tenants[0].active = 1, s.tenants.push_back({"all", "loud", "shop", 1, 1});
         s.tenants[1].recent_backends = 1.9;
       },
       "tenant loud has lately held 2 backends and has 0 waiting"},
      {[](Snapshot& s) { s.pools[0].size = 3, s.tenants.push_back({"all", "other", "shop"}); },
       "short transactions hold 2 of 3 backends, and the rest are kept for quiet tenants"},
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
    EXPECT_EQ(diagnose_waiting(snapshot, snapshot.pools[0]),
              "3 clients are waiting for shop as app: " + std::string(c.reason) + ".");
  }
}

TEST(Problems, AreFoundWhileNobodyWaits) {
  const struct {
    void (*change)(Snapshot&);
    const char* text;
  } cases[] = {
      {[](Snapshot& s) { s.pools[0].server_down = true, s.pools[0].error = "no way"; },
       "The latest attempt to reach shard shop of all as app failed: no way."},
      {[](Snapshot& s) { s.hosts[0].up = false; },
       "The server db1:5432 of shard shop of all is down."},
      {[](Snapshot& s) { s.databases[0].no_primary = true; },
       "No host of shard shop of all is known to be the primary."},
      {[](Snapshot& s) { s.hosts[0].lag = 29s; },
       "The replica db1:5432 of shard shop of all is 29 s behind."},
      {[](Snapshot& s) { s.moves = {{"shop", "acme", "s0", "s1", "copying", false, "slot"}}; },
       "The move of tenant acme of shop has stopped, and its slot keeps WAL on shard s0."},
      {[](Snapshot& s) { s.tenants[0].paused = true, s.tenants[0].name = "a\u202eb"; },
       R"(Tenant a\xe2\x80\xaeb of all is paused until RESUME TENANT.)"},
      {[](Snapshot& s) {
         s.servers[0].idle_in_transaction = true, s.servers[0].transaction_age = 60s;
         s.servers[0].client_addr = "10.0.0.7:4000";
       },
       "1 client is idle in a transaction of 10 s or more. The oldest is client 10: app on shop "
       "from 10.0.0.7:4000."},
  };
  Snapshot calm = sample_snapshot();
  calm.pools[0].cl_waiting = 0;
  calm.pools[0].size = 3;
  EXPECT_EQ(diagnose(calm), "");
  for (const auto& c : cases) {
    Snapshot snapshot = calm;
    c.change(snapshot);
    EXPECT_EQ(diagnose(snapshot), std::string(c.text) + "\n");
  }
}

TEST(StatusJson, ShowsEachHostsPoolAndThePoolThatTheHeadlineNames) {
  Snapshot snapshot = sample_snapshot();
  snapshot.host_pools = {snapshot.pools[0], snapshot.pools[0]};
  snapshot.host_pools[0].host = "db1:5432";
  snapshot.host_pools[0].cl_waiting = snapshot.host_pools[0].sv_active = 0;
  snapshot.host_pools[1].host = "db2:5432";
  snapshot.pools.insert(snapshot.pools.begin(), 40, {.database = "other", .server_down = true});
  const std::string json = status_json(snapshot, false);
  EXPECT_PRED2(holds, json,
               R"("reason":"3 clients are waiting for shop as app on db2:5432: every)");
  EXPECT_PRED2(holds, json, R"("host":"db2:5432")");
  EXPECT_PRED2(holds, json, "There are 35 more like it.");
}

TEST(StatusJson, TakesAnyNameAndCutsLongLists) {
  Snapshot snapshot = sample_snapshot();
  snapshot.pools[0].user = snapshot.servers[0].application_name = "\xff\"<b>";
  snapshot.servers[0].pin_reason = "advisory lock";
  snapshot.tenants.resize(1000);
  snapshot.tenants.back() = {.name = "in need", .waiting = 1};
  const std::string json = status_json(snapshot, false);
  for (const char* part : {R"("user":"\\xff\"<b>")", R"("reason":"advisory lock")",
                           R"("total":1000)", R"("tenant":"in need")", R"("waiting":3})"}) {
    EXPECT_PRED2(holds, json, part);
  }
  EXPECT_LT(json.size(), 10'000);
}

}  // namespace
}  // namespace pgbraid::admin
