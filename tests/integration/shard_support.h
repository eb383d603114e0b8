#pragma once

#include <array>

#include "routing_support.h"

namespace pgbraid::test {

inline constexpr const char* kWhichShard = "SELECT name FROM here";
inline constexpr const char* kAddNote =
    "INSERT INTO notes VALUES (current_setting('app.tenant_id'), 0)";
// Tenants a, m and x live on s0, s1 and s2.
inline constexpr const char* kByRange = "shard_by=range shard_bounds=k,t";

// Three servers, each of which knows its own name. The first also holds the directory.
class Shards : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    for (std::size_t i = 0; i < servers.size(); ++i) {
      servers[i] = std::make_unique<Postgres>();
      servers[i]->setup(fmt::format(
          "CREATE TABLE here AS SELECT 's{}' AS name; CREATE TABLE notes (tenant text, n int); "
          "CREATE SEQUENCE ids; CREATE FUNCTION become(t text) RETURNS void LANGUAGE plpgsql AS "
          "$$BEGIN PERFORM set_config('app.tenant_id', t, true); {}; END$$",
          i, kAddNote));
    }
    servers[0]->setup(manual_block("sharding", "CREATE TABLE homes"));
  }
  static void TearDownTestSuite() { servers = {}; }
  void SetUp() override {
    for (const auto& server : servers) server->sql("DELETE FROM notes");
    servers[0]->sql("DELETE FROM homes");
  }

  static std::vector<int> ports() {
    return {servers[0]->port(), servers[1]->port(), servers[2]->port()};
  }
  static PoolerOptions sharded(const std::string& keys, const std::string& shards = "s0,s1,s2") {
    std::string lines;
    for (std::size_t i = 0; i < servers.size(); ++i)
      lines += fmt::format("s{} = host=127.0.0.1 port={} dbname=test\n", i, servers[i]->port());
    lines += fmt::format("app = shards={} tenant_from=app.tenant_id {}\n[tenants]\n", shards, keys);
    return {.more = lines, .server_port = servers[0]->port()};
  }
  static PoolerOptions with_directory(const std::string& keys = "") {
    PoolerOptions options = manual_options("sharding", "directory_db", ports());
    options.more = replaced(options.more, "shard_by=", keys + " shard_by=");
    return options;
  }
  // The shard that serves a tenant, or the SQLSTATE that it gets.
  static std::string home(Client& client, const std::string& tenant) {
    client.sql(set_tenant(tenant));
    const Reply reply = client.query(kWhichShard);
    return reply.code().empty() ? reply.rows() : reply.code();
  }
  static void await_home(Client& client, const std::string& tenant, const std::string& shard) {
    await(tenant + " on " + shard, [&] { return home(client, tenant) == shard; });
  }
  static std::string all_notes() {
    const char* const list = "SELECT tenant FROM notes ORDER BY 1";
    return servers[0]->sql(list) + "/" + servers[1]->sql(list) + "/" + servers[2]->sql(list);
  }

  static inline std::array<std::unique_ptr<Postgres>, 3> servers;
  const Login app_{"app", "app"};
};

}  // namespace pgbraid::test
