// State that dynamic SQL makes is read back or pins its client, and doubt has a fixed price.

#include "harness/harness.h"
#include "harness/scenario.h"

namespace pgbraid::test {
namespace {

constexpr std::string_view kDynamicFunctions = R"(
  CREATE FUNCTION run(q text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE q; END';
  CREATE FUNCTION run_reversed(q text) RETURNS void LANGUAGE plpgsql AS
    'BEGIN EXECUTE reverse(q); END';
  CREATE FUNCTION set_context(k text, v text) RETURNS void LANGUAGE plpgsql AS
    $$BEGIN PERFORM set_config('ctx.' || k, v, false); END$$)";

std::string unreadable(std::string_view sql) {
  return "SELECT run_reversed('" + std::string(sql.rbegin(), sql.rend()) + "')";
}

// Leaves the pool with a catalog snapshot, and with no allowance for thorough probes.
void use_up_thorough_probes(Client& client) {
  for (int i = 0; i < 200; ++i) client.sql(unreadable("SELECT 1") + ", run('SELECT 1')");
}

SCENARIO(DynamicState, ComputedSettingsFollowTheirClient) {
  given(kDynamicFunctions);
  a.sql("SELECT set_context('user_id', '7')");
  a.extended("SELECT set_context($1, $2)", {"org", "8"});
  a.sql("SELECT run('SET app.mode = fast')");
  a.sql(unreadable("SET work_mem = 640"));
  b.sql("SELECT concat(current_setting('ctx.user_id', true), current_setting('app.mode', true))")
      .gives("");
  a.sql("SHOW ctx.user_id; SHOW ctx.org; SHOW app.mode; SHOW work_mem").gives("7,8,fast,640kB");
}

SCENARIO(DynamicState, ASettingWhoseNameCannotBeFoundPins) {
  given("CREATE TABLE wanted AS SELECT 'odd' || '.name' AS name");
  a.sql("SELECT set_config(name, 'kept', false) FROM wanted").pins();
  b.sql("SELECT 1");
  a.sql("SHOW odd.name").gives("kept");
  a.sql("RESET ALL").unpins();
}

SCENARIO(DynamicState, TwoClientsNeverHoldOneLock) {
  given(kDynamicFunctions);
  for (int i = 0; i < 12; ++i) b.sql("SELECT count(*) >= 0 FROM pg_am");
  a.sql(unreadable("SELECT pg_advisory_lock(41)")).pins();
  b.sql("SELECT pg_try_advisory_xact_lock(41)").gives("f");
  a.sql(unreadable("SELECT pg_advisory_unlock(41)")).unpins();
}

TEST(DynamicState, IsFoundInABusyPoolToo) {
  Postgres::shared().setup(kDynamicFunctions);
  Pooler pooler(pool_of(5));
  auto busy = pooler.connect();
  const std::pair<std::string, std::string> cases[] = {
      {unreadable("CREATE TEMP TABLE made ()"), "temp object"},
      {unreadable("DECLARE c CURSOR WITH HOLD FOR SELECT 1"), "held cursor"},
      {"SELECT run('SELECT pg_adv' || 'isory_lock(1)')", "advisory lock"}};
  std::vector<Client> clients;
  use_up_thorough_probes(busy);
  for (const auto& [sql, pin] : cases) {
    clients.emplace_back(pooler.connect()).sql(sql + ", run('SELECT 1')");
    await(pin, [&] { return pooler.console("SHOW CLIENTS").where("pin_reason", pin).size() == 1; });
  }
}

SCENARIO(DynamicState, WhatABareParseSetsStaysWithItsClient) {
  given("CREATE DOMAIN d AS text CHECK (set_config('app.t', VALUE, false) IS NOT NULL)");
  for (int i = 0; i < 12; ++i) b.sql("SELECT count(*) >= 0 FROM pg_am");
  for (const char* name : {"", "named"}) {
    a.prepare(name, "SELECT '{A}'::d[]");
    b.sql("SELECT coalesce(current_setting('app.t', true), '')").gives("");
    a.sql("SHOW app.t; RESET app.t").gives("A");
  }
}

TEST(DynamicState, MostDoubtfulStatementsCostNoCatalogQuery) {
  Postgres server({.settings = "log_statement = 'all'"});
  server.setup(kDynamicFunctions);
  PoolerOptions options = pool_of(1, {{"batch_reads", "0"}});
  options.server_port = server.port();
  Pooler pooler(options);
  auto client = pooler.connect();
  use_up_thorough_probes(client);
  await("a statement whose probe is light", [&] {
    // The allowance grows again while the log is read.
    for (int i = 0; i < 20; ++i) client.sql("SELECT run('SELECT 1')");
    client.sql("SELECT 'before'");
    client.sql("SELECT run('SELECT 1')");
    client.sql("SELECT 'after'");
    const std::string whole = server.log();
    const std::string logged = whole.substr(whole.rfind("SELECT 'before'"));
    return contains(logged, "pg_my_temp_schema") && !contains(logged, "pg_locks") &&
           !contains(logged, "pg_settings") && !contains(logged, "pg_proc");
  });
}

}  // namespace
}  // namespace pgbraid::test
