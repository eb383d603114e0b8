// Cached reads among random changes from every side. Each must equal a direct one at that point.

#include <random>

#include "cache_support.h"

namespace pgbraid::test::caching {
namespace {

class Game {
 public:
  Game(Postgres& server, const Pooler& pooler, const Pooler& other, int seed)
      : server_(server), random_(seed), oracle_(server.port(), {.user = "alice"}) {
    for (int i = 0; i < 2; ++i) readers_.push_back(pooler.connect({.user = "alice"}));
    writers_.push_back(pooler.connect());
    writers_.push_back(other.connect());
    writers_.emplace_back(server.port());
  }

  // It reads just what it read before the change, which is what may be stale.
  void play() {
    const int tenant = any_tenant();
    const std::string table = pick({"events", "shown", "notes", "parts", "secured"});
    const std::vector<std::string> requests{read_of(table, tenant), read_of(table, any_tenant())};
    for (int round = 0; round < 2; ++round) {
      for (const std::string& request : requests) compare(request);
    }
    for (int left = 1 + below(2); left > 0; --left) {
      below(12) == 0 ? change_catalog(requests) : write(table, tenant, requests);
    }
    for (const std::string& request : requests) compare(request);
  }

 private:
  int below(int limit) { return std::uniform_int_distribution(0, limit - 1)(random_); }
  int any_tenant() { return 1 + below(kTenants); }
  std::string pick(const std::vector<std::string>& choices) {
    return choices.at(below(static_cast<int>(choices.size())));
  }

  std::string read_of(const std::string& table, int tenant) {
    const std::string set = fmt::format("SET LOCAL app.tenant = '{}'", tenant);
    if (table == "secured") {
      return msg::query("BEGIN") + msg::query(set) + msg::query(total(table)) + msg::query("END");
    }
    const std::string where = fmt::format("{} WHERE tenant_id = {}", table, tenant);
    return pick({msg::query(total(where)),
                 msg::extended(total(table + " WHERE tenant_id = $1"), {std::to_string(tenant)}) +
                     msg::sync(),
                 msg::query(total(where + " OR amount % 2 = 0")),
                 msg::query(total(where + " AND amount < (SELECT noted() % 400)")),
                 msg::query(total(where + " AND amount < (SELECT count(*) FROM events)"))});
  }

  void compare(const std::string& request) {
    Client& reader = readers_.at(below(2));
    const std::string cached = reader.exchange(request).text();
    ASSERT_EQ(cached, oracle_.exchange(request).text()) << "after " << last_change_;
  }

  void write(std::string table, int tenant, const std::vector<std::string>& requests) {
    if (table == "shown" || below(4) == 0) table = pick({"events", "notes"});
    if (below(3) == 0) tenant = any_tenant();
    const auto one_row = [&](int of) {
      return fmt::format("WHERE id = (SELECT min(id) FROM {} WHERE tenant_id = {})", table, of);
    };
    const auto insert = [&](const std::string& into) {
      return fmt::format("INSERT INTO {} (tenant_id, amount) VALUES ({}, {})", into, tenant,
                         below(400));
    };
    last_change_ =
        pick({insert(table), insert("hidden"),  // A trigger then writes to events.
              fmt::format("UPDATE {} SET amount = amount + 1 {}", table, one_row(tenant)),
              fmt::format("UPDATE {} SET tenant_id = {} {}", table, any_tenant(), one_row(tenant)),
              fmt::format("UPDATE {} SET tenant_id = {} {}", table, tenant, one_row(any_tenant())),
              fmt::format("UPDATE {} SET id = DEFAULT {}", table, one_row(tenant)),
              fmt::format("DELETE FROM {} {}", table, one_row(tenant))});
    Client& writer = writers_.at(below(3));
    switch (below(5)) {
      case 0:
        writer.sql("BEGIN; SET LOCAL synchronous_commit = off; " + last_change_ + "; COMMIT");
        break;
      case 1:
        writer.sql("BEGIN; " + last_change_ + "; PREPARE TRANSACTION 'later'");
        for (const std::string& request : requests) compare(request);
        writer.sql(below(4) == 0 ? "ROLLBACK PREPARED 'later'" : "COMMIT PREPARED 'later'");
        break;
      case 2:
        writer.sql("BEGIN; SAVEPOINT s; " + last_change_);
        for (const std::string& request : requests) compare(request);
        writer.sql("COMMIT");
        break;
      default:
        writer.sql(last_change_);
    }
  }

  // Each change is undone at once, and must leave no result behind.
  void change_catalog(const std::vector<std::string>& requests) {
    const std::vector<std::pair<std::string, std::string>> changes{
        {"TRUNCATE parts_high, notes", "INSERT INTO notes (tenant_id, amount) VALUES (1, 150)"},
        {"REVOKE SELECT ON events, parts FROM alice", "GRANT SELECT ON events, parts TO alice"},
        {"ALTER ROLE alice BYPASSRLS", "ALTER ROLE alice NOBYPASSRLS"},
        {"GRANT postgres TO alice", "REVOKE postgres FROM alice"},
        {"CREATE POLICY wide ON secured USING (true)", "DROP POLICY wide ON secured"},
        {"CREATE OR REPLACE VIEW shown AS SELECT * FROM hidden",
         "CREATE OR REPLACE VIEW shown AS SELECT * FROM events"},
        {"ALTER PUBLICATION dashboards DROP TABLE events; COMMIT; UPDATE events SET amount = id",
         "ALTER PUBLICATION dashboards ADD TABLE events"},
        {"ALTER TABLE notes REPLICA IDENTITY FULL", "ANALYZE events, notes"}};
    const auto& [change, undo] = changes.at(below(static_cast<int>(changes.size())));
    for (const std::string& step : {change, undo}) {
      server_.sql(last_change_ = step);
      for (const std::string& request : requests) compare(request);
    }
  }

  Postgres& server_;
  std::mt19937 random_;
  Client oracle_;
  std::vector<Client> readers_;
  std::vector<Client> writers_;
  std::string last_change_;
};

TEST_F(Cache, EveryReadEqualsADirectOne) {
  Pooler pooler(options());
  const Pooler other({.server_port = server.port()});
  Client warmer = pooler.connect({.user = "alice"});
  const int first = std::stoi(environment("PGBRAID_TEST_SEED", "1"));
  const int rounds = std::stoi(environment("PGBRAID_TEST_ROUNDS", "3"));
  for (int seed = first; seed < first + rounds; ++seed) {
    SCOPED_TRACE(fmt::format("PGBRAID_TEST_SEED={}", seed));
    Game game(server, pooler, other, seed);
    for (int move = 0; move < 7 && !HasFailure(); ++move) {
      // After DDL the cache rests for a moment, in which the moves would prove nothing.
      warm(pooler, warmer, total_of(1));
      game.play();
    }
  }
  EXPECT_GT(figure(pooler, "hits"), figure(pooler, "misses") / 10);
}

}  // namespace
}  // namespace pgbraid::test::caching
