// A client sees the home shard's ids for users' types on every shard. The oracle is a direct
// connection to the home shard.
#include "one_dsn_support.h"

namespace pgbraid::test {
namespace {

int type_oid(Client& client, const std::string& type) {
  return std::stoi(client.sql(fmt::format("SELECT '{}'::regtype::oid", type)));
}

// Every byte but those of the tables' OIDs, which stay each shard's own.
std::string with_type_ids(const Reply& reply) {
  std::string bytes;
  for (Message message : reply.messages) {
    constexpr std::size_t kAfterName = 19;
    for (std::size_t at = 2; message.type == 'T' && at < message.body.size(); at += kAfterName) {
      at = message.body.find('\0', at);
      message.body.replace(at + 1, 4, "oid ");
    }
    bytes += message.type + message.body;
  }
  return bytes;
}

std::string in_binary(const std::string& sql, const msg::Values& values = {},
                      const std::vector<int>& types = {}) {
  return msg::parse("", sql, types) + msg::bind("", values, "", 1) + msg::execute() + msg::sync();
}

constexpr const char* kChangeRow = "ROW('open', 'k=>v', '{done,NULL}')::change";

TEST_F(OneDsn, DescriptionsParametersAndValuesHaveTheHomeShardsIds) {
  Client home = direct("home");
  Client away = direct("away");
  const int status = type_oid(home, "status");
  ASSERT_NE(status, type_oid(away, "status"));
  const bool is_13 = server->major_version() == 13;
  const std::string values = fmt::format(
      "SELECT status, labels, ARRAY[[status], [NULL::status]], {0}, ARRAY[{0}], ROW(1, "
      "ARRAY[ROW(status)]), "
      "span({0}, NULL), {1}(span({0}, NULL)), '{{}}'::status[], issues FROM issues",
      kChangeRow, is_13 ? "" : "span_multirange");
  const std::string array = msg::int32(1) + msg::int32(0) + msg::int32(status) + msg::int32(1) +
                            msg::int32(1) + msg::int32(4) + "open";
  const Strings requests = {
      msg::query(values),
      msg::extended(values) + msg::sync(),
      in_binary(values),
      in_binary(values) + in_binary("SELECT 1") + msg::extended(values) + msg::sync(),
      msg::parse("v", values) + msg::describe("v") + msg::sync(),
      msg::bind("v", {}, "", 1) + msg::execute() + msg::sync(),
      msg::parse("p", "SELECT $1::status[], $2", {0, status}) + msg::describe("p") + msg::sync(),
      // PostgreSQL 13 refuses an array that holds another shard's id.
      msg::bind("p", {is_13 ? msg::Values::value_type() : array, "done"}, "", 1) + msg::execute() +
          msg::sync(),
      in_binary("SELECT $1, pg_typeof($1)", {"open"}, {status}),
      msg::query("BEGIN; DECLARE c BINARY CURSOR FOR " + values + "; FETCH c; COMMIT"),
      msg::query("COPY (SELECT status, labels FROM issues) TO STDOUT (FORMAT binary)"),
      msg::query("PREPARE q(status) AS SELECT $1; EXECUTE q('done')"),
  };
  Strings expected;
  for (const std::string& request : requests) {
    const Reply reply = home.exchange(request);
    ASSERT_EQ(reply.error(), "");
    expected.push_back(with_type_ids(reply));
  }
  for (const char* mode : {"pool_mode=transaction", "pool_mode=session"}) {
    Pooler pooler(sharded(mode, "pool_size=1"));
    Client client = pooler.connect(tenant_login("m"));
    for (std::size_t i = 0; i < requests.size(); ++i)
      EXPECT_EQ(with_type_ids(client.exchange(requests[i])), expected[i]) << mode << " " << i;
  }
}

TEST_F(OneDsn, AStatementKeepsItsIdsAcrossShardsAndAShardByNameKeepsItsOwn) {
  Client home = direct("home");
  Client away = direct("away");
  Pooler pooler(sharded("", "pool_size=1"));
  const std::string run = msg::describe("s") + msg::bind("s", {"open"}, "", 1) + msg::execute() +
                          msg::sync() + msg::run("s", {"done"}) + msg::sync();
  const auto prepare = [](Client& client, int type) {
    client.exchange(msg::parse("s", "SELECT ARRAY[$1], status FROM issues", {type}) + msg::sync());
  };
  const int status = type_oid(home, "status");
  Client by_name = pooler.connect({"app", "s1"});
  prepare(home, status);
  for (Client* client : {&away, &by_name}) prepare(*client, type_oid(away, "status"));
  for (const char* first : {"a", "m"}) {
    Client client = pooler.connect(tenant_login(first));
    prepare(client, status);
    for (const char* tenant : {"m", "a", "m"}) {
      client.sql(set_tenant(tenant));
      EXPECT_EQ(with_type_ids(client.exchange(run)), with_type_ids(home.exchange(run)))
          << first << tenant;
      EXPECT_EQ(with_type_ids(by_name.exchange(run)), with_type_ids(away.exchange(run)))
          << first << tenant;
    }
  }
}

TEST_F(OneDsn, LookUpsOfTypesTakeAndGiveTheHomeShardsIds) {
  Client home = direct("home");
  const int status = type_oid(home, "status");
  const std::string id = std::to_string(status);
  const std::string ids = msg::int32(1) + msg::int32(0) + msg::int32(26) + msg::int32(1) +
                          msg::int32(1) + msg::int32(4) + msg::int32(status);
  const std::string by_id = "SELECT typname, typarray FROM pg_catalog.pg_type t WHERE t.oid = $1";
  const Strings requests = {
      msg::query("SELECT t.oid, typarray FROM pg_type t JOIN pg_namespace ns ON typnamespace = "
                 "ns.oid WHERE typname = 'hstore'"),
      msg::query("SELECT oid, oid::int, typname, typelem, typbasetype FROM pg_type WHERE typname "
                 "LIKE '%status%' ORDER BY typname"),
      msg::query("SELECT typname FROM pg_type AS t LEFT JOIN pg_range ON oid = rngtypid WHERE "
                 "t.oid IN (23, " +
                 id + ") ORDER BY 1"),
      msg::query(fmt::format("SELECT {0}::regtype, format_type({0}, NULL), {0}", id)),
      msg::extended("SELECT enumlabel FROM pg_enum WHERE enumtypid = '" + id + "'") + msg::sync(),
      msg::extended(by_id, {id}) + msg::sync(),
      msg::extended("SELECT oid FROM pg_type WHERE oid = to_regtype($1)", {"change"}) + msg::sync(),
      in_binary(by_id, {msg::int32(status)}),
      in_binary(by_id, {msg::int32(0) + msg::int32(status)}, {20}),
      in_binary("SELECT ti.* FROM (SELECT oid, typname FROM pg_type) AS ti WHERE ti.oid = "
                "any($1::oid[])",
                {ids}),
      in_binary("SELECT array_agg(atttypid ORDER BY attnum) FROM pg_attribute WHERE attrelid = "
                "'change'::regclass"),
  };
  Pooler pooler(sharded());
  Client client = pooler.connect(tenant_login("m"));
  for (const char* step : {"BEGIN", "COMMIT"}) {
    for (const std::string& request : requests) {
      const Reply expected = home.exchange(request);
      ASSERT_PRED2(contains, expected.types(), "D") << expected.text();
      EXPECT_EQ(with_type_ids(client.exchange(request)), with_type_ids(expected))
          << &request - requests.data();
    }
    client.sql(step);
    home.sql(step);
  }

  const std::string by_name = "SELECT oid FROM pg_type WHERE typname = 'status'";
  client.sql("PREPARE by_name AS " + by_name);
  client.sql("PREPARE by_id AS " + by_id);
  EXPECT_EQ(client.sql("EXECUTE by_name"), id);
  EXPECT_EQ(client.query("EXECUTE by_id(" + id + ")").code(), "0A000");
  client.sql("BEGIN; DECLARE c SCROLL CURSOR FOR " + by_name);
  EXPECT_EQ(client.sql("FETCH c"), id);
  EXPECT_EQ(client.exchange(msg::extended("FETCH FIRST c") + msg::sync()).rows(), id);
}

TEST_F(OneDsn, ANewTypeIsTranslatedAtOnceAndOneThatAShardLacksIsAnError) {
  Client home = direct("home");
  Client away = direct("away");
  Pooler pooler(sharded());
  Client client = pooler.connect(tenant_login("m"));
  client.sql("TABLE issues");
  for (const std::string sql : {"SELECT 'x'::fresh", "SELECT 'fresh'::regtype::oid"}) {
    for (Client* shard : {&home, &away})
      shard->sql("DROP TYPE IF EXISTS fresh; CREATE TYPE fresh AS ENUM ('x')");
    EXPECT_EQ(with_type_ids(client.query(sql)), with_type_ids(home.query(sql))) << sql;
  }

  home.sql("CREATE TYPE only_home AS ENUM ('x')");
  away.sql("CREATE TYPE only_away AS ENUM ('x'); CREATE SCHEMA m; CREATE TYPE m.own AS ENUM ('x')");
  for (const std::string& request :
       {msg::query("SELECT 'x'::only_away"), in_binary("SELECT ROW('x'::only_away)"),
        msg::parse("", "SELECT $1::only_away") + msg::describe("") + msg::sync(),
        in_binary("SELECT $1::text", {"x"}, {type_oid(home, "only_home")}),
        msg::query(fmt::format("SELECT {}::regtype", type_oid(home, "only_home")))}) {
    const Reply reply = client.exchange(request);
    EXPECT_PRED2(contains, reply.error(), "type public.only_");
    EXPECT_TRUE(reply.code() == "0A000" && !contains(reply.types(), "D")) << reply.text();
  }
  EXPECT_EQ(client.sql("SELECT 'x'::only_away::text"), "x");
  // A tenant's own schema is not on the home shard.
  const int own = type_oid(client, "m.own");
  EXPECT_PRED2(contains, client.query("SELECT 'x'::m.own").messages.at(0).body, msg::int32(own));
  EXPECT_EQ(client.exchange(in_binary("SELECT pg_typeof($1)::text", {"x"}, {own})).rows(), "m.own");

  for (const char* sql : {"UPDATE tenants SET issues = 1 RETURNING 'x'::only_away",
                          "COPY (SELECT ARRAY[status] FROM issues) TO STDOUT (FORMAT binary)"}) {
    const Reply reply = pooler.connect(tenant_login("m")).query(sql);
    EXPECT_TRUE(reply.code() == "0A000" && reply.closed()) << reply.text();
  }
  home.sql("DROP TYPE fresh, only_home");
  away.sql("DROP TYPE fresh, only_away; DROP SCHEMA m CASCADE");
}

}  // namespace
}  // namespace pgbraid::test
