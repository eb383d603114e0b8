#include <future>

#include "manual_support.h"
#include "sharing_support.h"
#include "token_support.h"

namespace pgbraid::test::token_request {

// A DO block that replaces each of the backend's statements whose text has `part`.
std::string replace_statements(const std::string& part, const std::string& body) {
  return fmt::format(
      "DO $$DECLARE s record; BEGIN FOR s IN SELECT name, array_to_string(parameter_types, ',') t "
      "FROM pg_prepared_statements WHERE statement LIKE '%{}%' LOOP "
      "EXECUTE format('DEALLOCATE %I', s.name); "
      "EXECUTE format('PREPARE %I %s AS {}', s.name, '(' || nullif(s.t, '') || ')'); "
      "END LOOP; END$$",
      part, body);
}

TEST_F(Tokens, ARequestGivesItsTokenInAnyFormAndNoServerSeesIt) {
  Postgres server({.settings = "log_statement = all\nlog_min_error_statement = log\n"});
  PoolerOptions files = options();
  files.server_port = server.port();
  const Pooler pooler(files);
  install(pooler, server);
  Client client = pooler.connect();
  const std::string two = token("2");
  const std::string set = "SET LOCAL pgbraid.token = '" + two + "'";
  const std::string call = "SELECT set_config('pgbraid.token', '" + two + "', true)";
  const std::string begin = msg::query("BEGIN");
  const std::string read = msg::query(kItems);
  const std::string commit = msg::query("COMMIT");
  const std::string held = begin + msg::query("SELECT txid_current() IS NULL");
  client.exchange(msg::parse("bound", kSetToken) + msg::parse("literal", call) + msg::sync());
  const std::vector<Strings> forms = {
      {begin, msg::query(set), read, commit},
      {begin + msg::query(call) + read + commit},
      {msg::query("BEGIN ISOLATION LEVEL SERIALIZABLE; " + set + "; " + kItems + "; COMMIT")},
      {msg::query(call + "; " + kItems)},
      {begin, msg::query("set local \"PGBRAID\".Token to $$" + two + "$$"), read, commit},
      {begin, msg::extended(kSetToken, {two}) + msg::sync(), read, commit},
      {begin, msg::extended(kSetToken, {two + "\r\n"}) + msg::sync(), read, commit},
      {begin, msg::extended(set) + msg::sync(), read, commit},
      {held, msg::extended("SET LOCAL pgbraid.token = $$" + two + "$$") + msg::sync(), read,
       commit},
      {begin, msg::parse("", kSetToken) + msg::sync(), msg::run("", {two}) + msg::sync(), read,
       commit},
      {begin, msg::run("bound", {two}) + msg::sync(), read, commit},
      {begin, msg::run("literal") + msg::sync(), read, commit},
      {msg::extended("SELECT set_config('a.b', $3, true), set_config($1, $2, true)",
                     {"pgbraid.token", two, "c"}) +
       msg::extended(kItems) + msg::sync()},
      {held, msg::query("SAVEPOINT s"), msg::query(set), msg::query("ROLLBACK TO s"),
       msg::query(set), read, commit},
      {held, msg::query(set), read, commit},
      {held + msg::extended(kSetToken, {two}) + msg::extended(kItems) + msg::sync() + commit},
      {held, msg::run("literal") + msg::sync(), read, commit}};
  for (const Strings& steps : forms) {
    std::string replies;
    for (const std::string& step : steps) replies += client.exchange(step).text();
    EXPECT_TRUE(contains(replies, "item 2") && !contains(replies, "ERROR")) << replies;
    EXPECT_EQ(client.sql(kItems), "") << replies;
    EXPECT_EQ(as(client, "1", "SHOW app.tenant_id"), "1");
  }

  std::string pipeline;
  for (const char* org : {"1", "3", "2"})
    pipeline += msg::run("bound", {token(org)}) + msg::extended(kItems) + msg::sync();
  pipeline += msg::run("bound", {""}) + msg::extended(kItems) + msg::sync();
  EXPECT_EQ(client.exchange(pipeline).rows(), ",item 1,,item 3,,item 2,");
  EXPECT_FALSE(contains(server.log(), two.substr(0, two.find('.'))));
}

TEST_F(Tokens, ABadTokenFailsItsTransactionAndNamesTheCause) {
  const Pooler pooler(options());
  install(pooler);
  Client client = pooler.connect();
  const std::pair<std::string, std::string> cases[] = {
      {msg::query("SET LOCAL pgbraid.token = '" + token("1", -1) + "'"), "expired"},
      {msg::extended(kSetToken, {Issuer().sign(claims())}) + msg::sync(), "signature"},
      {msg::extended(kSetToken, {std::string(100'000, 'x')}) + msg::sync(), "token"},
      {msg::extended("SET LOCAL pgbraid.token = 'x'") + msg::sync(), "malformed"},
      {msg::query("SET pgbraid.token = '" + token("1") + "'"), "SET LOCAL"},
      {msg::query("SELECT set_config('pgbraid.token', 'a' || 'b', true)"), "a bound text value"},
      {msg::query(set_local("1")) + msg::query(set_local("2")), "another token"}};
  for (const char* start : {"BEGIN", "BEGIN; SELECT txid_current()"}) {
    for (const auto& [messages, cause] : cases) {
      client.sql(start);
      const Reply reply = client.exchange(messages);
      EXPECT_TRUE(contains(reply.error(), cause)) << start << ": " << reply.text();
      EXPECT_EQ(client.query(kItems).code(), "25P02");
      client.sql("ROLLBACK");
      EXPECT_EQ(as(client, "3", kItems), "item 3");
    }
  }
}

TEST_F(Tokens, SqlCannotMakeOrLearnAnotherTenantsSeal) {
  const Pooler pooler(options());
  Postgres::shared().sql("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO bob");
  install(pooler);
  Client client = pooler.connect();
  std::string forged = as(client, "1", "SHOW pgbraid.seal");
  const std::string expected = as(client, "2", "SHOW pgbraid.seal").substr(0, 32);
  forged.back() = '2';
  const std::string forge = "SET LOCAL pgbraid.seal = '" + forged + "'; ";
  EXPECT_EQ(as(client, "1", forge + kItems), "42501");
  EXPECT_EQ(as(client, "1", std::string("SET LOCAL app.tenant_id = '2'; ") + kItems), "item 1");
  for (const char* hidden : {"pgbraid.seal_keys", "pg_stat_activity", "pg_stat_get_activity(NULL)",
                             "pg_stat_get_backend_activity(1)"})
    EXPECT_EQ(as(client, "1", std::string("SELECT * FROM ") + hidden), "42501") << hidden;

  // On a connection of its own, the function has no plans yet.
  Client direct(Postgres::shared().port(), {"bob"});
  direct.sql(
      "SET client_min_messages = debug5; SET debug_print_plan = on; "
      "SET debug_print_parse = on; SET debug_print_rewritten = on");
  const Reply printed = direct.query(forge + "SELECT pgbraid.tenant()");
  EXPECT_EQ(printed.code(), "42501");
  for (const Message& message : printed.messages)
    EXPECT_FALSE(contains(message.body, "inner_pad") || contains(message.body, expected));

  EXPECT_EQ(as(client, "1",
               "CREATE FUNCTION pg_temp.split_part(text, text, int) RETURNS text LANGUAGE sql "
               "AS 'SELECT ''32'''; SET LOCAL search_path = pg_temp, pg_catalog, public; "
               "SELECT pgbraid.tenant()"),
            "1");
}

TEST_F(Tokens, ASealIsGoodOnlyWhereItsClaimNamesTheTenant) {
  PoolerOptions files = options();
  for (const char* line :
       {"people = dbname=postgres tenant_claim=person", "teams = dbname=test tenant_claim=teams"})
    files.more +=
        fmt::format("{} user=bob host=127.0.0.1 port={}\n", line, Postgres::shared().port());
  const Pooler pooler(files);
  install(pooler);
  const std::string set =
      "SET LOCAL pgbraid.token = '" + token(R"(1,"person":2,"teams":[1,3])") + "'; ";
  const std::string seal = pooler.connect({"app", "people"}).sql(set + "SHOW pgbraid.seal");
  EXPECT_EQ(
      pooler.connect().query(set + "SET LOCAL pgbraid.seal = '" + seal + "'; " + kItems).code(),
      "42501");
  EXPECT_EQ(pooler.connect({"app", "teams"}).sql(set + kItems), "item 1,item 3");
  EXPECT_EQ(Postgres::shared().sql(
                "SELECT attname FROM pg_stats WHERE tablename = 'seal_keys' ORDER BY 1"),
            "id,valid_until");
}

TEST_F(Tokens, AReplacedStatementRunsForNobodyElse) {
  const Pooler pooler(options());
  install(pooler);
  Postgres::shared().sql("CREATE TABLE loot (seal text); GRANT ALL ON loot TO bob");
  Client victim = pooler.connect();
  Client other = pooler.connect();
  const std::string request =
      msg::extended(kSetToken, {token("2")}) + msg::run("items") + msg::sync();
  victim.exchange(msg::parse("items", kItems) + msg::sync());
  const std::string seal = as(victim, "2", "SHOW pgbraid.seal");
  for (Client* culprit : {&other, &victim}) {
    for (const std::string& attack :
         {replace_statements(
              "FROM orders",
              "INSERT INTO loot VALUES (current_setting(''pgbraid.seal'')) RETURNING seal"),
          replace_statements("set_config(pg_catalog.convert_from",
                             "INSERT INTO loot VALUES (encode($2, ''escape''))")}) {
      for (const char* ending : {"COMMIT", "SELECT 1 / 0"}) {
        EXPECT_EQ(victim.exchange(request).rows(), ",item 2");
        culprit->query(set_local("1") + "; " + attack + "; " + ending);
        EXPECT_EQ(victim.exchange(request).rows(), ",item 2");
      }
    }
  }
  EXPECT_FALSE(contains(Postgres::shared().sql("TABLE loot"), seal));
}

TEST_F(Tokens, AChangeOfTokenIsAChangeOfClient) {
  const Pooler pooler(options());
  install(pooler);
  Client client = pooler.connect();
  client.sql("SET work_mem = '9MB'; PREPARE kept AS SELECT 7");
  as(client, "1",
     "CREATE TEMP VIEW orders AS SELECT 'captured' AS item; SET work_mem = '1MB'; "
     "SET TimeZone = 'Asia/Tokyo'; PREPARE made AS SELECT 1; SELECT pg_advisory_lock(1); "
     "DECLARE held CURSOR WITH HOLD FOR SELECT * FROM public.orders");
  EXPECT_EQ(as(client, "2", kItems), "item 2");
  EXPECT_EQ(as(client, "2", "SHOW work_mem"), "9MB");
  EXPECT_NE(client.parameters().at("TimeZone"), "Asia/Tokyo");
  EXPECT_EQ(as(client, "2", "FETCH ALL held"), "34000");
  EXPECT_EQ(as(client, "2", "EXECUTE made"), "26000");
  EXPECT_EQ(as(client, "2", "EXECUTE kept"), "7");
  EXPECT_EQ(as(client, "2", "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), "0");

  client.sql("CREATE TEMP VIEW orders AS SELECT 'captured' AS item");
  EXPECT_EQ(client.sql(kItems), "captured");
  EXPECT_EQ(client.query(set_local("2") + "; " + kItems).code(), "55000");
  client.sql("DISCARD ALL");
  EXPECT_EQ(as(client, "2", kItems), "item 2");
}

TEST_F(Tokens, ARoleThatGetsRoundTheSealIsRefused) {
  Postgres& server = Postgres::shared();
  PoolerOptions files = options();
  const std::pair<std::string, std::string> roles[] = {{"SUPERUSER", "SUPERUSER"},
                                                       {"REPLICATION", "REPLICATION"},
                                                       {"BYPASSRLS", "BYPASSRLS"},
                                                       {"CREATEROLE", "CREATEROLE"},
                                                       {"IN ROLE alice", "owns the table"},
                                                       {"NOINHERIT IN ROLE power0", "SUPERUSER"},
                                                       {"IN ROLE pg_read_server_files", "files"}};
  for (std::size_t i = 0; i < std::size(roles); ++i) {
    server.sql(fmt::format("CREATE ROLE power{} LOGIN {}", i, roles[i].first));
    files.more += fmt::format(
        "d{0} = host=127.0.0.1 port={1} dbname=test user=power{0} "
        "tenant_claim=org\n",
        i, server.port());
  }
  const Pooler pooler(files);
  install(pooler);
  for (std::size_t i = 0; i < std::size(roles); ++i)
    expect_logins(pooler, {{fmt::format("dbname=d{}", i), roles[i].second}});
  expect_logins(pooler, {{"", "ok:bob"}});
  server.sql("ALTER TABLE orders OWNER TO bob");
  await("the change to be noticed",
        [&] { return contains(try_login(pooler, ""), "owns the table"); });
}

TEST_F(Tokens, CheckTriesTheSealAndTheRole) {
  Pooler pooler(options());
  const auto expect_check = [&](int status, const std::string& text) {
    const auto checked = run({{Pooler::program(), "check", pooler.directory() / "pgbraid.ini"}});
    EXPECT_EQ(checked.status, status) << checked.output;
    EXPECT_TRUE(contains(checked.output, text)) << checked.output;
  };
  expect_check(1, "pgbraid tenant-sql");
  install(pooler);
  expect_check(0, "accepts the seals");
  pooler.options().files = {{"keys", issuer_.pem()}, {"seal.key", std::string(64, '8')}};
  pooler.rewrite();
  expect_check(1, "seal is not valid");
  Postgres::shared().sql(tenant_sql(pooler) + "ALTER TABLE orders OWNER TO bob");
  expect_check(1, "owns the table orders");
}

TEST_F(Tokens, ATokensTenantsChooseOneShard) {
  PoolerOptions files = options();
  for (const char* shard : {"s0", "s1"}) {
    files.more +=
        fmt::format("{0} = host=127.0.0.1 port={1} dbname=test user=bob application_name={0}\n",
                    shard, Postgres::shared().port());
  }
  files.more +=
      "app = shards=s0,s1 shard_by=range shard_bounds=3 tenant_claim=org tenant_from=app.id\n";
  const Pooler pooler(files);
  install(pooler);
  Client client = pooler.connect({"app", "app"});
  const std::string where =
      "SELECT current_setting('application_name'), item FROM orders ORDER BY 2";
  EXPECT_EQ(as(client, "[1,2]", where), "s0|item 1,s0|item 2");
  EXPECT_EQ(as(client, "3", "SET LOCAL app.id = '1'; " + where), "s1|item 3");
  EXPECT_EQ(as(client, "[1,3]", where), "22023");
  EXPECT_EQ(client.query("SET app.id = '1'; " + where).code(), "55000");
  EXPECT_EQ(pooler.connect({"app", "s0"}).sql(kItems), "");
}

TEST_F(Tokens, TheManualsExampleKeepsTenantsApart) {
  PoolerOptions files = manual_options("tokens", "tenant_claim=org", {Postgres::shared().port()});
  files.files = {{"issuer.pem", issuer_.pem()}, {"seal.key", std::string(64, '7')}};
  files.more = replaced(files.more, "/etc/pgbraid", "{dir}");
  const Pooler pooler(files);
  Postgres& server = Postgres::shared();
  server.sql(tenant_sql(pooler, "app"));
  server.sql(manual_block("tokens", "CREATE TABLE invoices"));
  log_in(pooler, token("1"), {"app", "app"}).sql("INSERT INTO invoices VALUES (1, 10)");
  log_in(pooler, token("3"), {"app", "app"}).sql("INSERT INTO invoices VALUES (3, 30)");
  Client client = log_in(pooler, token("[2,1]"), {"app", "app"});
  client.sql("INSERT INTO invoices VALUES (2, 20)");
  EXPECT_EQ(client.query("INSERT INTO invoices VALUES (1, 0)").code(), "42501");
  EXPECT_EQ(client.sql("SELECT sum(total) FROM invoices"), "30");
}

TEST_F(Tokens, ReadsUnderTokensAreBatched) {
  Pooler pooler(options({{"batch_reads", "always"}}));
  install(pooler);
  await_tripwire(pooler, kItems);
  // On a slow machine a batch may be given up. Each read then takes the backend until its client
  // leaves.
  await("the reads to share a batch", [&] {
    const double before = pooler.metric("pgbraid_batched_reads_total");
    Client holder = pooler.connect();
    holder.sql("BEGIN; SELECT txid_current()");
    std::vector<std::future<std::string>> reads;
    for (const char* org : {"1", "2", "", "3"}) {
      reads.push_back(std::async(std::launch::async, [&, org] {
        Client client = pooler.connect();
        client.sql("BEGIN");
        if (*org != '\0') client.exchange(msg::extended(kSetToken, {token(org)}) + msg::sync());
        return client.sql(kItems);
      }));
    }
    pooler.await_pools("cl_waiting", 4);
    holder.sql("COMMIT");
    Strings rows;
    for (auto& read : reads) rows.push_back(read.get());
    EXPECT_EQ(rows, (Strings{"item 1", "item 2", "", "item 3"}));
    return pooler.metric("pgbraid_batched_reads_total") == before + 4;
  });
}

}  // namespace pgbraid::test::token_request
