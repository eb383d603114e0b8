// Small writes of many clients commit together, and none of them can tell.
#include <fmt/format.h>

#include "integration/sharing_support.h"

namespace pgbraid::test {
namespace {

class MergedWrites : public testing::Test {
 protected:
  MergedWrites() {
    server.setup(R"(
      CREATE TABLE parents AS SELECT 1 AS id; ALTER TABLE parents ADD PRIMARY KEY (id);
      CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES parents, who text, span interval hour,
                      at timestamptz DEFAULT now());
      CREATE TABLE late (id int REFERENCES parents DEFERRABLE INITIALLY DEFERRED);
      CREATE TABLE numbered (id serial, note text);
      CREATE TABLE narrow (id int PRIMARY KEY, small smallint); INSERT INTO narrow VALUES (1, 0);
      CREATE TABLE versioned (id int, at timestamptz);
      CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
        NEW.at := now(); IF OLD.at = NEW.at THEN RETURN NULL; END IF; RETURN NEW; END$$;
      CREATE TRIGGER stamp BEFORE UPDATE ON versioned FOR EACH ROW EXECUTE FUNCTION stamp();
      CREATE TABLE marked (id int, mark text);
      CREATE FUNCTION sign() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
        NEW.who := current_setting('app.who', true); RAISE NOTICE 'row %', NEW.id; RETURN NEW; END$$;
      CREATE TRIGGER sign BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION sign();
      CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
        NEW.mark := coalesce(current_setting('app.mark', true), '');
        PERFORM set_config('app.mark', 'left', true); RETURN NEW; END$$;
      CREATE TRIGGER mark BEFORE INSERT ON marked FOR EACH ROW EXECUTE FUNCTION mark())");
    await_tripwire(pooler, "TABLE parents");
    for (int i = 0; i < 6; ++i) {
      clients.push_back(pooler.connect({.parameters = {{"app.who", std::to_string(i)}}}));
    }
  }

  double merged() const { return pooler.metric("pgbraid_merged_writes_total"); }

  // Each client's reply must be what it would get directly, if they took turns.
  void expect_direct_replies(const Strings& requests) {
    const std::string reset = "DELETE FROM t; DELETE FROM late; DELETE FROM marked";
    Strings expected;
    for (std::size_t i = 0; i < requests.size(); ++i) {
      Client direct(server.port(), {.parameters = {{"app.who", std::to_string(i)}}});
      expected.push_back(direct.exchange(requests[i]).text());
    }
    server.sql(reset);
    queue_together(pooler, clients, requests);
    for (std::size_t i = 0; i < requests.size(); ++i)
      EXPECT_EQ(clients[i].read_until().text(), expected[i]) << i;
  }

  static std::string insert(int id, const std::string& parent = "1") {
    return msg::query(
        fmt::format("INSERT INTO t (id, parent) VALUES ({}, {}) RETURNING id, who", id, parent));
  }

  Postgres& server = Postgres::shared();
  Pooler pooler{
      pool_of(1, {{"merge_writes", "always"}, {"workers", "1"}})};  // A group is one worker's.
  std::vector<Client> clients;
};

TEST_F(MergedWrites, ShareOneTransactionUnderEachClientsSettings) {
  const std::string by_value = "INSERT INTO t (id) VALUES ($1)";
  clients[3].exchange(msg::parse("s", by_value) + msg::sync());
  expect_direct_replies({insert(0), insert(1), msg::extended(by_value, {"2"}) + msg::sync()});
  EXPECT_EQ(merged(), 3);
  EXPECT_EQ(server.sql("SELECT count(DISTINCT xmin::text), string_agg(who, '' ORDER BY id) FROM t"),
            "1|012");
  // JDBC asks for one row of a statement that has none.
  EXPECT_EQ(clients[3].exchange(msg::bind("s", {"3"}) + msg::execute("", 1) + msg::sync()).types(),
            "2NCZ");
  EXPECT_EQ(merged(), 4);
}

TEST_F(MergedWrites, OneBadRowFailsOnlyItsOwner) {
  expect_direct_replies({insert(0), insert(1, "99"), msg::query("INSERT INTO t (id) VALUES (2)"),
                         msg::query("INSERT INTO t (id) VALUES ('x')"), insert(4)});
  EXPECT_EQ(server.sql("SELECT id FROM t ORDER BY id"), "0,2,4");
  queue_together(pooler, clients, {insert(7), insert(7), insert(8)});
  EXPECT_EQ(clients[0].read_until().code() + clients[1].read_until().code() +
                clients[2].read_until().code(),
            "23505");
  EXPECT_EQ(server.sql("SELECT id FROM t WHERE id > 4 ORDER BY id"), "7,8");
}

TEST_F(MergedWrites, WhateverCouldTellRunsAlone) {
  for (const char* write :
       {"INSERT INTO late VALUES (99)",
        "INSERT INTO t (id) VALUES (1) RETURNING xmin::text = txid_current()::text",
        "UPDATE t SET parent = 1 WHERE at < now()", "UPDATE t SET parent = 1 WHERE at < 'now'",
        "UPDATE t SET at = now() RETURNING at IS NULL",
        "INSERT INTO t (id, span) VALUES (1, '2') RETURNING span",
        "INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET id = 1 WHERE t.at < excluded.at",
        "UPDATE versioned SET id = 1", "INSERT INTO t (id) SELECT 1 FROM pg_notify('a', 'b')",
        "INSERT INTO t (id) SELECT 1 FROM pg_advisory_xact_lock(1)"}) {
    expect_direct_replies({msg::query(write)});
    server.sql("DELETE FROM t");
    EXPECT_EQ(merged(), 0) << write;
  }
  for (const char* setting :
       {"synchronous_commit = off", "default_transaction_isolation = serializable",
        "default_transaction_read_only = on", "statement_timeout = 40"}) {
    auto client = pooler.connect();
    client.sql(std::string("SET ") + setting);
    client.query("DELETE FROM t");
    EXPECT_EQ(merged(), 0) << setting;
  }
  EXPECT_EQ(pooler.metric("pgbraid_unmerged_writes_total", "reason=\"session\""), 4);
  EXPECT_EQ(clients[0].query("DELETE FROM t").error(), "");
}

TEST_F(MergedWrites, AGenericPlanHidesNoError) {
  for (const char* write :
       {"UPDATE narrow SET small = {} WHERE id = {}",
        "INSERT INTO narrow VALUES ({1}) ON CONFLICT (id) DO UPDATE SET small = {0}"}) {
    for (int run = 0; run < 12; ++run) clients[0].sql(fmt::format(fmt::runtime(write), run, 1));
    EXPECT_EQ(clients[0].query(fmt::format(fmt::runtime(write), 99999, 2)).code(), "22003")
        << write;
  }
  EXPECT_EQ(merged(), 24);
}

TEST_F(MergedWrites, ATriggersLocalSettingEndsWithItsWrite) {
  const std::string write = msg::query("INSERT INTO marked VALUES (1) RETURNING mark");
  expect_direct_replies({write, write, write});
  EXPECT_EQ(merged(), 3);
}

TEST_F(MergedWrites, NobodyReadsAnothersLastval) {
  const std::string write = "INSERT INTO numbered (note) VALUES ('x') RETURNING id";
  await("sequence values to be no longer saved on trial", [&] {
    for (int i = 0; i < 50; ++i) clients[0].sql(write);
    return merged() > 0;
  });
  EXPECT_EQ(clients[1].query("SELECT lastval()").code(), "55000");
  const std::string own = clients[0].sql(write);
  clients[1].sql(write);
  EXPECT_EQ(clients[0].sql("SELECT lastval()"), own);
}

TEST_F(MergedWrites, ABlockedWriteDoesNotHoldTheOthers) {
  pooler.options().settings["default_pool_size"] = "1";
  Client locker(server.port());
  locker.sql("BEGIN; INSERT INTO t (id) VALUES (1)");
  queue_together(pooler, clients, {insert(0), insert(1), insert(2)});
  pooler.console("SET default_pool_size = 2");
  EXPECT_EQ(clients[0].read_until().rows() + "," + clients[2].read_until().rows(), "0|0,2|2");
  server.await_backends("wait_event_type = 'Lock' AND query LIKE '%(1, 1)%'", 1);
  clients[1].cancel();
  EXPECT_EQ(clients[1].read_until().code(), "57014");
  locker.sql("ROLLBACK");
  EXPECT_EQ(server.sql("SELECT id FROM t ORDER BY id"), "0,2");
}

TEST(MergedCommit, IsAcknowledgedOnlyOnceDurableAndCannotBeCancelled) {
  Postgres server({.settings = "synchronous_commit = on"});
  server.setup("CREATE TABLE t (i int)");
  auto options = pool_of(1, {{"merge_writes", "always"}, {"workers", "1"}});
  options.server_port = server.port();
  Pooler pooler(options);
  const auto require_standby = [&](const std::string& name) {
    server.sql("ALTER SYSTEM SET synchronous_standby_names = '" + name + "'");
    server.sql("SELECT pg_reload_conf()");
    server.await_rows("SHOW synchronous_standby_names", name);
  };
  require_standby("absent");
  for (const bool lost : {false, true}) {
    await_tripwire(pooler, "TABLE t");
    std::vector<Client> clients;
    queue_together(pooler, clients, Strings(2, msg::query("INSERT INTO t VALUES (1)")));
    server.await_backends("wait_event = 'SyncRep'", 1);
    clients[0].cancel();
    EXPECT_EQ(pooler.pools("sv_active"), 1);
    EXPECT_EQ(server.backends("wait_event = 'SyncRep'"), 1);
    server.sql(fmt::format("SELECT pg_{}_backend(pid) FROM pg_stat_activity WHERE usename = 'app'",
                           lost ? "terminate" : "cancel"));
    for (Client& client : clients) {
      const Reply reply = client.read_until();
      EXPECT_EQ(lost ? reply.code() : reply.types(), lost ? "08007" : "NCZ");
    }
  }
  server.await_rows("SELECT count(*) FROM t", "4");
}

}  // namespace
}  // namespace pgbraid::test
