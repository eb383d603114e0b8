// LISTEN and NOTIFY. A last notification, "end", shows that nothing else came before it.
#include "harness/harness.h"
#include "harness/scenario.h"

namespace pgbraid::test {
namespace {

SCENARIO(Listen, OnlyCommittedNotificationsArriveOnce) {
  a.sql("LISTEN ch");
  b.sql("BEGIN; NOTIFY ch, 'x'; NOTIFY ch, 'x'");
  a.sql("SELECT 1");
  a.hears("");
  b.sql("COMMIT");
  a.hears("ch=x");
  b.sql("BEGIN; NOTIFY ch, 'undone'; ROLLBACK");
  b.sql("BEGIN; SAVEPOINT s; NOTIFY ch, 'undone'; ROLLBACK TO s; COMMIT");
  b.extended("SELECT pg_notify('ch', $1)", {"end"});
  a.hears("ch=end");
}

SCENARIO(Listen, EachSubscriberHearsItsChannelsInOrder) {
  a.sql("LISTEN one; LISTEN \"Two\"");
  b.extended("LISTEN ONE");
  outside("NOTIFY one, '1'; NOTIFY \"Two\", '2'; NOTIFY two, 'nobody'; NOTIFY one, 'end'");
  for (const auto* notification : {"one=1", "Two=2", "one=end"}) a.hears(notification);
  for (const auto* notification : {"one=1", "one=end"}) b.hears(notification);
}

SCENARIO(Listen, TakesEffectAtCommit) {
  a.sql("LISTEN kept");
  a.sql("BEGIN; LISTEN undone; UNLISTEN kept; ROLLBACK");
  a.sql("BEGIN; SAVEPOINT s; LISTEN undone; ROLLBACK TO s; LISTEN late");
  a.sql("COMMIT");
  b.sql("NOTIFY undone; NOTIFY kept; NOTIFY late, 'end'");
  a.hears("kept=");
  a.hears("late=end");
}

SCENARIO(Listen, UnlistenEndsOnlyTheClientsOwnSubscription) {
  b.sql("LISTEN ch");
  for (const auto* stop : {"UNLISTEN ch", "UNLISTEN *", "DISCARD ALL"}) {
    a.sql("LISTEN ch");
    a.sql(stop);
    a.sql("LISTEN last");
    c.sql("NOTIFY ch; NOTIFY last, 'end'");
    a.hears("last=end");
    b.hears("ch=");
  }
}

SCENARIO(Listen, OwnNotificationComesBeforeReady) {
  a.sql("NOTIFY ch, 'first'; LISTEN ch").answers("CCAZ");
  a.sql("NOTIFY ch, 'second'").answers("CAZ");
  a.extended("SELECT pg_notify('ch', 'third')").answers("12TDCAZ");
}

SCENARIO(Listen, NotificationsWaitForTheEndOfATransaction) {
  a.sql("LISTEN ch");
  c.sql("LISTEN ch");
  a.sql("BEGIN; SELECT 1");
  b.sql("NOTIFY ch, 'x'");
  c.hears("ch=x");
  a.sql("SELECT 2");
  a.hears("");
  a.sql("COMMIT");
  a.hears("ch=x");
}

SCENARIO(Listen, LongNamesAreCut) {
  const std::string stem(63, 'c');
  a.sql("LISTEN " + stem + "a");
  b.sql("NOTIFY " + stem + "b");
  a.hears(stem + "=");
}

SCENARIO(Listen, InsideAFunction) {
  given("CREATE FUNCTION subscribe() RETURNS void LANGUAGE plpgsql AS 'BEGIN LISTEN ch; END'");
  a.sql("SELECT subscribe()");
  b.sql("NOTIFY ch, 'x'");
  a.hears("ch=x");
}

SCENARIO(Listen, ClientSeesItsOwnChannels) {
  a.sql("LISTEN ch");
  b.sql("SELECT pg_listening_channels()").gives("");
  a.sql("SELECT pg_listening_channels()").gives("ch");
}

SCENARIO(Listen, PayloadArrivesInTheClientsEncoding) {
  a.sql("SET client_encoding = LATIN1; LISTEN ch");
  b.sql("LISTEN ch");
  c.sql("NOTIFY ch, '\xc3\xa9'");
  a.hears("ch=\\xe9");
  b.hears("ch=\\xc3\\xa9");
}

TEST(Listen, ManySubscribersShareOneListener) {
  Pooler pooler(pool_of(1));
  std::vector<Client> clients;
  for (int i = 0; i < 30; ++i) clients.emplace_back(pooler.port()).sql("LISTEN ch");
  Postgres::shared().sql("NOTIFY ch, 'x'");
  for (auto& client : clients) ASSERT_EQ(client.read().text(), "A ch=x");
  EXPECT_LE(Postgres::shared().backends(), 2);
}

TEST(Listen, LostListenerDisconnectsOnlySubscribers) {
  Pooler pooler(pool_of(1));
  auto subscriber = pooler.connect();
  auto bystander = pooler.connect();
  subscriber.sql("LISTEN ch");
  Postgres::shared().wipe();
  EXPECT_EQ(subscriber.read_until().types(), "E$");
  EXPECT_EQ(bystander.sql("SELECT 1"), "1");
}

TEST(Listen, SubscriberThatStopsReadingIsCutOff) {
  Pooler pooler(pool_of(2, {{"max_notify_backlog", "65536"}}));
  auto stuck = pooler.connect();
  auto reader = pooler.connect();
  stuck.sql("LISTEN ch");
  reader.sql("LISTEN ch");
  // Far more than the kernel buffers, in rounds that the reader keeps up with.
  for (int round = 0; round < 400; ++round) {
    Postgres::shared().sql(
        "SELECT pg_notify('ch', i || repeat('x', 7900)) FROM generate_series(1, 5) i");
    ASSERT_FALSE(reader.read_until('A', 5).closed());
  }
  EXPECT_TRUE(stuck.read_until().closed());
}

TEST(Listen, ChannelsAreNeverListedWrongly) {
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  client.sql("LISTEN jobs");
  client.sql("BEGIN; SELECT 1");
  EXPECT_EQ(client.query("SELECT pg_listening_channels()").code(), "40001");
  client.sql("ROLLBACK");
  client.sql("BEGIN; SELECT 1");
  EXPECT_EQ(client.sql("SELECT pg_listening_channels(); COMMIT"), "jobs");
}

}  // namespace
}  // namespace pgbraid::test
