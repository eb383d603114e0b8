#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "harness/crowd.h"
#include "harness/harness.h"
#include "manual_support.h"

// What the tests of tenants, shards, failover and replicas have in common.
namespace pgbraid::test {

inline Login tenant_login(const std::string& tenant, const std::string& database = "app") {
  return {"app", database, {{"options", "-c app.tenant_id=" + tenant}}};
}

inline std::string set_tenant(std::string_view tenant, std::string_view scope = "") {
  return fmt::format("SET {} app.tenant_id = '{}'", scope, tenant);
}

// A column of a tenant's row in SHOW TENANTS; empty if it has none.
inline std::string tenant_figure(Pooler& pooler, const std::string& tenant,
                                 const std::string& column) {
  const auto rows = pooler.console("SHOW TENANTS").where("tenant", tenant);
  return rows.empty() ? "" : rows.front().at(column);
}

inline void await_tenant(Pooler& pooler, const std::string& tenant, const std::string& column,
                         int value) {
  await(fmt::format("{} of {} = {}", column, tenant, value),
        [&] { return tenant_figure(pooler, tenant, column) == std::to_string(value); });
}

// The fields of the error that a console command gets; empty if it succeeds.
inline std::string console_refusal(Pooler& pooler, const std::string& command) {
  const Reply reply = pooler.connect({"postgres", "pgbouncer"}).query(command);
  return reply.code().empty() ? "" : reply.messages.front().body;
}

// Requests, each sent once the one before is answered, that begin a transaction and name a tenant.
struct Opening {
  std::string name;
  Strings requests;
};

// The ways in which drivers do that. The tenant may need no quotes.
inline std::vector<Opening> tenant_openings(const std::string& tenant) {
  using namespace msg;
  const std::string local = set_tenant(tenant, "LOCAL");
  const std::string bound = "SELECT set_config('app.tenant_id', $1, true)";
  const std::string begin = query("BEGIN");
  return {
      {"SET", {query(set_tenant(tenant)), begin}},
      {"bound for the session",
       {extended("SELECT set_config('app.tenant_id', $1, false)", {tenant}) + msg::sync(), begin}},
      {"SET LOCAL", {begin, query(local)}},
      {"one text", {query("BEGIN; " + local)}},
      {"with a mode", {query("BEGIN ISOLATION LEVEL REPEATABLE READ"), query(local)}},
      {"after SET TRANSACTION",
       {begin, query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"), query(local)}},
      {"after another", {begin, query("SET LOCAL work_mem = '5MB'"), query(local)}},
      {"literal", {begin, query(replaced(bound, "$1", "'" + tenant + "'"))}},
      {"extended", {extended("BEGIN") + msg::sync(), extended(local) + msg::sync()}},
      {"bound", {begin, extended(bound, {tenant}) + msg::sync()}},
      {"bound name",
       {begin,
        extended("SELECT set_config($1, $2, true)", {"app.tenant_id", tenant}) + msg::sync()}},
      {"JDBC", {extended("BEGIN") + extended(bound, {tenant}) + msg::sync()}},
      {"pgx",
       {begin, parse("s", bound) + describe("s") + msg::sync(),
        msg::run("s", {tenant}) + msg::sync()}},
      {"asyncpg",
       {begin, parse("s", bound) + describe("s") + flush(),
        msg::bind("s", {tenant}, "", 1) + execute() + msg::sync()}},
  };
}

inline void play_opening(Client& client, const Opening& opening) {
  for (const std::string& request : opening.requests) {
    client.send(request);
    const bool flushed = request.ends_with(msg::flush());
    const Reply reply = client.read_until(flushed ? 'T' : 'Z');
    require_equal(opening.name, reply.error(), "");
  }
}

}  // namespace pgbraid::test
