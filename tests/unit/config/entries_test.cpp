#include "loading.h"

namespace pgbraid::config {
namespace {

using namespace std::chrono_literals;

TEST(Entries, ReadsDatabasesAndPeers) {
  const auto snapshot = loaded(R"(peer_id = 1
[peers]
1 = host=a
2 = host=b
[databases]
"a b" = password='''x y'	HOST = h1,::1 port=1,02 replica_reads=on ; note
'c=d:''e' =
* = host=h3
)");
  const auto spaced = snapshot->database("a b");
  EXPECT_EQ(spaced->password, "'x y");
  EXPECT_TRUE(spaced->endpoints == (std::vector<Endpoint>{{"h1", 1}, {"::1", 2}}));
  EXPECT_EQ(spaced->target_session_attrs, TargetSession::kPrimary);
  EXPECT_EQ(snapshot->database("c=d:'e")->endpoints[0].host, "/tmp");
  EXPECT_EQ(snapshot->database("other")->dbname, "other");
  EXPECT_TRUE(snapshot->database("other")->automatic);
  EXPECT_FALSE(snapshot->database("pgbouncer"));
  ASSERT_EQ(snapshot->peers.size(), 1U);
  EXPECT_EQ(snapshot->peers.at(2).port, 6432);
}

TEST(Entries, OnlyServerKeysChangeTheTarget) {
  const auto database = [](const std::string& keys) {
    return *loaded("[databases]\na = " + keys)->database("a");
  };
  EXPECT_TRUE(same_target(database(""), database("pool_size=3")));
  EXPECT_FALSE(database("") == database("pool_size=3"));
  for (const char* keys :
       {"host=x", "port=1", "dbname=x", "user=x", "password=x", "connect_query=x"}) {
    EXPECT_FALSE(same_target(database(""), database(keys))) << keys;
  }
}

TEST(Entries, RefusesMistakes) {
  const std::string sharded = "a = shards=s0,s1 tenant_from=app.t ";
  const TextPair cases[] = {
      {"a = hots=x", R"(pgbraid.ini:5: unknown key "hots"; did you mean "host"?)"},
      {"a = host= port=5", "empty"},
      {"a = host=x\u00A0port=5", "no-break space"},
      {"a = password='hunter2", "never closed"},
      {"a = password=x hunter2", "single quotes"},
      {"a = password=x hunter2=y", "unknown key after password"},
      {"a = postgres://u:hunter2@h/d?a=b", "URL"},
      {"a = pool_size=None", "whole number"},
      {"a = host=x:5432", "port="},
      {"a = host=x port=1,2", "2 ports for 1 hosts"},
      {"pgbouncer =", "reserved"},
      {std::string(64, 'n') + " =", "63 bytes"},
      {"listen_port = 1", "belongs under [pgbouncer]"},
      {"a = tenant_required=1", "tenant_from"},
      {"a = shards=s0,s2 tenant_from=user", R"(shard "s2", which is not in)"},
      {"a = shards=s0,s0 tenant_from=user", "twice"},
      {"a = shards=a tenant_from=user", "itself sharded"},
      {"a = shards=s0:0 tenant_from=user", "weight"},
      {"a = shards=s0:2 tenant_from=user shard_by=hash", "shard_by=ring"},
      {"a = shard_by=hash", "needs shards="},
      {sharded + "host=x", "each shard's line"},
      {sharded + "shard_bounds=m", "shard_by=range"},
      {sharded + "shard_by=range", "needs 1 keys"},
      {sharded + "shard_by=range shard_bounds=m tenant_type=bigint", "no bigint"},
      {"s2 =\na = shards=s0,s1,s2 tenant_from=user shard_by=range shard_bounds=9,10",
       "out of order"},
      {sharded + "shard_by=directory", "directory_db"},
      {sharded + "auth_dbname=a", "cannot be sharded"},
      {"[peers]\n0 = host=x", "peer id"},
      {"[peers]\n1 = port=1", "host="},
      {"[tenants]\nt = shard=s0", "no database lists"},
      {sharded + "\n[tenants]\nt = shard=s9", R"(pgbraid.ini:7: tenant "t" names shard "s9")"},
      {"[tenants]\nt = group=g weight=2", "line of"},
      {"[tenants]\nt = group=g\ng = group=h", "itself in a group"},
      {"[tenants]\n* = shard=s0", "defaults only"},
      {"[tenants]\nt = weight=0", "from 1"},
      {"a = tenant_type=bigint\n[tenants]\n7 =\n007 =", "listed twice"},
      {sharded + "shard_by=hash tenant_type=bigint\n[tenants]\n7 = group=big", "needs shard="}};
  for (const auto& [ini, error] : cases)
    expect_refusal(load_text("[pgbouncer]\n[databases]\ns0 =\ns1 =\n" + ini), error);
}

TEST(Entries, CountsAreReadAsPgBouncerReadsThem) {
  const auto snapshot = loaded("[databases]\na = pool_size=5, min_pool_size=-2");
  EXPECT_EQ(snapshot->database("a")->pool_size, 5);
  EXPECT_EQ(snapshot->database("a")->min_pool_size, std::nullopt);
  expect_note(*snapshot, R"(pgbraid.ini:3: pool_size: "5," is read as 5)");
}

TEST(Entries, UserBeatsDatabaseBeatsGlobal) {
  const auto snapshot = loaded(R"(min_pool_size = 9
max_db_connections = 4
[databases]
a = pool_size=7 pool_mode=transaction max_db_connections=0 query_wait_timeout=5
[users]
u = pool_size=3 client_idle_timeout=1 query_wait_timeout=0 tenant=t
v = query_wait_timeout=-1
)");
  const auto u = effective(*snapshot, *snapshot->database("a"), "u");
  const auto v = effective(*snapshot, *snapshot->database("a"), "v");
  EXPECT_EQ(std::tie(u.pool_size, u.min_pool_size, v.pool_size, v.max_db_connections),
            std::tuple(3, 3, 7, 4));
  EXPECT_TRUE(u.query_wait_timeout == 0s && v.query_wait_timeout == 5s);
  EXPECT_TRUE(u.client_idle_timeout == 1s && v.client_idle_timeout == 0s);
  EXPECT_TRUE(u.pool_mode == PoolMode::kTransaction && u.tenant == "t" && u.auth_dbname == "a");
}

TEST(Entries, TenantRulesFollowGroupsAndDefaults) {
  const auto snapshot = loaded(
      "[databases]\na = tenant_type=bigint\n[tenants]\n* = max_connections=10 max_rate=0.5\n"
      "bigco = weight=4 max_connections=0\n'acme: inc' = group=bigco\n007 = max_queue=3");
  const auto member = tenant_rule(*snapshot, "acme: inc");
  EXPECT_EQ(std::tie(member.name, member.weight, member.max_connections, member.max_rate),
            std::tuple("bigco", 4, 0, 0.5));
  EXPECT_EQ(tenant_rule(*snapshot, "stranger").max_connections, 10);
  EXPECT_EQ(tenant_rule(*snapshot, "7", TenantType::kBigint).max_queue, 3);
  EXPECT_EQ(tenant_rule(*snapshot, "7", TenantType::kText).max_queue, 0);
}

TEST(Entries, TenantKeysHaveOneSpelling) {
  const auto spelling = [](TenantType type, const std::string& text) {
    const auto key = TenantKey::parse(type, text);
    return std::string(key ? key->text() : "bad");
  };
  const TextPair numbers[] = {{"007", "7"},
                              {" +7 ", "7"},
                              {"-0", "0"},
                              {"-9223372036854775808", "-9223372036854775808"},
                              {"9223372036854775808", "bad"},
                              {"+-7", "bad"},
                              {"7.0", "bad"},
                              {" ", "bad"},
                              {"", "bad"}};
  for (const auto& [text, normal] : numbers) EXPECT_EQ(spelling(TenantType::kBigint, text), normal);
  const std::string id = "0123abcd-4567-89ef-0123-456789abcdef";
  const TextPair uuids[] = {{id, id},
                            {"{0123ABCD456789EF0123456789ABCDEF}", id},
                            {"0123-abcd-4567-89ef-0123-4567-89ab-cdef", id},
                            {id + "-", "bad"},
                            {"{" + id, "bad"},
                            {id.substr(1), "bad"},
                            {"g" + id.substr(1), "bad"}};
  for (const auto& [text, normal] : uuids) EXPECT_EQ(spelling(TenantType::kUuid, text), normal);
}

TEST(Url, PoolsOneDatabaseForItsUser) {
  const auto sources = memory_sources({}, {{"PGPASSWORD", "other"}, {"PGBRAID_LISTEN_PORT", "7"}});
  const auto snapshot =
      must(from_url("postgresql://app:a%40b@h1:5,[::1]/"
                    "shop?sslmode=require&sslrootcert=ca&target_session_attrs=read-write",
                    sources));
  const Settings& s = snapshot->settings;
  EXPECT_TRUE(snapshot->database("shop")->endpoints ==
              (std::vector<Endpoint>{{"h1", 5}, {"::1", 5432}}));
  EXPECT_EQ(*snapshot->secret("app"), "a@b");
  EXPECT_TRUE(s.pool_mode == PoolMode::kTransaction && s.auth_type == AuthType::kScram);
  EXPECT_TRUE(s.server_tls_sslmode == SslMode::kVerifyCa && s.listen_port == 7 &&
              s.metrics_port == 9127);
  EXPECT_TRUE(s.admin_users == Names{"app"} && s.listen_addr == Names{"127.0.0.1"});
  EXPECT_TRUE(must(reload(*snapshot, sources))->database("shop"));
  EXPECT_EQ(*must(from_url("postgres://app@h/shop", sources))->secret("app"), "other");
}

TEST(Url, RefusalsHideThePassword) {
  const TextPair cases[] = {{"app@h/d", "PGPASSWORD"},
                            {"h/d", "no user"},
                            {"app:hunter2%zz@h/d", "percent-encode"},
                            {"app:x@hunter2@h/d", "percent-encode"},
                            {"app:hunter2/x@h/d", "percent-encode"},
                            {"app:hunter2@[h/d", "IPv6"},
                            {"app:hunter2@h/d?options=-cx%3D1", "options is not supported"},
                            {"app:hunter2@h/d?sslmode=requir", "did you mean"}};
  for (const auto& [url, error] : cases)
    expect_refusal(from_url("postgresql://" + url, memory_sources({})), error);
}

}  // namespace
}  // namespace pgbraid::config
