// The ledger through two poolers, while a move is hit by a fault. Each case is one victim at one
// step. PGBRAID_TEST_MOVE_CASES says how many are drawn, by PGBRAID_TEST_SEED; `all` runs them all,
// and a step's name those of that step.
#include <atomic>
#include <deque>
#include <random>
#include <thread>

#include "move_support.h"
#include "pgbraid/move/command.h"

namespace pgbraid::test::moves {
namespace {

// One tenant's clients, each of which makes numbered transfers and notes what it was told.
class Tellers {
 public:
  Tellers(int tenant, const std::array<Pooler, 2>& poolers) : tenant_(tenant) {
    for (int id = 0; id < 4; ++id) {
      Teller& teller = tellers_.emplace_back();
      teller.id = id;
      teller.thread =
          std::thread([this, &teller, port = poolers.at(id % 2).port()] { work(teller, port); });
    }
  }
  Tellers(const Tellers&) = delete;
  Tellers& operator=(const Tellers&) = delete;
  ~Tellers() { stop(); }

  [[nodiscard]] int errors() const { return errors_; }

  void await_service() const {
    for (const Teller& teller : tellers_) {
      const int before = teller.acknowledged;
      await("a transfer to be acknowledged", [&] { return teller.acknowledged > before; });
    }
  }

  void audit(Client shard) {
    stop();
    const std::string own = fmt::format(" WHERE tenant_id = {}", tenant_);
    for (const Teller& teller : tellers_) {
      std::vector<int> copies(teller.fates.size());
      std::istringstream numbers(shard.sql(
          fmt::format("SELECT number FROM transfers {} AND teller = {}", own, teller.id)));
      for (std::string number; std::getline(numbers, number, ',');) ++copies.at(std::stoul(number));
      for (std::size_t number = 0; number < copies.size(); ++number) {
        const Fate fate = teller.fates[number];
        if (fate == Fate::kInDoubt && copies[number] <= 1) continue;
        EXPECT_EQ(copies[number], fate == Fate::kAcknowledged ? 1 : 0)
            << "teller " << teller.id << ", transfer " << number;
      }
    }
    EXPECT_EQ(shard.sql("SELECT sum(balance) FROM accounts" + own),
              shard.sql("SELECT sum(number) FROM transfers" + own));
    EXPECT_EQ(shard.sql("SELECT count(*) FROM audit" + own),
              shard.sql("SELECT count(*) FROM transfers" + own));
  }

 private:
  enum class Fate : std::uint8_t { kFailed, kInDoubt, kAcknowledged };
  struct Teller {
    int id = 0;
    std::vector<Fate> fates;  // By the transfer's number.
    std::atomic<int> acknowledged = 0;
    std::thread thread;
  };

  void stop() {
    stopping_ = true;
    for (Teller& teller : tellers_) {
      if (teller.thread.joinable()) teller.thread.join();
    }
  }

  void work(Teller& teller, int port) {
    while (!stopping_) {
      try {
        Client client(port, {"app", "app"});
        while (!stopping_) {
          transfer(client, teller);
          std::this_thread::sleep_for(Millis(2));
        }
      } catch (const std::runtime_error&) {
        ++errors_;
        std::this_thread::sleep_for(Millis(10));
      }
    }
  }

  // It is one text, or else a transaction that reads before it writes.
  void transfer(Client& client, Teller& teller) const {
    const std::size_t number = teller.fates.size();
    Fate& fate = teller.fates.emplace_back(Fate::kFailed);
    std::string last = fmt::format(
        "UPDATE accounts SET balance = balance + {2} WHERE (tenant_id, id) = ({0}, {1} % 2); "
        "INSERT INTO transfers (tenant_id, teller, number) VALUES ({0}, {1}, {2})",
        tenant_, teller.id, number);
    if (teller.id < 2) {
      if (client.sql("SELECT current_setting('app.tenant_id', true) <> ''") != "t")
        client.sql(set_tenant(std::to_string(tenant_)));
    } else {
      client.sql("BEGIN");
      client.sql(set_tenant(std::to_string(tenant_), "LOCAL"));
      client.sql("SELECT count(*) FROM accounts");
      client.sql(std::exchange(last, "COMMIT"));
    }
    fate = Fate::kInDoubt;
    const Reply reply = client.query(last);
    if (!reply.closed() && !reply.code().empty()) fate = Fate::kFailed;
    if (reply.closed() || !reply.code().empty()) throw std::runtime_error(reply.error());
    fate = Fate::kAcknowledged;
    ++teller.acknowledged;
  }

  int tenant_;
  std::deque<Teller> tellers_;
  std::atomic<int> errors_ = 0;
  std::atomic<bool> stopping_ = false;
};

enum class Victim : std::uint8_t {
  kNobody,
  kMover,
  kFirstPooler,
  kSecondPooler,
  kFrozenPooler,
  kSource,
  kTarget
};

struct Fault {
  Victim victim;
  std::string_view step;
};

std::vector<Fault> chosen_faults(std::mt19937& random) {
  std::vector<Fault> faults;
  for (const std::string_view step : move::kSteps) {
    for (const Victim victim : {Victim::kMover, Victim::kFirstPooler, Victim::kSecondPooler,
                                Victim::kFrozenPooler, Victim::kSource, Victim::kTarget})
      faults.push_back({victim, step});
  }
  const std::string wanted = environment("PGBRAID_TEST_MOVE_CASES", "2");
  if (std::ranges::count(move::kSteps, wanted) > 0) {
    std::erase_if(faults, [&](const Fault& fault) { return fault.step != wanted; });
    return faults;
  }
  if (wanted != "all") {
    // The mover waits for a frozen pooler at each step, which is slow.
    std::erase_if(faults, [](const Fault& fault) { return fault.victim == Victim::kFrozenPooler; });
    std::ranges::shuffle(faults, random);
    faults.resize(std::min<std::size_t>(std::stoul(wanted), faults.size()));
  }
  // Here the source has committed the cutover, and the home shard has not been told.
  faults.insert(faults.begin(), {{Victim::kNobody, "check"}, {Victim::kMover, "fenced"}});
  return faults;
}

TEST_F(Moves, NothingAcknowledgedIsLostWhoeverDies) {
  PoolerOptions quick = options();
  quick.settings = {{"server_login_retry", "0.05"}};
  std::array<Pooler, 2> poolers{Pooler(quick), Pooler(quick)};
  const int seed = std::stoi(environment("PGBRAID_TEST_SEED", "1"));
  std::mt19937 random(static_cast<unsigned>(seed));
  int round = 0;
  for (const auto& [victim, step] : chosen_faults(random)) {
    // The home shard is the source, the target or neither.
    const int route = (++round + seed - 1) % 3;
    const int source = route == 0 ? 0 : 1;
    const int target = std::array{1, 0, 2}.at(route);
    const int tenant = source * 1000 + round;
    SCOPED_TRACE(
        fmt::format("victim {} at {}, s{} to s{}", static_cast<int>(victim), step, source, target));
    add_tenant(source, tenant);
    add_tenant(target, target == 0 ? 500 + round : 5000 + round);
    Tellers tellers(tenant, poolers);
    tellers.await_service();

    const std::string name = std::to_string(tenant);
    const bool freezes = victim == Victim::kFrozenPooler;
    StoppedMove move(
        command(poolers[0], name, target, freezes ? "--max-pause=1000" : "--max-pause=10000"),
        std::string(step));
    if (victim == Victim::kFirstPooler || victim == Victim::kSecondPooler)
      poolers.at(victim == Victim::kFirstPooler ? 0 : 1).crash_and_restart();
    if (freezes) poolers[1].signal(SIGSTOP);
    if (victim == Victim::kSource || victim == Victim::kTarget) {
      Postgres& server = server_of(victim == Victim::kSource ? source : target);
      server.crash();
      server.start();
    }
    // A pooler that froze amid one of the tenant's transactions holds the move up.
    std::jthread thaw([&] {
      if (!freezes) return;
      std::ignore = wait_until([&] { return contains(move.output(), "cut over"); }, Millis(9000));
      poolers[1].signal(SIGCONT);
    });
    const int status = move.finish(victim == Victim::kMover ? SIGKILL : SIGCONT);
    thaw.join();
    tellers.await_service();
    if (status != 0) must_run({command(poolers[0], name, target)});
    tellers.await_service();

    tellers.audit(direct(target));
    if (victim == Victim::kNobody || victim == Victim::kMover) {
      EXPECT_EQ(tellers.errors(), 0);
    }
    age_moves();
    must_run({command(poolers[0], name, target, "--purge")});
    EXPECT_EQ(count_rows(source, tenant), "0");
    expect_no_replication();
    ASSERT_FALSE(HasFailure()) << move.output();
  }
}

}  // namespace
}  // namespace pgbraid::test::moves
