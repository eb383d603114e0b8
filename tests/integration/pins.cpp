// State that cannot move keeps its client on one backend, for as long as it lasts.
#include "harness/harness.h"
#include "harness/scenario.h"

namespace pgbraid::test {
namespace {

SCENARIO(Pins, AdvisoryLockIsHeldUntilUnlockedAsOftenAsTaken) {
  a.sql("SELECT pg_advisory_lock(42), pg_advisory_lock(42)").pins();
  b.sql("SELECT pg_try_advisory_lock(42)").gives("f");
  a.sql("SELECT pg_advisory_unlock(42)").gives("t");
  b.sql("SELECT pg_try_advisory_lock(42)").gives("f");
  a.sql("SELECT pg_advisory_unlock(42)").gives("t").unpins();
  b.sql("SELECT pg_try_advisory_xact_lock(42)").gives("t");
}

SCENARIO(Pins, AdvisoryLockOutlivesARollbackButNotItsClient) {
  a.sql("BEGIN; SELECT pg_advisory_lock(42); SELECT 1/0").fails("22012").pins();
  a.sql("ROLLBACK");
  b.sql("SELECT pg_try_advisory_xact_lock(42)").gives("f");
  a.leave();
  b.eventually("SELECT pg_try_advisory_xact_lock(42)", "t");
}

SCENARIO(Pins, AdvisoryLockInsideAFunction) {
  given("CREATE FUNCTION take() RETURNS void LANGUAGE sql AS 'SELECT pg_advisory_lock(42)'");
  a.sql("SELECT take()").pins();
  b.sql("SELECT pg_try_advisory_lock(42)").gives("f");
  a.sql("DISCARD ALL").unpins();
}

SCENARIO(Pins, HeldCursor) {
  a.sql("DECLARE c CURSOR WITH HOLD FOR SELECT generate_series(1, 10)").pins();
  a.sql("FETCH 3 FROM c").gives("1,2,3");
  b.sql("FETCH 1 FROM c").fails("34000");
  a.sql("FETCH 3 FROM c").gives("4,5,6");
  a.sql("CLOSE c").unpins();
}

SCENARIO(Pins, HeldCursorClosedByTheProtocol) {
  a.sql("DECLARE c CURSOR WITH HOLD FOR SELECT generate_series(1, 10)").pins();
  a.send(msg::execute("c", 2) + msg::sync()).gives("1,2");
  a.send(msg::close_portal("c") + msg::sync()).unpins();
  b.sql("SELECT 1");
}

SCENARIO(Pins, TempTableHoweverItIsMade) {
  for (const auto* create :
       {"CREATE TEMP TABLE tmp AS SELECT 7", "SELECT 7 INTO TEMPORARY tmp",
        "CREATE TABLE pg_temp.tmp AS SELECT 7",
        "BEGIN; SET LOCAL search_path = pg_temp; CREATE TABLE tmp AS SELECT 7; COMMIT"}) {
    a.sql(create).pins();
    b.sql("TABLE tmp").fails("42P01");
    a.sql("TABLE tmp").gives("7");
    a.sql("DROP TABLE tmp").unpins();
  }
}

SCENARIO(Pins, PlainCreateWithATempSearchPath) {
  a.sql("SET search_path = pg_temp");
  a.sql("CREATE TABLE tmp AS SELECT 7").pins();
  a.sql("TABLE tmp").gives("7");
  a.leave();
  b.sql("TABLE tmp").fails("42P01");
}

SCENARIO(Pins, TempFunctionAndType) {
  a.sql("CREATE FUNCTION pg_temp.f() RETURNS int LANGUAGE sql AS 'SELECT 7'").pins();
  a.sql("SELECT pg_temp.f()").gives("7");
  a.sql("DISCARD TEMP").unpins();
  a.sql("CREATE TYPE pg_temp.mood AS ENUM ('ok')").pins();
  a.sql("SELECT 'ok'::pg_temp.mood").gives("ok");
  a.sql("DISCARD ALL").unpins();
}

SCENARIO(Pins, WhatEndsWithTheTransactionPinsNothing) {
  a.sql("BEGIN; SAVEPOINT s; CREATE TEMP TABLE tmp (i int); ROLLBACK TO s; COMMIT");
  a.sql("BEGIN; CREATE TEMP TABLE tmp (i int) ON COMMIT DROP; COMMIT");
  a.sql("BEGIN; DECLARE c CURSOR WITH HOLD FOR SELECT 1; ROLLBACK");
  a.sql("SELECT pg_advisory_xact_lock(42)");
  b.sql("SELECT 1").gives("1");
}

SCENARIO(Pins, SettingsMadeWhilePinnedFollowAfterwards) {
  a.sql("SELECT pg_advisory_lock(1)").pins();
  a.sql("SET work_mem = '9MB'; PREPARE p AS SELECT 7");
  a.sql("SELECT pg_advisory_unlock_all()").unpins();
  a.sql("SHOW work_mem; EXECUTE p").gives("9MB,7");
}

SCENARIO(Pins, TempBuffersCanBeSetAfterAnotherClientsTempTable) {
  a.sql("CREATE TEMP TABLE tmp AS SELECT 1; DROP TABLE tmp");
  b.sql("SET temp_buffers = '16MB'");
  a.sql("CREATE TEMP TABLE tmp AS SELECT 1; DROP TABLE tmp");
  b.sql("SHOW temp_buffers").gives("16MB");
}

SCENARIO(Pins, SeededRandomNumbersFollow) {
  a.sql("SELECT setseed(0.5)").pins();
  a.sql("SELECT random()");
  b.sql("SELECT random() >= 0").gives("t");
  a.sql("SELECT random()");
}

TEST(Pins, SeedDoesNotReachTheNextClient) {
  Pooler pooler(pool_of(1));
  const auto seeded = Client(Postgres::shared().port()).sql("SET seed = 0.5; SELECT random()");
  pooler.connect().sql("SET seed = 0.5");
  EXPECT_NE(pooler.connect().sql("SELECT random()"), seeded);
}

TEST(Pins, ReserveOpensAtOnceWhenPinsFillThePool) {
  Pooler pooler(pool_of(1, {{"reserve_pool_size", "1"}, {"reserve_pool_timeout", "100"}}));
  auto pinned = pooler.connect();
  pinned.sql("SELECT pg_advisory_lock(1)");
  EXPECT_EQ(pooler.connect().sql("SELECT 1"), "1");
}

TEST(Pins, TempObjectsNeedNotPin) {
  Pooler pooler(pool_of(1, {{"pin_temp_objects", "0"}}));
  auto first = pooler.connect();
  first.sql("CREATE TEMP TABLE tmp AS SELECT 7");
  EXPECT_EQ(pooler.connect().query("TABLE tmp").code(), "42P01");
  EXPECT_EQ(first.sql("CREATE TEMP TABLE tmp AS SELECT 8; TABLE tmp"), "8");
}

// Both pools share one test because each has to sit out the same five seconds.
TEST(Pins, WaitersEvictATempTableButNeverALock) {
  Pooler mixed(pool_of(3));
  Pooler locked(pool_of(1));
  auto lock_holder = mixed.connect();
  auto longest_idle = mixed.connect();
  auto recent = mixed.connect();
  auto only_holder = locked.connect();
  auto served = mixed.connect();
  auto refused = locked.connect();
  lock_holder.sql("SELECT pg_advisory_lock(1)");
  longest_idle.sql("CREATE TEMP TABLE tmp (i int)");
  recent.sql("DECLARE c CURSOR WITH HOLD FOR SELECT 7");
  only_holder.sql("SELECT pg_advisory_lock(2)");

  served.send(msg::query("TABLE tmp"));
  refused.send(msg::query("SELECT 1"));
  EXPECT_EQ(served.read_until().code(), "42P01");
  EXPECT_EQ(longest_idle.read_until().types(), "E$");
  EXPECT_EQ(recent.sql("FETCH c"), "7");
  EXPECT_EQ(lock_holder.sql("SELECT pg_advisory_unlock(1)"), "t");
  EXPECT_PRED2(contains, refused.read_until().error(), "pin");
  EXPECT_EQ(only_holder.sql("SELECT pg_advisory_unlock(2)"), "t");
  EXPECT_EQ(mixed.metric("pgbraid_pin_evictions_total"), 1);
}

}  // namespace
}  // namespace pgbraid::test
