// The result cache: what it keeps, what voids it, and what it does when its feed fails.

#include <csignal>
#include <map>

#include "cache_support.h"
#include "harness/issuer.h"
#include "manual_support.h"
#include "upgrade_support.h"

namespace pgbraid::test::caching {
namespace {

TEST_F(Cache, KeepsTheTenantsOfTokensApart) {
  const Issuer issuer;
  PoolerOptions files = options({{"auth_jwt_keys", "{dir}/keys"},
                                 {"auth_jwt_issuer", kIssuerUrl},
                                 {"auth_jwt_audience", "db"},
                                 {"tenant_key_file", "{dir}/seal.key"}});
  files.database += " tenant_claim=org";
  files.files = {{"keys", issuer.pem()}, {"seal.key", std::string(64, '7')}};
  Pooler pooler(files);
  server.sql(
      must_run({{Pooler::program(), "tenant-sql", pooler.directory() / "pgbraid.ini", "test"}}));
  Client(server.port(), {.user = "feed"}).sql("TABLE pg_stat_replication");
  server.sql(
      "ALTER POLICY own ON secured USING (tenant_id = (SELECT pgbraid.tenant()::int));"
      "ALTER TABLE events ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON events "
      "USING (tenant_id = ANY ((SELECT pgbraid.tenants())::int[]))");
  Client client = pooler.connect({.user = "alice"});
  const auto set = [&issuer](const std::string& org) {
    return "SET LOCAL pgbraid.token = '" + issuer.sign(claims(R"("org":)" + org)) + "'";
  };
  const auto under = [&client](const std::string& setting, const std::string& sql) {
    client.sql("BEGIN");
    client.sql(setting);
    const Reply reply = client.query(sql);
    client.sql("ROLLBACK");
    return reply.code().empty() ? reply.rows() : reply.code();
  };
  const std::string one = set("1"), two = set("2"), both = set("[1,2]");
  const std::string read = total("secured");
  for (const auto& row :
       std::vector<Strings>{{one, read, total_of(1)},
                            {two, read, total_of(2)},
                            {one, total("events"), total_of(1)},
                            {both, total("events"), total("events WHERE tenant_id < 3")},
                            {set("9"), read, total_of(9)}}) {
    const std::string expected = server.sql(row[2]);
    warm(pooler, [&] { EXPECT_EQ(under(row[0], row[1]), expected); });
  }
  EXPECT_EQ(client.sql(read), server.sql(total_of(9)));

  // Each write voids the entries of its own tenant, and of no other.
  warm(pooler, [&] { under(two, read); });
  await("an entry to outlast another tenant's write", [&] {
    under(one, read);
    server.sql("INSERT INTO secured (tenant_id, amount) VALUES (2, 1)");
    return hits(pooler, [&] { under(one, read); });
  });
  EXPECT_EQ(under(two, read), server.sql(total_of(2, "secured")));

  // Only the server can judge a seal that SQL has set.
  const std::string copied = "SET LOCAL pgbraid.seal = '" + under(one, "SHOW pgbraid.seal") + "'";
  await("the read to be kept from the cache", [&] {
    EXPECT_EQ(under(copied, read), server.sql(total_of(1)));
    return !pooler.console("SHOW CACHE")
                .where("reason", "its token has expired, or SQL has set its seal")
                .empty();
  });
  server.sql("DELETE FROM pgbraid.seal_keys");
  EXPECT_EQ(under(copied, read), "42501");
  server.sql("DROP OWNED BY feed");
}

TEST_F(Cache, AnswersEachProtocolAsTheServerDoes) {
  Pooler pooler(options());
  Client client = pooler.connect({.user = "alice"});
  Client direct(server.port(), {.user = "alice"});
  const std::string text = total("events WHERE tenant_id = $1");
  for (Client* each : {&client, &direct}) each->exchange(msg::parse("s", text) + msg::sync());
  const std::string requests[] = {
      msg::query(total_of(1)),
      msg::extended(text, {"2"}) + msg::sync(),
      msg::run("s", {"2"}) + msg::sync(),
      msg::run("s", {"3"}) + msg::sync(),
      msg::bind("s", {msg::int32(3)}, "", 1) + msg::execute() + msg::sync(),
      msg::query("BEGIN") + msg::query("SET LOCAL app.tenant = '1'") +
          msg::query(total("secured")) + msg::query("COMMIT"),
      msg::query("BEGIN") + msg::query("SET LOCAL app.tenant = '2'") +
          msg::query(total("secured")) + msg::query("COMMIT")};
  for (const std::string& request : requests) {
    const std::string expected = direct.exchange(request).text();
    warm(pooler, [&] { EXPECT_EQ(client.exchange(request).text(), expected); });
  }
  double cached = 0;
  for (const Table::Row& row : pooler.console("SHOW QUERIES").rows) {
    cached += std::stod(row.at("cached"));
    EXPECT_TRUE(row.at("cached") == "0" || row.at("rows") == row.at("calls")) << row.at("query");
  }
  EXPECT_EQ(cached, figure(pooler, "hits"));
  EXPECT_GT(figure(pooler, "saved_time"), 0);
  EXPECT_GT(figure(pooler, "bytes"), 0);
  EXPECT_TRUE(contains(pooler.get("/status.json").body, R"("caches":{"rows":[{"bytes":)"));

  // A transaction sees its own writes, and keeps its snapshot.
  Client owner = pooler.connect();
  warm(pooler, owner, total_of(1));
  const std::string before = owner.sql(total_of(1));
  owner.sql("BEGIN");
  owner.sql("DELETE FROM events");
  EXPECT_NE(owner.sql(total_of(1)), before);
  owner.sql("ROLLBACK");
  owner.sql("BEGIN ISOLATION LEVEL REPEATABLE READ");
  EXPECT_EQ(owner.sql(total_of(1)), before);
  server.sql("DELETE FROM events");
  EXPECT_EQ(owner.sql(total_of(1)), before);
  owner.sql("COMMIT");
  EXPECT_NE(owner.sql(total_of(1)), before);
}

TEST_F(Cache, TheManualsExampleWorks) {
  server.sql("DROP PUBLICATION dashboards; DROP ROLE feed");
  server.sql(manual_block("cache", "CREATE PUBLICATION"));
  PoolerOptions example = manual_options("cache", "cache_publication", {server.port()});
  example.more = replaced(replaced(example.more, "app = ", "[databases]\napp = dbname=test "),
                          "cache_size = 256MB", "cache_size = 1MB");
  Pooler pooler(example);
  Client client = pooler.connect({.database = "app"});
  warm(pooler, client, total_of(1));
}

TEST_F(Cache, OneTenantsWritesLeaveTheOthersEntriesAlone) {
  Pooler pooler(options());
  Client client = pooler.connect({.user = "alice"});
  client.sql("SET app.tenant = '1'");
  const std::string reads[] = {total_of(1), total_of(1, "shown"), total_of(1, "parts"),
                               total("secured")};
  for (const std::string& read : reads) warm(pooler, client, read);
  // A proof that comes too late on a busy machine is a miss, but does not void the entry.
  for (const std::string& read : reads) {
    await("a hit just after another tenant's writes", [&] {
      client.sql(read);
      server.sql(
          "SET synchronous_commit = off; UPDATE events SET amount = 0 WHERE tenant_id = 2;"
          "DELETE FROM parts WHERE tenant_id = 3; INSERT INTO parts (tenant_id) VALUES (3);"
          "INSERT INTO secured (tenant_id) VALUES (4); INSERT INTO notes (tenant_id) VALUES (1)");
      server.sql("RESET synchronous_commit");
      return hits(pooler, [&] { client.sql(read); });
    });
  }
  await_reason(pooler, client, total("events"), "any tenant's write to public.events voids it");
}

TEST_F(Cache, SaysWhyAShapeIsNotCached) {
  server.sql(R"(CREATE EXTENSION "uuid-ossp";
    CREATE VIEW tagged AS SELECT *, uuid_generate_v4() FROM events;
    CREATE VIEW sampled AS SELECT * FROM events TABLESAMPLE bernoulli (50);
    GRANT SELECT ON tagged, sampled TO app)");
  Pooler pooler(options());
  Client client = pooler.connect();
  const std::pair<std::string, std::string> cases[] = {
      {total("hidden"), "public.hidden is not in the publication under its own name"},
      {total("events WHERE random() < 2"), "it calls a VOLATILE function"},
      {total("tagged"), "it calls a VOLATILE function"},
      {total("sampled"), "it calls a VOLATILE function"},
      {total("events WHERE now() IS NOT NULL"), "it reads the clock"},
      {total("events WHERE 'today'::date IS NOT NULL"), "it has a string such as 'now' or 'today'"},
      {total("events WHERE has_table_privilege('notes', 'select')"),
       "it reads something other than the rows of tables"}};
  // Two shapes with one reason must each have a row.
  std::map<std::string, std::size_t> shapes;
  for (const auto& [read, reason] : cases)
    await_reason(pooler, client, read, reason, ++shapes[reason]);
  client.sql("SET app.since = 'today'");
  await_reason(pooler, client, total("events WHERE current_setting('app.since')::date IS NULL"),
               "a setting has a value such as 'now' or 'today'");
  client.sql("RESET app.since");
  if (server.major_version() >= 15) {
    server.sql("ALTER PUBLICATION dashboards ADD TABLE hidden WHERE (tenant_id = 1)");
    await_reason(pooler, client, total_of(2, "hidden"),
                 "public.hidden is published with a row filter or a column list");
  }
  EXPECT_EQ(figure(pooler, "hits"), 0);
}

TEST_F(Cache, NeverOutlivesARightOrADefinition) {
  server.sql(R"(GRANT alice TO bob; CREATE EXTENSION fuzzystrmatch;
    CREATE TEXT SEARCH DICTIONARY words (template = simple);
    CREATE TEXT SEARCH CONFIGURATION plain (copy = english);
    CREATE VIEW found AS SELECT * FROM events WHERE to_tsvector('plain', 'cats') @@ 'cat';
    CREATE TYPE span AS RANGE (subtype = int);
    CREATE FUNCTION rank_of(mood) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1';
    CREATE CAST (mood AS int) WITH FUNCTION rank_of(mood);
    GRANT SELECT ON found TO app)");
  Pooler pooler(options());
  const auto expect_follows = [&](const std::string& user, const std::string& read,
                                  const std::string& change) {
    const Login login{.user = user, .parameters = {{"options", "-c app.tenant=1"}}};
    Client client = pooler.connect(login);
    warm(pooler, client, read);
    const std::string before = client.query(read).text();
    server.sql(change);
    const std::string after = client.query(read).text();
    EXPECT_EQ(after, Client(server.port(), login).query(read).text()) << change;
    EXPECT_NE(after, before) << change;
  };
  expect_follows("bob", total_of(1), "REVOKE alice FROM bob");
  expect_follows("alice", total("secured"), "ALTER ROLE alice BYPASSRLS");
  expect_follows("alice", total("secured"), "ALTER ROLE alice NOBYPASSRLS");
  expect_follows("alice", total("secured"), "ALTER POLICY own ON secured USING (false)");
  expect_follows("alice", total_of(1, "notes"), "REVOKE SELECT ON notes FROM alice");
  expect_follows(
      "app",
      "SELECT max(mood), t.* FROM events, (" + total_of(1) + ") t (a, b, c) GROUP BY a, b, c",
      "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'");
  expect_follows("app", total("events WHERE amount < noted()"),
                 "CREATE OR REPLACE FUNCTION noted() RETURNS bigint STABLE LANGUAGE sql "
                 "AS 'SELECT 7::bigint'");
  expect_follows("app", total("events WHERE soundex('a') IS NOT NULL"),
                 "REVOKE EXECUTE ON FUNCTION soundex FROM PUBLIC");
  expect_follows("app", total("events WHERE initcap(amount::text) <> ''"),
                 "REVOKE EXECUTE ON FUNCTION initcap FROM PUBLIC");
  expect_follows("app", total("events WHERE mood::int = 1"), "DROP CAST (mood AS int)");
  expect_follows("app", total("events WHERE amount <@ '[1,900]'::span"),
                 "ALTER TYPE span RENAME TO extent");
  expect_follows("app", total("events WHERE mood <> 'glad'::mood"),
                 "ALTER TYPE mood RENAME TO feeling");
  expect_follows("app", total("found"),
                 "ALTER TEXT SEARCH CONFIGURATION plain ALTER MAPPING FOR asciiword WITH simple");
  expect_follows("app", total("events WHERE ts_lexize('words', 'the') = '{the}'"),
                 "ALTER TEXT SEARCH DICTIONARY words (stopwords = english)");
  expect_follows("app", total_of(1, "parts"), "ALTER TABLE parts DETACH PARTITION parts_low");
  expect_follows("app", total_of(1, "parts"),
                 "ALTER PUBLICATION dashboards DROP TABLE parts; COMMIT; DELETE FROM parts; COMMIT;"
                 "ALTER PUBLICATION dashboards ADD TABLE parts");
  expect_follows("app", total_of(1),
                 "CREATE SCHEMA app AUTHORIZATION app; CREATE TABLE app.events (LIKE events);"
                 "ALTER TABLE app.events OWNER TO app");
}

TEST_F(Cache, KeepsNothingFromBeforeACommitThatIsDecodedButNotYetVisible) {
  Pooler pooler(options());
  Client client = pooler.connect();
  warm(pooler, client, total_of(1));
  // The feed's connection fits this name, and must not be taken for the standby.
  server.sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
  server.sql("SELECT pg_reload_conf()");
  Client writer(server.port());
  int writes = 0;
  await("a commit to wait", [&] {
    if (server.backends("wait_event = 'SyncRep'") == 1) return true;
    writer.send(msg::query("INSERT INTO events (tenant_id, amount) VALUES (1, 1)"));
    ++writes;
    return false;
  });
  server.await_rows(
      "SELECT bool_and(sent_lsn >= pg_current_wal_flush_lsn()) FROM pg_stat_replication", "t");
  const std::string before = server.sql(total_of(1));
  warm(pooler, client, total_of(2));
  for (int round = 0; round < 3; ++round) EXPECT_EQ(client.sql(total_of(1)), before);
  EXPECT_FALSE(hits(pooler, [&] { client.sql(total_of(1)); }));
  EXPECT_EQ(server.backends("wait_event = 'SyncRep'"), 1);
  server.sql("ALTER SYSTEM RESET synchronous_standby_names");
  server.sql("SELECT pg_reload_conf()");
  writer.read_until(wire::back::kReadyForQuery, writes);
  EXPECT_NE(client.sql(total_of(1)), before);
}

TEST_F(Cache, WaitsForAWriterThatBeganBeforeItsTableWasPublished) {
  Pooler pooler(options());
  Client client = pooler.connect();
  warm(pooler, client, total_of(1));
  const std::string read = total_of(1, "hidden");
  Client writer(server.port());
  writer.sql("BEGIN; DELETE FROM hidden");
  server.sql("ALTER PUBLICATION dashboards ADD TABLE hidden");
  await("a hit, or a new slot that waits", [&] {
    return hits(pooler, [&] { client.sql(read); }) ||
           server.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") == "1";
  });
  writer.sql("COMMIT");
  warm(pooler, [&] { EXPECT_EQ(client.sql(read), server.sql(read)); });
}

TEST_F(Cache, AnUpgradeLeavesOneFeed) {
  Upgradable running(options());
  Client client = running.pooler.connect();
  warm(running.pooler, client, total_of(1));
  const std::string old_slot = server.sql("SELECT slot_name FROM pg_replication_slots");
  running.upgrade();
  server.sql("DELETE FROM events WHERE id < 100");
  EXPECT_EQ(client.sql(total_of(1)), server.sql(total_of(1)));
  server.await_rows(fmt::format("SELECT slot_name = '{}' FROM pg_replication_slots", old_slot),
                    "f");
  await("an entry in the new process", [&] {
    EXPECT_EQ(client.sql(total_of(1)), server.sql(total_of(1)));
    return figure(running.pooler, "entries") > 0;
  });
}

TEST_F(Cache, ReadsGoToTheServerWhileTheFeedIsStoppedOrCut) {
  Pooler pooler(options());
  Client client = pooler.connect();
  const auto expect_fresh_after_a_write = [&] {
    server.sql("UPDATE events SET amount = amount + 1");
    EXPECT_EQ(client.sql(total_of(1)), server.sql(total_of(1)));
  };
  warm(pooler, client, total_of(1));
  EXPECT_EQ(server.sql("SELECT temporary FROM pg_replication_slots"), "t");
  const int sender = std::stoi(server.sql("SELECT active_pid FROM pg_replication_slots"));
  ASSERT_EQ(kill(sender, SIGSTOP), 0);
  for (int round = 0; round < 3; ++round) expect_fresh_after_a_write();
  ASSERT_EQ(kill(sender, SIGCONT), 0);

  warm(pooler, client, total_of(1));
  server.sql("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots");
  expect_fresh_after_a_write();
  warm(pooler, client, total_of(1));
  expect_fresh_after_a_write();

  pooler.console("PAUSE");
  server.await_rows("SELECT count(*) FROM pg_replication_slots", "0");
  server.sql("DELETE FROM events WHERE id < 100");
  pooler.console("RESUME");
  warm(pooler, [&] { EXPECT_EQ(client.sql(total_of(1)), server.sql(total_of(1))); });
  pooler.options().database.clear();
  pooler.reload();
  server.await_rows("SELECT count(*) FROM pg_replication_slots", "0");
  expect_fresh_after_a_write();
}

TEST_F(Cache, TheStatusPageWarnsWhileTheFeedCannotRun) {
  Pooler pooler(options());
  Client client = pooler.connect();
  const auto warns = [&] { return contains(pooler.get("/status.json").body, "is not in use"); };
  warm(pooler, client, total_of(1));
  EXPECT_FALSE(warns());
  server.sql("ALTER PUBLICATION dashboards RENAME TO other");
  await("the warning", [&] {
    client.sql(total_of(1));
    return warns();
  });
  server.sql("ALTER PUBLICATION other RENAME TO dashboards");
  warm(pooler, client, total_of(1));
  EXPECT_FALSE(warns());
}

TEST_F(Cache, FollowsAFailoverAndServesEachShardFromItsPrimary) {
  Postgres first({.settings = "wal_level = logical"});
  first.setup(kSchema);
  const std::unique_ptr<Postgres> second = first.standby();
  Pooler pooler({.more = fmt::format(
                     "a = host=127.0.0.1,127.0.0.1 port={},{} dbname=test replica_reads=1\n"
                     "b = host=127.0.0.1 port={} dbname=test\n"
                     "saas = shards=a,b shard_by=range shard_bounds=3 tenant_from=app.tenant "
                     "tenant_type=bigint cache_publication=dashboards replication_user=postgres\n",
                     first.port(), second->port(), server.port()),
                 .server_port = server.port()});
  Client client = pooler.connect({.database = "saas"});
  server.sql("DELETE FROM events WHERE id < 100");
  for (const auto& [tenant, shard] : {std::pair{"3", &server}, {"1", &first}}) {
    client.sql(fmt::format("SET app.tenant = '{}'", tenant));
    warm(pooler, client, total("events"));
    EXPECT_EQ(client.sql(total("events")), shard->sql(total("events")));
  }
  first.crash();
  second->promote();
  second->sql("DELETE FROM events WHERE id < 50");
  warm(pooler, [&] { EXPECT_EQ(client.sql(total("events")), second->sql(total("events"))); });
}

TEST_F(Cache, StaysWithinItsSizeAndKeepsAQuietTenantsEntry) {
  Pooler pooler(options({{"cache_size", "8kB"}}));
  Client client = pooler.connect();
  warm(pooler, client, total_of(1));
  for (int limit = 0; pooler.metric("pgbraid_cache_evictions_total") < 8; ++limit) {
    warm(pooler, client, total(fmt::format("events WHERE tenant_id = 2 AND id > {}", limit)));
    ASSERT_LE(figure(pooler, "bytes"), 8192);
  }
  const long entries = figure(pooler, "entries");
  const double evictions = pooler.metric("pgbraid_cache_evictions_total");
  warm(pooler, client, total_of(1));
  EXPECT_EQ(figure(pooler, "entries"), entries);
  EXPECT_EQ(pooler.metric("pgbraid_cache_evictions_total"), evictions);
}

TEST_F(Cache, CheckPrintsTheSqlThatFixesWhatIsMissing) {
  Pooler pooler(options());
  const auto check = [&] {
    return run({{Pooler::program(), "check", pooler.directory() / "pgbraid.ini"}}).output;
  };
  server.sql(
      "ALTER ROLE feed NOREPLICATION; CREATE TABLE bare (n int); ALTER TABLE parts_low SET "
      "UNLOGGED;"
      "ALTER PUBLICATION dashboards ADD TABLE bare;"
      "ALTER PUBLICATION dashboards SET (publish = 'insert')");
  const std::string report = check();
  for (const char* fix :
       {"ALTER ROLE \"feed\" LOGIN REPLICATION;", "ALTER TABLE public.bare REPLICA IDENTITY FULL;",
        "ALTER TABLE public.notes REPLICA IDENTITY FULL;",
        "ALTER TABLE public.parts_low SET LOGGED;",
        "ALTER PUBLICATION \"dashboards\" SET (publish = 'insert, update, delete, truncate');"}) {
    EXPECT_NE(report.find(fix), std::string::npos) << fix << " is not in\n" << report;
    server.sql(fix);
  }
  EXPECT_EQ(check().find("to fix"), std::string::npos) << check();

  Pooler plain({.database = "cache_publication=dashboards user=postgres"});
  Client client = plain.connect();
  await_reason(plain, client, "SELECT 1", "wal_level is not logical");
  EXPECT_NE(run({{Pooler::program(), "check", plain.directory() / "pgbraid.ini"}})
                .output.find("ALTER SYSTEM SET wal_level = logical;"),
            std::string::npos);
}

TEST(SharedReads, EqualReadsThatWaitTogetherRunOnce) {
  Postgres& server = Postgres::shared();
  server.setup("CREATE TABLE t AS SELECT 1 AS amount");
  Pooler pooler(pool_of(1, {{"workers", "1"}}));
  Client holder = pooler.connect();
  await("the catalog", [&] {
    holder.sql("SELECT * FROM t");
    return pooler.metric("pgbraid_reads_total") > 0;
  });
  const auto queue = [&](const std::vector<std::string>& reads, const auto& meanwhile) {
    std::vector<Client> clients;
    clients.reserve(reads.size());
    while (clients.size() < reads.size()) clients.push_back(pooler.connect());
    holder.sql("BEGIN; LOCK t");
    for (std::size_t i = 0; i < reads.size(); ++i) clients[i].send(msg::query(reads[i]));
    pooler.await_pools("cl_waiting", static_cast<int>(reads.size()));
    meanwhile();
    holder.sql("COMMIT");
    std::vector<std::string> rows;
    rows.reserve(reads.size());
    for (Client& client : clients) rows.push_back(client.read_until().rows());
    return rows;
  };
  const std::string read = total("t WHERE amount > 0");
  const std::string other = total("t WHERE amount > 5");
  await("a shared execution", [&] {
    const double before = pooler.metric("pgbraid_shared_reads_total");
    const auto rows =
        queue({read, other, read, read}, [&] { holder.sql("UPDATE t SET amount = 2"); });
    EXPECT_EQ(rows, (std::vector<std::string>{server.sql(read), server.sql(other), server.sql(read),
                                              server.sql(read)}));
    return pooler.metric("pgbraid_shared_reads_total") == before + 2;
  });
  const std::string chance = "SELECT random(), * FROM (" + read + ") AS s";
  const auto rows = queue({chance, chance}, [] {});
  EXPECT_NE(rows[0], rows[1]);
}

TEST_F(Cache, AReadThatFillsAnEntryCanBeCancelledAndTimedOut) {
  Pooler pooler(options());
  Client client = pooler.connect();
  warm(pooler, client, total_of(1));
  Client locker(server.port());
  locker.sql("BEGIN; LOCK events");
  client.send(msg::query(total_of(2)));
  server.await_backends("wait_event_type = 'Lock'", 1);
  client.cancel();
  EXPECT_EQ(client.read_until().code(), "57014");
  server.await_backends("wait_event_type = 'Lock'", 0);
  locker.sql("ROLLBACK");

  client.sql("SET lock_timeout = 20");
  warm(pooler, client, total_of(1));
  locker.sql("BEGIN; LOCK events");
  EXPECT_EQ(client.query(total_of(3)).code(), "55P03");
  locker.sql("ROLLBACK");
  pooler.expect_settled();
}

}  // namespace
}  // namespace pgbraid::test::caching
