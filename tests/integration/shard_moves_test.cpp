// Pauses, and the reloads and moves that they make safe.
#include <atomic>

#include "shard_support.h"

namespace pgbraid::test {
namespace {

TEST_F(Shards, TheRingMovesWhomThePlanListsAndOnlyDuringAPause) {
  Pooler pooler(sharded("", "s0,s1"));
  Client client = pooler.connect(app_);
  const auto& files = pooler.directory();
  std::map<std::string, std::string> before;
  std::string list;
  for (int i = 0; i < 30; ++i) {
    const std::string tenant = fmt::format("t{}", i);
    before[tenant] = home(client, tenant);
    list += tenant + ",10\n";
  }
  write_file(files / "old.ini", read_file(files / "pgbraid.ini"));
  write_file(files / "tenants.txt", list);
  pooler.options().more = sharded("", "s1,s0").more;
  pooler.reload();
  pooler.options().more = sharded("", "s2,s1,s0").more;
  pooler.rewrite();
  const std::string plan =
      must_run({{"sh", "-c", R"("$0" plan "$1/old.ini" "$1/pgbraid.ini" <"$1/tenants.txt")",
                 Pooler::program(), files.path()}});
  EXPECT_TRUE(contains(console_refusal(pooler, "RELOAD"), "PAUSE app"));
  std::string mover;
  for (const auto& [tenant, shard] : before) {
    EXPECT_EQ(home(client, tenant), shard);
    if (contains(plan, fmt::format("\"{}\"\t{}\ts2", tenant, shard))) mover = tenant;
  }
  ASSERT_NE(mover, "") << plan;

  Client early = pooler.connect(tenant_login(mover));
  pooler.console("PAUSE app");
  early.send(msg::query(kWhichShard));
  await_tenant(pooler, mover, "waiting", 1);
  pooler.reload();
  EXPECT_FALSE(early.socket().readable(Millis(100))) << "the new shard is paused too";
  pooler.console("RESUME app");
  EXPECT_EQ(early.read_until().rows(), "s2");
  for (const auto& [tenant, shard] : before)
    EXPECT_EQ(home(client, tenant), contains(plan, "\"" + tenant + "\"") ? "s2" : shard);
}

TEST_F(Shards, AReloadMovesNobodyUntilThePauseIsComplete) {
  for (const std::string target : {" app", ""}) {
    Pooler pooler(sharded("", "s0"));
    Client open = hold_backend(pooler, tenant_login("a"));
    Client console = pooler.connect({"postgres", "pgbouncer"});
    console.send(msg::query("PAUSE" + target));
    await("the pause", [&] {
      return !pooler.console("SHOW DATABASES").where("paused", "1").empty() ||
             pooler.console("SHOW STATE").where("key", "paused").at(0).at("value") == "yes";
    });
    pooler.options().more = sharded("", "s1").more;
    pooler.rewrite();
    EXPECT_TRUE(contains(console_refusal(pooler, "RELOAD"), "wait for PAUSE"));
    open.sql("COMMIT");
    EXPECT_EQ(console.read_until().error(), "");
    pooler.reload();
    console.sql("RESUME" + target);
    EXPECT_EQ(open.sql(kWhichShard), "s1");
  }
}

TEST_F(Shards, AReloadMovesNobodyWhileAPinnedClientKeepsItsServer) {
  Pooler pooler(sharded("", "s0"));
  Client pinned = pooler.connect(tenant_login("a"));
  pinned.sql("SELECT pg_advisory_lock(1)");
  pooler.console("PAUSE app");
  pooler.options().more = sharded("", "s1").more;
  pooler.rewrite();
  EXPECT_PRED2(contains, console_refusal(pooler, "RELOAD"), "KILL_CLIENT");
  pooler.console("KILL_CLIENT " +
                 pooler.console("SHOW CLIENTS").where("tenant", "a").at(0).at("id"));
  await("the reload", [&] { return console_refusal(pooler, "RELOAD").empty(); });
}

TEST_F(Shards, EachPauseOfAShardEndsByItsOwnName) {
  Pooler pooler(sharded(kByRange));
  const auto paused = [&] { return pooler.console("SHOW DATABASES").where("paused", "1"); };
  pooler.console("PAUSE s0");
  pooler.console("PAUSE app");
  EXPECT_TRUE(contains(console_refusal(pooler, "RESUME s1"), "RESUME app"));
  pooler.console("RESUME app");
  ASSERT_EQ(paused().size(), 1U);
  EXPECT_EQ(paused().front().at("name"), "s0");
  pooler.console("RESUME s0");
  EXPECT_TRUE(paused().empty());
}

TEST_F(Shards, PausingATenantCoversTransactionsThatChangeToIt) {
  Pooler pooler(sharded(kByRange));
  Client early = hold_backend(pooler, tenant_login("a"));
  Client late = hold_backend(pooler, tenant_login("a"));
  early.sql(set_tenant("b", "LOCAL") + "; " + kAddNote);
  Client console = pooler.connect({"postgres", "pgbouncer"});
  console.send(msg::query("PAUSE TENANT b"));
  await_tenant(pooler, "b", "paused", 1);
  EXPECT_EQ(late.query(set_tenant("b", "LOCAL") + "; " + kAddNote).code(), "40001");
  EXPECT_FALSE(console.socket().readable(Millis(50)));
  early.sql("COMMIT");
  EXPECT_EQ(console.read_until().error(), "");
  EXPECT_EQ(all_notes(), "b//");
}

// Two writers each of `acme` and `other` run while `move` takes acme from one server to another.
void move_under_load(Pooler& pooler, const std::vector<Postgres*>& from_to,
                     const std::function<void()>& move) {
  std::atomic<int> acknowledged = 0;
  {
    const Crowd crowd(pooler.port(), 4,
                      [&](Client& client, int number, int /*round*/) {
                        const char* tenant = number < 2 ? "acme" : "other";
                        const std::string steps =
                            number % 2 == 0 ? set_tenant(tenant) + "\n{}"
                                            : "BEGIN\n" + set_tenant(tenant, "LOCAL") + "\n{}\nEND";
                        run_lines(client, replaced(steps, "{}", kAddNote));
                        acknowledged += number < 2 ? 1 : 0;
                      },
                      {"app", "app"});
    await("writes before the move", [&] { return acknowledged >= 20; });
    move();
    const int moved = acknowledged;
    await("writes after it", [&] { return acknowledged >= moved + 20; });
  }
  const char* const count = "SELECT count(*) FROM notes WHERE tenant = 'acme'";
  EXPECT_EQ(from_to[0]->sql(count), "0");
  EXPECT_EQ(from_to[1]->sql(count), std::to_string(acknowledged));
}

constexpr const char* kMoveByHand = R"(
set -eo pipefail
psql -X "$CONSOLE" -c "PAUSE TENANT acme"
psql -X "$OLD" -c "COPY (SELECT * FROM notes WHERE tenant = 'acme') TO STDOUT" |
  psql -X "$NEW" -c "COPY notes FROM STDIN"
echo "acme = shard=s2" >>"$INI"
psql -X "$CONSOLE" -c "RELOAD"
psql -X "$CONSOLE" -c "RESUME TENANT acme"
psql -X "$OLD" -c "DELETE FROM notes WHERE tenant = 'acme'"
)";

void run_move_script(const std::string& script, Pooler& pooler, Postgres& from, Postgres& to) {
  must_run({{"bash", "-c", replaced(script, "psql ", Postgres::program("psql") + " ")},
            {"CONSOLE=" + conninfo(pooler.port(), "dbname=pgbouncer user=postgres"),
             "OLD=" + conninfo(from.port()), "NEW=" + conninfo(to.port()),
             "INI=" + pooler.directory() / "pgbraid.ini"}});
}

TEST_F(Shards, ATenantMovesUnderLoadByAPauseAndAReload) {
  Pooler pooler(sharded(kByRange));
  pooler.options().more += "acme = shard=s2";
  pooler.rewrite();
  EXPECT_TRUE(contains(console_refusal(pooler, "RELOAD"), "PAUSE TENANT acme"));
  pooler.options() = sharded(kByRange);
  pooler.rewrite();
  move_under_load(pooler, {servers[0].get(), servers[2].get()},
                  [&] { run_move_script(kMoveByHand, pooler, *servers[0], *servers[2]); });
}

TEST_F(Shards, ATenantMovesUnderLoadByItsRowInTheDirectory) {
  servers[0]->sql("INSERT INTO homes VALUES ('acme', 's0'), ('other', 's0')");
  Pooler pooler(with_directory());
  const std::string script =
      replaced(kMoveByHand, R"("$CONSOLE" -c "RELOAD")",
               R"("$OLD" -c "UPDATE homes SET shard = 's1' WHERE tenant = 'acme'")");
  move_under_load(pooler, {servers[0].get(), servers[1].get()},
                  [&] { run_move_script(script, pooler, *servers[0], *servers[1]); });
}

}  // namespace
}  // namespace pgbraid::test
