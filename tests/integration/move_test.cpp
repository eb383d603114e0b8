// `pgbraid move`: its checks, the schemes, and what is left after each of its options.
#include <regex>

#include "harness/issuer.h"
#include "move_support.h"

namespace pgbraid::test::moves {
namespace {

void expect_says(const std::string& output, const Strings& parts) {
  for (const std::string& part : parts)
    EXPECT_TRUE(contains(output, part)) << part << "\n" << output;
}

std::string refusal(const Strings& command) {
  const Outcome outcome = run({command});
  EXPECT_EQ(outcome.status, 1) << outcome.output;
  return outcome.output;
}

TEST_F(Moves, EachProblemIsNamedWithItsFixAndNothingChanges) {
  const Pooler pooler(options());
  for (const int shard : {0, 1}) {
    on(shard,
       "CREATE TABLE notes (id int PRIMARY KEY, tenant_id bigint, title text); "
       "CREATE TABLE stars (note int REFERENCES notes); CREATE UNIQUE INDEX ON notes "
       "(lower(title))");
  }
  on(0,
     "INSERT INTO plans VALUES (2); INSERT INTO accounts VALUES (7, 0, 0, 2); "
     "INSERT INTO notes VALUES (1, 7, 'Same'); INSERT INTO audit VALUES (7, '')");
  on(1,
     "INSERT INTO notes VALUES (2, 1001, 'same'); INSERT INTO audit VALUES (7, ''); "
     "ALTER TABLE transfers ENABLE ALWAYS TRIGGER note");
  expect_says(
      refusal(command(pooler, "7", 1)),
      {"ALTER TABLE public.notes REPLICA IDENTITY FULL;",
       "public.stars refers to the tenant's rows in public.notes, but would be left behind",
       "the key (same) of public.notes is taken", "public.plans lacks the row (2)",
       "public.audit already has rows", "ALTER TABLE public.transfers ENABLE TRIGGER note;"});
  on(2, "ALTER TABLE accounts ALTER balance TYPE int");
  expect_says(refusal(command(pooler, "7", 2)),
              {"s2 has no table public.notes", "public.accounts has no column balance bigint"});
  on(0, "DROP TABLE stars, notes");
  on(1, "DROP TABLE stars, notes; ALTER TABLE transfers ENABLE TRIGGER note");
  on(2, "INSERT INTO audit VALUES (8, '')");
  expect_says(refusal(command(pooler, "8", 1)), {"where it has no rows, but s2 has some"});
  expect_says(refusal(command(pooler, "7", 5)), {"put s5:0 in shards="});
  expect_says(refusal(command(pooler, "seven", 1)), {"not a valid bigint"});

  const Pooler unprivileged(options(std::string(kByRange) + kByColumn + " replication_user=alice"));
  expect_says(refusal(command(unprivileged, "7", 1)),
              {"ALTER ROLE alice REPLICATION;", "GRANT app TO alice;"});
  expect_says(
      refusal(command(Pooler(options(std::string(kByRange) + " tenant_from=app.t")), "7", 1)),
      {"needs tenant_column="});
  for (const int shard : {0, 1, 2})
    EXPECT_EQ(on(shard, "SELECT to_regnamespace('pgbraid') IS NULL"), "t");
}

TEST_F(Moves, TheManualsCommandsMoveATenantAndThenAPlan) {
  PoolerOptions manual =
      manual_options("moving-tenants", "tenant_column",
                     {servers[0]->port(), servers[1]->port(), servers[1]->port()});
  manual.more.replace(manual.more.rfind("dbname=test"), 11, "dbname=third");
  Pooler pooler(manual);
  const auto shell = [&](const std::string& script) {
    return must_run({{"bash", "-ec",
                      fmt::format("cd {}; pgbraid() {{ {} \"$@\"; }}; {}",
                                  pooler.directory().path(), Pooler::program(), script)}});
  };
  std::string list;
  for (int tenant = 30; tenant < 50; ++tenant) {
    pooler.connect(tenant_login(std::to_string(tenant)))
        .sql(fmt::format("INSERT INTO transfers (tenant_id) VALUES ({})", tenant));
    list += fmt::format("{}\n", tenant);
  }
  const int old_shard = shard_serving(pooler, "42") == "s0" ? 0 : 1;
  const std::string lines = manual_block("moving-tenants", "--dry-run");
  const std::size_t purge = lines.rfind("pgbraid move");
  expect_says(shell(lines.substr(0, purge)),
              {"public.transfers: 1 rows", "nothing has been changed", "100%", "checksums agree"});
  EXPECT_EQ(count_rows(old_shard, 42), "2");
  EXPECT_EQ(pooler.console("SHOW MOVES").rows.at(0).at("state"), "moved");
  age_moves();
  shell(lines.substr(purge));
  EXPECT_EQ(count_rows(old_shard, 42), "0");
  EXPECT_EQ(count_rows(2, 42), "2") << "the audit trigger has not fired again";
  EXPECT_TRUE(pooler.console("SHOW MOVES").rows.empty());

  const auto& files = pooler.directory();
  write_file(files / "tenants.txt", list);
  write_file(files / "new.ini", replaced(read_file(files / "pgbraid.ini"), "s2:0", "s2"));
  shell(manual_block("moving-tenants", "plan.txt"));
  const std::string plan = read_file(files / "plan.txt");
  ASSERT_TRUE(contains(plan, "s0\ts2") && contains(plan, "s1\ts2")) << plan;
  for (int tenant = 30; tenant < 50; ++tenant) {
    const std::string name = std::to_string(tenant);
    EXPECT_EQ(shard_serving(pooler, name) == "s2",
              tenant == 42 || contains(plan, '"' + name + '"'));
    EXPECT_EQ(pooler.connect(tenant_login(name))
                  .sql("SELECT count(*) FROM transfers WHERE tenant_id = " + name),
              "1");
  }
  expect_says(shell("pgbraid move new.ini app plan.txt"), {"is already on s2"});
  expect_no_replication();
}

TEST_F(Moves, AGroupMovesWithItsListenersAndCanComeBack) {
  PoolerOptions grouped = options();
  grouped.more += "[tenants]\nbig = shard=s1\n7 = group=big\n8 = group=big\n";
  Pooler pooler(grouped);
  add_tenant(1, 7);
  add_tenant(1, 8);
  on(1, "INSERT INTO transfers (tenant_id) SELECT 7 FROM generate_series(1, 50)");
  Client listener = pooler.connect(tenant_login("8"));
  listener.sql("LISTEN news");
  Client pinned = pooler.connect(tenant_login("7"));
  pinned.sql("CREATE TEMP TABLE scratch ()");
  must_run({command(pooler, "007", 2)});

  EXPECT_EQ(shard_serving(pooler, "8"), "s2");
  on(2, "NOTIFY news, 'arrived'");
  EXPECT_TRUE(contains(listener.read().body, "arrived"));
  EXPECT_EQ(pinned.read_until().code(), "57P01");
  EXPECT_EQ(pooler.connect(tenant_login("7"))
                .sql("INSERT INTO transfers (tenant_id) VALUES (7) RETURNING id > 149, id % 3"),
            "t|0");
  for (const char* write : {"INSERT INTO transfers (tenant_id) VALUES (8)", "DELETE FROM transfers",
                            "UPDATE accounts SET tenant_id = 1001 WHERE tenant_id = 7"})
    EXPECT_EQ(direct(1, "app").query(write).code(), "40001") << write;
  add_tenant(1, 1001);

  // By the file alone, this tenant would stay on s1.
  pooler.options().more += "1001 = group=big\n";
  pooler.rewrite();
  expect_says(console_refusal(pooler, "RELOAD"), {"PAUSE TENANT 1001"});
  pooler.options().more = grouped.more;
  pooler.rewrite();

  expect_says(refusal(command(pooler, "7", 2, "--abort")), {"too late"});
  expect_says(refusal(command(pooler, "big", 1)), {"--purge"});
  age_moves();
  must_run({command(pooler, "big", 2, "--purge")});
  must_run({command(pooler, "big", 1)});
  EXPECT_EQ(pooler.connect(tenant_login("7"))
                .sql("UPDATE accounts SET balance = 1 WHERE tenant_id = 7 RETURNING (TABLE here)"),
            "s1,s1");
  EXPECT_EQ(count_rows(1, 7), "104");
  EXPECT_EQ(on(1, "SELECT count(*) FROM pg_trigger WHERE tgname LIKE 'pgbraid%'"), "0");
}

TEST_F(Moves, AnAbandonedMoveIsShownAndCanBeAborted) {
  Pooler pooler(options());
  add_tenant(0, 7);
  add_tenant(1, 1001);
  Client client = pooler.connect(tenant_login("7"));
  StoppedMove move(command(pooler, "7", 1), "drained");
  EXPECT_EQ(tenant_figure(pooler, "7", "paused"), "1");
  EXPECT_EQ(shard_serving(pooler, "8"), "s0");
  EXPECT_EQ(pooler.metric("pgbraid_move_slot_abandoned"), 0);
  client.send(msg::query("UPDATE accounts SET balance = 1 RETURNING (TABLE here)"));
  move.kill();
  EXPECT_EQ(client.read_until().rows(), "s0,s0");
  await("the slot to be shown", [&] {
    return pooler.metric("pgbraid_move_slot_abandoned") == 1 &&
           pooler.metric("pgbraid_move_slot_bytes") > 0;
  });
  EXPECT_EQ(pooler.console("SHOW MOVES").rows.at(0).at("slot"),
            on(0, "SELECT slot_name FROM pg_replication_slots"));
  expect_says(refusal(command(pooler, "7", 2)), {"is unfinished"});

  // Neither a difference nor a TRUNCATE may pass unnoticed, or reach the target's other tenants.
  StoppedMove resumed(command(pooler, "7", 1), "verified");
  on(0, "TRUNCATE accounts");
  EXPECT_EQ(resumed.finish(), 1);
  expect_says(resumed.output(), {"has been truncated"});
  expect_says(refusal(command(pooler, "7", 1)), {"public.accounts differs"});
  must_run({command(pooler, "7", 1, "--abort")});
  EXPECT_EQ(count_rows(1, 7), "0");
  EXPECT_EQ(count_rows(1, 1001), "2");
  EXPECT_EQ(on(0, "SELECT count(*) FROM pg_trigger WHERE tgname LIKE 'pgbraid%'"), "0");
  EXPECT_TRUE(pooler.console("SHOW MOVES").rows.empty());
  expect_no_replication();

  on(0, "UPDATE pgbraid.placement_format SET version = 2");
  expect_says(refusal(command(pooler, "7", 1)), {"has version 2"});
}

TEST_F(Moves, ThePasswordCommandIsAskedForThePrimarysPassword) {
  const Port down;
  PoolerOptions by_command = options();
  by_command.more.replace(0, by_command.more.find('\n'),
                          fmt::format("s0 = host=127.0.0.1,127.0.0.1 port={},{} dbname=test "
                                      "password_command='echo $PGUSER-at-$PGPORT'",
                                      down.number(), servers[0]->port()));
  const Pooler pooler(by_command);
  add_tenant(0, 7);
  StoppedMove move(command(pooler, "7", 1), "copied");
  EXPECT_PRED2(contains, on(1, "SELECT subconninfo FROM pg_subscription"),
               fmt::format("password='postgres-at-{}'", servers[0]->port()));
  move.kill();
  must_run({command(pooler, "7", 1, "--abort")});
}

TEST_F(Moves, ALongTransactionPutsThePauseOffAndThoseWhoStayAreStillMerged) {
  PoolerOptions merging = options();
  merging.settings = {{"merge_writes", "always"}};
  Pooler pooler(merging);
  add_tenant(0, 7);
  Client slow = hold_backend(pooler, tenant_login("7"));
  const TempDir files;
  Process mover({command(pooler, "7", 1, "--max-pause=400")}, files / "output");
  await("a pause to be called off",
        [&] { return contains(read_file(files / "output"), "did not end"); });
  EXPECT_EQ(shard_serving(pooler, "7"), "s0");
  slow.sql("UPDATE accounts SET balance = 5; COMMIT");
  EXPECT_EQ(mover.wait(5 * kPatience), 0) << read_file(files / "output");
  EXPECT_EQ(on(1, "SELECT sum(balance) FROM accounts"), "10");

  Client staying = pooler.connect(tenant_login("8"));
  await("a write to be merged", [&] {
    staying.sql("INSERT INTO audit VALUES (8, '')");
    return pooler.metric("pgbraid_merged_writes_total") > 0;
  });
}

TEST_F(Moves, ASchemaMovesAndADirectoryIsOutranked) {
  for (const int shard : {1, 2}) {
    on(shard,
       "SET ROLE app; CREATE SCHEMA acme CREATE TABLE \"My Notes\" (id serial PRIMARY KEY, "
       "twice int GENERATED ALWAYS AS (id * 2) STORED)");
  }
  on(0,
     "CREATE TABLE homes AS SELECT 'acme' AS tenant, 's1' AS shard; GRANT SELECT ON homes TO app");
  const PoolerOptions by_schema = options(
      "shards=s0,s1,s2 tenant_from=search_path shard_by=directory directory_db=s0 "
      "directory_query='SELECT shard FROM homes WHERE tenant = $1'");
  const Pooler pooler(by_schema);
  Client client = pooler.connect({"app", "app", {{"search_path", "acme"}}});
  const char* const add =
      "INSERT INTO \"My Notes\" DEFAULT VALUES RETURNING twice, (TABLE public.here)";
  EXPECT_EQ(client.sql(add), "2|s1");
  StoppedMove move(command(pooler, "acme", 2), "verified");
  client.sql("TRUNCATE \"My Notes\"");
  EXPECT_EQ(move.finish(), 0) << move.output();
  EXPECT_EQ(client.sql(add), "4|s2");
  EXPECT_EQ(client.sql("SELECT count(*) FROM \"My Notes\""), "1");
  for (const char* write :
       {"INSERT INTO acme.\"My Notes\" DEFAULT VALUES", "TRUNCATE acme.\"My Notes\""})
    EXPECT_EQ(direct(1).query(write).code(), "40001");
}

TEST_F(Moves, SchemasThatNobodyCanMoveCostNoConnection) {
  PoolerOptions by_schema = options("shards=s0,s1:0 tenant_from=search_path");
  const std::string with_role = by_schema.more;
  by_schema.more = replaced(with_role, "replication_user=postgres", "");
  Pooler pooler(by_schema);
  EXPECT_EQ(pooler.connect({"app", "app", {{"search_path", "acme"}}}).sql("TABLE public.here"),
            "s0");
  const auto followers = [] {
    return on(0, "SELECT count(DISTINCT pid) FROM pg_locks WHERE locktype = 'advisory'");
  };
  await("the follower to leave", [&] { return followers() == "0"; });
  expect_says(refusal(command(pooler, "acme", 1)), {"needs replication_user="});
  pooler.options().more = with_role;
  pooler.rewrite();
  pooler.console("RELOAD");
  await("the follower to come", [&] { return followers() == "1"; });
}

TEST_F(Moves, ATenantWithABusySessionMovesOnToAShardMadeFromADump) {
  PoolerOptions sessions = options();
  sessions.settings = {{"pool_mode", "session"}};
  const Pooler pooler(sessions);
  add_tenant(0, 7);
  Client session = pooler.connect(tenant_login("7"));
  session.sql("BEGIN; SELECT FROM accounts");
  must_run({command(pooler, "7", 1)});
  EXPECT_EQ(session.read_until().code(), "57P01");

  // The dump has the fence that refuses this tenant.
  const std::string dump = must_run(
      {{Postgres::program("pg_dump"), "--schema-only",
        fmt::format("host=127.0.0.1 port={} user=postgres dbname=test", server_of(0).port())}});
  on(2, "DROP SCHEMA public CASCADE");
  if (!contains(dump, "CREATE SCHEMA public")) on(2, "CREATE SCHEMA public");
  on(2, std::regex_replace(dump, std::regex(R"(\n\\(un)?restrict \w+)"), "") +
            "INSERT INTO public.plans VALUES (1); INSERT INTO public.here VALUES ('s2')");
  must_run({command(pooler, "7", 2)});
  EXPECT_EQ(pooler.connect(tenant_login("7"))
                .sql("UPDATE accounts SET balance = 1 RETURNING (TABLE here)"),
            "s2,s2");
}

// Where tenants come from tokens, the pools refuse replication_user.
TEST_F(Moves, APoolerFindsATokensMovedTenantWhileTheHomeShardIsDown) {
  const Issuer issuer;
  PoolerOptions by_hash =
      options(std::string("shards=s0,s1,s2:0 shard_by=hash tenant_type=bigint tenant_claim=org") +
              kByColumn);
  by_hash.settings = {{"auth_jwt_keys", "{dir}/keys"},
                      {"auth_jwt_issuer", kIssuerUrl},
                      {"auth_jwt_audience", "db"},
                      {"tenant_key_file", "{dir}/seal.key"}};
  by_hash.files = {{"keys", issuer.pem()}, {"seal.key", std::string(64, '7')}};
  for (const int shard : {0, 1, 2}) on(shard, "GRANT SELECT ON here TO bob");
  std::string tenant = "1";
  const auto serving = [&](const Pooler& pooler) {
    Client client = pooler.connect({"bob", "app"});
    client.sql("BEGIN");
    client.sql(fmt::format("SET LOCAL pgbraid.token = '{}'",
                           issuer.sign(claims(R"("org":)" + tenant, 3600))));
    return client.sql("SELECT name FROM here");
  };
  {
    const Pooler pooler(by_hash);
    while (serving(pooler) != "s1") tenant += '1';
    must_run({command(pooler, tenant, 2)});
    EXPECT_EQ(serving(pooler), "s2");
  }
  servers[0]->stop();
  const Pooler restarted(by_hash);
  EXPECT_NO_THROW(EXPECT_EQ(serving(restarted), "s2"));
  servers[0]->start();
}

}  // namespace
}  // namespace pgbraid::test::moves
