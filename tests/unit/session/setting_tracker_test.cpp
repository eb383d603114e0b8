#include "pgbraid/session/setting_tracker.h"

#include <gtest/gtest.h>

#include <random>

namespace pgbraid::session {
namespace {

// What PostgreSQL does with one setting, for statements of the forms that the test sends.
class ServerSetting {
 public:
  std::string current;
  wire::Status status = wire::Status::kIdle;

  // Returns false if the statement fails.
  bool run(const sql::Command& command, bool fails) {
    using sql::Verb;
    const auto savepoint =
        std::find_if(savepoints_.rbegin(), savepoints_.rend(),
                     [&](const Saved& saved) { return saved.name == command.name; });
    const bool aborted = status == wire::Status::kFailed;
    if (command.verb == Verb::kCommit || command.verb == Verb::kRollback) {
      end(command.verb == Verb::kCommit && !aborted && !fails);
      return !fails;
    }
    if (fails || (command.verb == Verb::kRollbackTo ? savepoint == savepoints_.rend() : aborted) ||
        (command.verb == Verb::kSavepoint && status == wire::Status::kIdle)) {
      status == wire::Status::kIdle ? end(false) : void(status = wire::Status::kFailed);
      return false;
    }
    if (command.verb == Verb::kBegin) status = wire::Status::kInTransaction;
    if (command.verb == Verb::kSavepoint)
      savepoints_.push_back({command.name, current, on_commit_});
    if (command.verb == Verb::kRollbackTo) {
      current = savepoint->current;
      on_commit_ = savepoint->on_commit;
      savepoints_.erase(savepoint.base(), savepoints_.end());
      status = wire::Status::kInTransaction;
    }
    if (command.verb == Verb::kOther && !savepoints_.empty()) savepoints_.pop_back();
    for (const sql::Assignment& assignment : command.assignments) {
      current = assignment.value.text;
      if (!assignment.local) on_commit_ = current;
    }
    return true;
  }
  void sync() {
    if (status == wire::Status::kIdle) end(true);
  }

 private:
  struct Saved {
    std::string name, current, on_commit;
  };

  void end(bool commits) {
    current = on_commit_ = on_rollback_ = commits ? on_commit_ : on_rollback_;
    savepoints_.clear();
    status = wire::Status::kIdle;
  }

  std::string on_commit_, on_rollback_;
  std::vector<Saved> savepoints_;
};

TEST(SettingTracker, NeverClaimsAValueThatTheServerLacks) {
  const auto commands = sql::analyze(
                            "BEGIN; BEGIN; COMMIT; ROLLBACK; SAVEPOINT a; SAVEPOINT b; ROLLBACK TO "
                            "a; ROLLBACK TO b; RELEASE last;"
                            "SET app.t = x; SET app.t = y; SET LOCAL app.t = x; SET LOCAL app.t = "
                            "z; RESET app.t; SELECT 1",
                            {})
                            .commands;
  int known = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    ServerSetting server;
    SettingTracker tracker;
    tracker.read_state("app.t", ClientSession{});
    for (int request = 0; request < 40; ++request) {
      bool running = true;
      for (auto left = 1 + random() % 3; left > 0; --left) {
        const sql::Command& command = commands[random() % commands.size()];
        Arguments none;
        tracker.apply(command, none);
        running = running && server.run(command, random() % 8 == 0);
        if (!running || tracker.value() == SettingTracker::kUnknown) continue;
        ASSERT_TRUE(tracker.value() == SettingTracker::kComputed
                        ? !server.current.empty()
                        : tracker.value() == server.current)
            << "seed " << seed << ", request " << request;
        ++known;
      }
      server.sync();
      tracker.on_ready(server.status, !running);
    }
  }
  EXPECT_GT(known, 5000);
}

}  // namespace
}  // namespace pgbraid::session
