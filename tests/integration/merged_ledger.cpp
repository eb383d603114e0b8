// Merged writes under faults: what was acknowledged is there once, and what failed is not there.
#include <fmt/format.h>

#include <map>

#include "harness/relay.h"
#include "integration/ledger_support.h"

namespace pgbraid::test {
namespace {

// Clients that write numbered entries, and note what they were told. Every entry also adds to one
// hot row. Some are duplicates, and some break a foreign key at once or at their commit.
class Journal {
 public:
  static PoolerOptions prepare(Postgres& server, int port) {
    server.setup(R"(
      CREATE TABLE books (id int PRIMARY KEY, entries int); INSERT INTO books VALUES (1, 0);
      CREATE TABLE entries (id int, book int REFERENCES books, once int UNIQUE);
      CREATE TABLE late_entries (id int PRIMARY KEY,
                                 after int REFERENCES late_entries DEFERRABLE INITIALLY DEFERRED);
      CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN UPDATE books SET entries = entries + 1; RETURN NULL; END';
      CREATE TRIGGER tally AFTER INSERT ON entries FOR EACH ROW EXECUTE FUNCTION tally())");
    auto options = pool_of(2, {{"merge_writes", "always"}, {"server_login_retry", "0.01"}});
    options.server_port = port;
    return options;
  }

  explicit Journal(int first_port) : port(first_port) {
    for (int writer = 0; writer < 8; ++writer)
      writers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }

  void cancel_someone() {
    const std::lock_guard lock(mutex_);
    if (!last_key_.empty()) send_cancel(port, last_key_);
  }

  // Ends the work. Gives how many entries were left in doubt.
  int audit(Postgres& server) {
    writers_.clear();
    server.await_backends("state <> 'idle'", 0);
    std::map<int, int> copies;
    std::istringstream ids(
        server.sql("SELECT id FROM entries UNION ALL SELECT id FROM late_entries"));
    for (std::string id; std::getline(ids, id, ',');) ++copies[std::stoi(id)];
    int in_doubt = 0;
    for (const auto& [id, acknowledged] : fates_) {
      in_doubt += acknowledged ? 0 : 1;
      EXPECT_EQ(copies[id], acknowledged.value_or(copies[id] > 0) ? 1 : 0) << "entry " << id;
    }
    EXPECT_EQ(server.sql("SELECT entries FROM books"), server.sql("SELECT count(*) FROM entries"));
    return in_doubt;
  }

  std::atomic<int> port;

 private:
  void work(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      try {
        Client client(port);
        while (!stop.stop_requested() && write(client)) {
        }
      } catch (const std::runtime_error&) {
        std::this_thread::sleep_for(Millis(5));  // The login has failed.
      }
    }
  }

  // Returns false if the connection is lost.
  bool write(Client& client) {
    constexpr std::array kBadRows{"entries VALUES ({}, 9, 0)", "entries VALUES ({}, 1, 1)",
                                  "late_entries VALUES ({}, 9)"};
    const int id = ++last_id_;
    const bool bad = id % 211 == 0;
    const char* row = bad ? kBadRows.at(id % kBadRows.size()) : "entries VALUES ({0}, 1, {0})";
    {
      const std::lock_guard lock(mutex_);
      fates_[id] = std::nullopt;
      last_key_ = client.key();
    }
    const Reply reply = client.query(
        fmt::format(fmt::runtime(std::string("INSERT INTO ") + row + " RETURNING id"), id));
    if (reply.closed()) return false;
    EXPECT_TRUE(!reply.code().empty() || reply.rows() == std::to_string(id)) << reply.text();
    EXPECT_TRUE(bad || reply.code().empty() || reply.code() == "57014") << reply.text();
    const std::lock_guard lock(mutex_);
    fates_[id] = reply.code().empty();
    return true;
  }

  std::atomic<int> last_id_ = 0;
  std::mutex mutex_;
  std::map<int, std::optional<bool>> fates_;  // Whether each was acknowledged; nothing if in doubt.
  std::string last_key_;
  std::vector<std::jthread> writers_;
};

void await_merging(const Pooler& pooler) {
  const auto merged = [&] { return pooler.metric("pgbraid_merged_writes_total"); };
  const double before = merged();
  await("writes to be merged", [&] { return merged() > before; });
}

TEST(MergedLedger, TheConnectionBreaksAtEveryByteOfTheCommit) {
  auto& server = Postgres::shared();
  Relay relay(server.port());
  Pooler pooler(Journal::prepare(server, relay.port()));
  Journal journal(pooler.port());
  const std::pair<Fault::Direction, std::string> landmarks[] = {
      {Fault::Direction::kToClient, msg::frame('Z', "T")},
      {Fault::Direction::kToServer, msg::query("/* pgbraid */ COMMIT")},
      {Fault::Direction::kToClient,
       msg::frame('C', std::string("COMMIT") + '\0') + msg::frame('Z', "I")}};
  for (const auto& [direction, landmark] : landmarks) {
    for (std::size_t offset = 0; offset <= landmark.size(); ++offset) {
      await_merging(pooler);
      relay.arm({.kind = Fault::Kind::kReset,
                 .direction = direction,
                 .after = offset,
                 .landmark = landmark});
      await("the fault", [&] { return relay.struck(); });
    }
  }
  EXPECT_GT(journal.audit(server), 0);
  EXPECT_GT(pooler.metric("pgbraid_batch_fallbacks_total", "cause=\"lost_backend\""), 0);
  pooler.expect_settled();
}

TEST(MergedLedger, BackendsTheServerAndThePoolerAreKilled) {
  Postgres server({.settings = "synchronous_commit = on"});
  const auto options = Journal::prepare(server, server.port());
  auto pooler = std::make_unique<Pooler>(options);
  Journal journal(pooler->port());
  for (int time = 0; time < 8; ++time) {
    await_merging(*pooler);
    for (int burst = 0; burst < 10; ++burst) journal.cancel_someone();
    kill_backends(server, 1);
  }
  await_merging(*pooler);
  server.crash();
  server.start();
  for (int time = 0; time < 3; ++time) {
    await_merging(*pooler);
    pooler = std::make_unique<Pooler>(options);  // The old one exits at once.
    journal.port = pooler->port();
  }
  await_merging(*pooler);
  journal.audit(server);
}

}  // namespace
}  // namespace pgbraid::test
