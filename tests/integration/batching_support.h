#pragma once

#include "integration/sharing_support.h"

namespace pgbraid::test {

// A pool of one backend that batches every read it may.
class Batching : public testing::Test {
 protected:
  explicit Batching(Parameters settings = {{"batch_reads", "always"}})
      : pooler(pool_of(1, std::move(settings))) {
    server.setup(R"(
      CREATE TABLE t AS SELECT i, i % 3 AS tenant, 'v' || i AS v FROM generate_series(1, 30) i;
      ALTER TABLE t ENABLE ROW LEVEL SECURITY; GRANT SELECT ON t TO alice;
      CREATE POLICY p ON t USING (tenant::text = current_setting('app.tenant', true));
      CREATE TABLE counter AS SELECT 0 AS n; CREATE TABLE other AS SELECT 7 AS i;
      CREATE TABLE blobs AS SELECT i, repeat('x', i) AS v FROM unnest('{1,2,3,2000000}'::int[]) i)");
  }

  double batched() const { return pooler.metric("pgbraid_batched_reads_total"); }

  // Repeats a read until the pooler knows its shape well enough to batch it.
  void learn(const std::string& sql) {
    auto client = pooler.connect();
    await(sql + " to be batched", [&] {
      const auto before = batched();
      client.sql(sql);
      return batched() > before;
    });
  }

  // Queues each request from a client of its own, in order, and then frees the only backend.
  std::vector<Client> send_together(const Strings& requests) {
    std::vector<Client> clients;
    queue_together(pooler, clients, requests);
    return clients;
  }

  void expect_direct_replies(const Strings& requests) {
    auto clients = send_together(requests);
    for (std::size_t i = 0; i < requests.size(); ++i) {
      EXPECT_EQ(clients[i].read_until().text(), Client(server.port()).exchange(requests[i]).text());
    }
  }

  Postgres& server = Postgres::shared();
  Pooler pooler;
};

}  // namespace pgbraid::test
