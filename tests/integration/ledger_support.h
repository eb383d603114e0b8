#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
#include <sstream>
#include <thread>
#include <utility>

#include "harness/crowd.h"
#include "harness/harness.h"

namespace pgbraid::test {

// A fault has cost a request its answer. Any other exception in a workload is a broken promise.
struct Interrupted {
  char status;  // Of the ReadyForQuery that followed the error; 0 if the connection is lost.
};

// Throws unless the reply has these rows.
inline void require_rows(const Reply& reply, const std::string& rows) {
  const std::string code = reply.code();
  const bool excused =
      code.empty() || code.starts_with("08") || code.starts_with("53") || code.starts_with("57");
  if (excused && reply.closed()) throw Interrupted{0};
  if (excused && !code.empty()) throw Interrupted{reply.status()};
  require_equal("reply", reply.rows(), rows);
}

// The checked workload. Each client is a tenant that makes numbered transfers between its own
// accounts, and reads them under a row policy. It notes what it was told of each transfer, and
// connects again whenever it is cut off.
class Bank {
 public:
  static constexpr int kPoolSize = 4;

  struct Options {
    int clients = 8;
    Millis pause{0};  // Between one client's rounds.
    // More work for each round, given its number. It must leave the session as it found it.
    std::function<void(Client&, int)> extra = {};
  };

  // Makes the tables, and gives the options of the pooler that the workload is meant for.
  static PoolerOptions prepare(Postgres& server, Parameters settings = {}) {
    server.setup(R"(
      CREATE TABLE accounts (tenant int, id int, balance bigint, PRIMARY KEY (tenant, id));
      INSERT INTO accounts SELECT t, id, 0 FROM generate_series(0, 99) t, generate_series(0, 1) id;
      ALTER TABLE accounts ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
      CREATE POLICY own ON accounts USING (tenant = current_setting('app.tenant')::int);
      CREATE TABLE transfers (tenant int, number int, backend text, at timestamptz))");
    settings.insert({{"workers", "4"}, {"batch_reads", "always"}});
    auto options = pool_of(kPoolSize, std::move(settings));
    options.server_port = server.port();
    return options;
  }

  Bank(int port, Options options) : port_(port), options_(std::move(options)) {
    for (int tenant = 0; tenant < options_.clients; ++tenant) {
      Teller& teller = tellers_.emplace_back();
      teller.tenant = tenant;
      teller.thread = std::thread([this, &teller] { work(teller); });
    }
  }
  Bank(const Bank&) = delete;
  Bank& operator=(const Bank&) = delete;
  ~Bank() { stop(); }

  // Waits until every client has had another transfer acknowledged.
  void await_service() const {
    std::vector<int> before;
    before.reserve(tellers_.size());
    for (const Teller& teller : tellers_) before.push_back(teller.acknowledged);
    await("every client to be served", [&] {
      return stopping_ || std::all_of(tellers_.begin(), tellers_.end(), [&](const Teller& teller) {
               return teller.acknowledged > before[teller.tenant];
             });
    });
  }

  void cancel(int client) {
    Teller& teller = tellers_[client % tellers_.size()];
    const std::lock_guard lock(keys_mutex_);
    if (!teller.key.empty()) send_cancel(port_, teller.key);
  }

  [[nodiscard]] bool stopped() const { return stopping_; }
  [[nodiscard]] int interruptions() const { return interruptions_; }
  [[nodiscard]] int disconnections() const { return disconnections_; }

  // Ends the work and compares what clients were told with the tables. Gives how many transfers
  // were committed.
  int audit(Postgres& server) {
    await_service();
    stop();
    server.await_backends("state <> 'idle'", 0);
    int committed = 0;
    for (const Teller& teller : tellers_) committed += audit(server, teller);
    // A backend whose transactions were acknowledged was the pool's from the first to the last.
    EXPECT_LE(std::stoi(server.sql(R"(
      WITH lives AS (SELECT backend, min(at) AS born, max(at) AS died FROM transfers
                     WHERE backend IS NOT NULL GROUP BY backend)
      SELECT coalesce(max(alive), 0) FROM (SELECT count(*) AS alive FROM lives a
        JOIN lives b ON b.born <= a.born AND a.born < b.died GROUP BY a.backend) counts)")),
              kPoolSize);
    return committed;
  }

 private:
  enum class Fate : std::uint8_t { kFailed, kInDoubt, kAcknowledged };

  struct Teller {
    int tenant = 0;
    std::vector<Fate> fates;  // By the transfer's number.
    std::atomic<int> acknowledged = 0;
    std::string key;  // Guarded by keys_mutex_.
    std::thread thread;
  };

  void stop() {
    stopping_ = true;
    for (Teller& teller : tellers_) {
      if (teller.thread.joinable()) teller.thread.join();
    }
  }

  void work(Teller& teller) {
    while (!stopping_) {
      try {
        Client client = log_in(teller);
        while (!stopping_) round(client, teller);
      } catch (const Interrupted&) {
        ++disconnections_;
        std::this_thread::sleep_for(Millis(10));
      } catch (const std::exception& error) {
        ADD_FAILURE() << "tenant " << teller.tenant << ": " << error.what();
        stopping_ = true;
      }
    }
  }

  // Half the tenants name themselves at login, and half by SET.
  Client log_in(Teller& teller) {
    const auto tenant = std::to_string(teller.tenant);
    const bool by_set = teller.tenant % 2 == 0;
    Client client = Client::unstarted(port_);
    require_rows(
        client.start({.parameters = by_set ? Parameters{} : Parameters{{"app.tenant", tenant}}}),
        "");
    if (by_set) require_rows(client.query("SET app.tenant = " + tenant), "");
    require_rows(client.exchange(msg::parse("move", move_sql("$1::int")) +
                                 msg::parse("read", read_sql("$1::int")) + msg::sync()),
                 "");
    const std::lock_guard lock(keys_mutex_);
    teller.key = client.key();
    return client;
  }

  static std::string move_sql(std::string_view amount) {
    return fmt::format("UPDATE accounts SET balance = balance + (2 * id - 1) * {}", amount);
  }
  static std::string read_sql(std::string_view mark) {
    return fmt::format("SELECT {}, min(tenant), max(tenant), sum(balance) FROM accounts", mark);
  }

  void round(Client& client, Teller& teller) {
    const int number = static_cast<int>(teller.fates.size());
    const auto mark = std::to_string(number);
    const auto own = fmt::format("{0}|{1}|{1}|0", number, teller.tenant);
    try {
      transfer(client, teller, number);
      require_rows(client.query(read_sql(mark)), own);
      require_rows(client.exchange(msg::run("read", {mark}) + msg::sync()), own);
    } catch (const Interrupted& interrupted) {
      ++interruptions_;
      if (interrupted.status == 0) throw;
      if (interrupted.status != 'I') require_rows(client.query("ROLLBACK"), "");
    }
    if (options_.extra) options_.extra(client, number);
    std::this_thread::sleep_for(options_.pause);
  }

  // Transfer n moves n. It is sent as one text, as a pipeline, or as a block of several requests.
  static void transfer(Client& client, Teller& teller, int number) {
    Fate& fate = teller.fates.emplace_back(Fate::kFailed);
    const auto mark = std::to_string(number);
    const auto record = [&](std::string_view stamp) {
      return fmt::format(
          "INSERT INTO transfers SELECT current_setting('app.tenant')::int, {} {} "
          "RETURNING tenant, number",
          number, stamp);
    };
    auto receipt = fmt::format("{}|{}", teller.tenant, number);
    std::string last = msg::query(move_sql(mark) + ";" + record(""));
    if (number % 3 == 1) last = msg::run("move", {mark}) + msg::extended(record("")) + msg::sync();
    if (number % 3 == 2) {
      require_rows(client.query("BEGIN"), "");
      require_rows(client.query(record(", concat(pid, backend_start), clock_timestamp() "
                                       "FROM pg_stat_get_activity(pg_backend_pid())")),
                   std::exchange(receipt, ""));
      require_rows(client.exchange(msg::run("move", {mark}) + msg::sync()), "");
      last = msg::query("COMMIT");
    }
    const Reply reply = client.exchange(last);
    if (reply.closed()) fate = Fate::kInDoubt;
    require_rows(reply, receipt);
    require_equal("status", {reply.status()}, "I");
    fate = Fate::kAcknowledged;
    ++teller.acknowledged;
  }

  static int audit(Postgres& server, const Teller& teller) {
    const auto own = fmt::format("WHERE tenant = {}", teller.tenant);
    std::vector<int> copies(teller.fates.size());
    long moved = 0;
    int committed = 0;
    std::istringstream numbers(server.sql("SELECT number FROM transfers " + own));
    for (std::string number; std::getline(numbers, number, ','); ++committed) {
      ++copies.at(std::stoul(number));
      moved += std::stol(number);
    }
    for (std::size_t number = 0; number < copies.size(); ++number) {
      const Fate fate = teller.fates[number];
      if (fate == Fate::kInDoubt && copies[number] <= 1) continue;
      EXPECT_EQ(copies[number], fate == Fate::kAcknowledged ? 1 : 0)
          << "tenant " << teller.tenant << ", transfer " << number << ", fate "
          << static_cast<int>(fate);
    }
    EXPECT_EQ(server.sql("SELECT balance FROM accounts " + own + " ORDER BY id"),
              fmt::format("{},{}", -moved, moved));
    return committed;
  }

  int port_;
  Options options_;
  std::deque<Teller> tellers_;
  std::mutex keys_mutex_;
  std::atomic<int> interruptions_ = 0;
  std::atomic<int> disconnections_ = 0;
  std::atomic<bool> stopping_ = false;
};

inline void kill_backends(Postgres& server, int most = Bank::kPoolSize) {
  server.sql(fmt::format(
      "SELECT pg_terminate_backend(pid) FROM "
      "(SELECT pid FROM pg_stat_activity WHERE usename = 'app' ORDER BY random() LIMIT {}) chosen",
      most));
}

}  // namespace pgbraid::test
