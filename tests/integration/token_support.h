#pragma once

#include "harness/issuer.h"
#include "login_support.h"

namespace pgbraid::test {

// The database `test` takes its tenants from the claim `org`. Tenant n has the one order "item n".
// The tables belong to `alice`, and clients use the role `bob`.
class Tokens : public testing::Test {
 protected:
  static constexpr const char* kItems = "SELECT item FROM orders ORDER BY 1";
  static constexpr const char* kSetToken = "SELECT set_config('pgbraid.token', $1, true)";

  PoolerOptions options(Parameters settings = {}) const {
    settings.insert({{"auth_jwt_keys", "{dir}/keys"},
                     {"auth_jwt_issuer", kIssuerUrl},
                     {"auth_jwt_audience", "db"},
                     {"tenant_key_file", "{dir}/seal.key"}});
    PoolerOptions made = pool_of(1, std::move(settings));
    made.database += " user=bob tenant_claim=org tenant_from=app.tenant_id";
    made.files = {{"keys", issuer_.pem()}, {"seal.key", std::string(64, '7') + "\n"}};
    made.userlist = userlist_of({{"app", ""}, {"bob", ""}, {"postgres", "postgres"}});
    return made;
  }

  static std::string tenant_sql(const Pooler& pooler, const std::string& database = "test") {
    return must_run(
        {{Pooler::program(), "tenant-sql", pooler.directory() / "pgbraid.ini", database}});
  }
  static void install(const Pooler& pooler, Postgres& server = Postgres::shared()) {
    server.sql(tenant_sql(pooler));
    server.sql(
        "CREATE TABLE orders AS SELECT n::text AS account, 'item ' || n AS item "
        "FROM generate_series(1, 3) n; ALTER TABLE orders ENABLE ROW LEVEL SECURITY; "
        "CREATE POLICY own ON orders USING (account = ANY ((SELECT pgbraid.tenants())::text[])); "
        "GRANT SELECT, INSERT ON orders TO bob; ALTER TABLE orders OWNER TO alice");
  }

  // `org` is JSON.
  [[nodiscard]] std::string token(const std::string& org, long seconds = 3600) const {
    return issuer_.sign(claims(R"("org":)" + org, seconds));
  }
  [[nodiscard]] std::string set_local(const std::string& org) const {
    return "SET LOCAL pgbraid.token = '" + token(org) + "'";
  }
  // Runs the text in a transaction under that tenant's token.
  std::string as(Client& client, const std::string& org, const std::string& sql) const {
    client.sql("BEGIN");
    client.sql(set_local(org));
    const Reply reply = client.query(sql);
    client.sql("COMMIT");
    return reply.code().empty() ? reply.rows() : reply.code();
  }
  static Client log_in(const Pooler& pooler, const std::string& token, const Login& login = {}) {
    Client client = Client::unstarted(pooler.port());
    client.start(login);
    client.send(msg::frame('p', token + '\0'));
    if (const Reply reply = client.read_until(); reply.closed())
      throw std::runtime_error(reply.error());
    return client;
  }

  Issuer issuer_;
};

}  // namespace pgbraid::test
