#include <gtest/gtest.h>

#include "notation.h"
#include "pgbraid/session/prefix.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::exec::test {
namespace {

// Writes down each entry's outcome by its tag, and every byte that it is given.
struct Recorder final : ReplyConsumer {
  void on_rows(const Entry& /*entry*/, std::string_view rows) override { bytes += rows; }
  void on_reply(const Entry* /*entry*/, const wire::Frame& reply) override { bytes += reply.bytes; }
  void on_outcome(Entry& entry, Outcome outcome) override {
    outcomes += std::to_string(entry.tag) + "+!-?"[static_cast<int>(outcome)];
  }

  std::string bytes;
  std::string outcomes;
};

// The pooler's statements in the outbox, with their values, which it empties.
std::string take_runs(Backend& backend) {
  std::vector<std::string> runs;
  std::string_view rest = backend.outbox.view();
  for (auto frame = wire::peek_frame(rest); frame.whole(); frame = wire::peek_frame(rest)) {
    rest.remove_prefix(frame.size);
    EXPECT_NE(frame.type, 'S');
    if (frame.type != 'B') continue;
    wire::Reader bind(frame.body().substr(1));
    const std::string_view name = bind.string();
    bind.bytes(4);
    if (bind.uint16() == 2) {
      runs.push_back(std::string(*bind.value()) + "=");
      runs.back() += bind.value().value_or("");
    }
    for (const Own own : {Own::kResetAll, Own::kCommit}) {
      if (name == name_of(own)) runs.emplace_back(text_of(own));
    }
  }
  backend.outbox.clear();
  return join(runs);
}

Statement described(std::string text) {
  Statement statement{.text = std::move(text), .serial = next_serial()};
  TestContext().classify(statement);
  EXPECT_TRUE(statement.describe("", "", {}));
  return statement;
}

}  // namespace

TEST(Ledger, KeepsItsOrderWhileItGrows) {
  Ledger ledger;
  std::uint32_t next = 0;
  for (std::uint32_t tag = 0; tag < 300; ++tag) {
    ledger.push({.tag = tag});
    if (tag % 3 != 0) continue;
    ASSERT_EQ(ledger.pop().tag, next++);
  }
  EXPECT_EQ(ledger.size(), 200U);
}

TEST(Ledger, KnowsWhatIsStillInDoubt) {
  Ledger ledger;
  ledger.push({Kind::kParse, Receiver::kClient, Purpose::kName});
  EXPECT_TRUE(ledger.open() && !ledger.awaits_ready() && !ledger.has_doubtful_changes());
  ledger.push({Kind::kSync});
  EXPECT_TRUE(!ledger.open() && ledger.awaits_ready() && ledger.has_doubtful_changes());
  ledger.push({Kind::kBind});
  ledger.pop();
  EXPECT_FALSE(ledger.has_doubtful_changes());
  ledger.pop();
  std::vector<Entry> skipped;
  ledger.skip_to_sync(skipped);
  EXPECT_TRUE(ledger.empty() && ledger.skipping() && ledger.open());
}

TEST(Backend, MatchesRepliesAtEverySplit) {
  Buffer replies;
  wire::write_empty(replies, '1');
  wire::Writer(replies, 'D').int16(1).value("Z\0\0\0\5I");
  wire::write_error(replies, wire::Severity::kNotice, {"00000", "note"});
  wire::write_error(replies, wire::Severity::kError, {"22012", "failed"});
  wire::write_ready(replies, wire::Status::kFailed);
  for (std::size_t split = 0; split <= replies.size(); ++split) {
    Backend backend;
    std::uint32_t tag = 0;
    for (const Kind kind : {Kind::kParse, Kind::kExecute, Kind::kClose, Kind::kQuery, Kind::kSync})
      backend.ledger.push({kind, Receiver::kClient, Purpose::kNone, ++tag});
    Recorder recorder;
    Buffer in;
    for (const auto piece : {replies.view().substr(0, split), replies.view().substr(split)}) {
      in.append(piece);
      ASSERT_TRUE(backend.read_replies(in, recorder)) << split;
    }
    EXPECT_EQ(recorder.outcomes, "1+4-3-2!5+") << split;
    EXPECT_EQ(recorder.bytes, replies.view()) << split;
    EXPECT_EQ(backend.status, wire::Status::kFailed);
  }
}

TEST(Backend, BreaksDownOnWhatItCannotMatch) {
  using namespace std::string_literals;
  for (const std::string& reply : {"1\0\0\0\4"s, "Z\0\0\0\5X"s, "Z\0\0\0\3"s, "S\0\0\0\5a"s,
                                   "Z\0\0\0\5IZ\0\0\0\5I"s, "E\0\0\0\14VFATAL\0\0"s, "N\177abc"s}) {
    Backend backend;
    backend.sync(Receiver::kClient);
    Recorder recorder;
    Buffer in;
    in.append(reply);
    EXPECT_FALSE(backend.read_replies(in, recorder)) << reply;
  }
}

TEST(Settings, AreEqualByContentAlone) {
  const auto settings = Settings::make({{"b", "1"}, {"a", "2"}, {"b", "3"}});
  EXPECT_EQ(settings->id(), Settings::make({{"a", "2"}, {"b", "3"}})->id());
  EXPECT_NE(Settings::make({{"a.b", ""}})->id(), Settings::make({{"a.b", std::nullopt}})->id());
  const auto more = settings->with(std::vector<Setting>{{"application_name", "x"}, {"a.b", "1"}});
  EXPECT_EQ(more->environment(false), settings->environment(false));
  EXPECT_NE(more->environment(true), settings->environment(true));
  EXPECT_EQ(more->without(std::array<std::string_view, 2>{"a.b", kApplicationName})->id(),
            settings->id());
}

TEST(Settings, ReadTimeoutsInAnyUnit) {
  const std::pair<const char*, int> cases[] = {{"250", 250},  {"1.5s", 1500}, {"2 min", 120'000},
                                               {"2000us", 2}, {"-1", -1},     {"9 weeks", -1},
                                               {"1e30", -1}};
  for (const auto& [text, ms] : cases) {
    const auto timeout =
        Settings::make({{"statement_timeout", text}})->enforced().statement_timeout;
    EXPECT_EQ(timeout ? *timeout / std::chrono::milliseconds(1) : -1, ms) << text;
  }
}

TEST(Replay, SendsOnlyTheDifferenceWithTheRoleLast) {
  TestContext context;
  Backend backend;
  backend.defaults = TestContext::defaults();
  const auto arrive = [&](std::vector<Setting> settings) {
    write_prefix(backend, {Settings::make(std::move(settings))}, context);
    return take_runs(backend);
  };
  EXPECT_EQ(arrive({}), "");
  EXPECT_EQ(arrive({{"role", "r"}, {"work_mem", "1"}}), "work_mem=1|role=r|COMMIT");
  EXPECT_EQ(arrive({{"role", "r"}, {"work_mem", "1"}}), "");
  EXPECT_EQ(arrive({{"role", "s"}, {"a.b", "2"}}), "work_mem=|a.b=2|role=|role=s|COMMIT");
  backend.reuse.require_scrub();
  EXPECT_EQ(arrive({{"a.b", "2"}}), "RESET ALL|a.b=2|COMMIT");
}

TEST(Replay, ValuesStayText) {
  EXPECT_EQ(set_statement("a.b", "';\\\xe9", true), R"(SET LOCAL "a.b" TO E'\x27;\x5c\xe9')");
  EXPECT_EQ(set_statement("search_path", "\"A b\", C", false),
            R"(SET "search_path" TO E'A b', E'c')");
}

TEST(Copies, ServeOnlyOlderStatementsOfTheSameEnvironment) {
  const Statement older = described("SELECT 1");
  const Statement own = described("SELECT 1");
  Copies copies;
  copies.confirm(copies.add_pending(own, {}), own);
  EXPECT_NE(copies.find(older, {}), nullptr);
  EXPECT_EQ(copies.find(older, {1, 1}), nullptr);
  EXPECT_EQ(copies.find(described("SELECT 1"), {}), nullptr);
}

TEST(Copies, CloseTheAbandonedAndThenTheLeastRecentlyUsed) {
  const Statement statements[] = {described("SELECT 1"), described("SELECT 2")};
  Copies copies;
  for (const Statement& statement : statements)
    copies.confirm(copies.add_pending(statement, {}), statement);
  copies.abandon(copies.add_pending(described("SELECT 3"), {}));
  EXPECT_NE(copies.find(statements[0], {}), nullptr);
  EXPECT_EQ(copies.take_unwanted(1), 3U);
  EXPECT_EQ(copies.take_unwanted(1), 2U);
  EXPECT_EQ(copies.take_unwanted(1), std::nullopt);
}

}  // namespace pgbraid::exec::test
