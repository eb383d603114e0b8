#include "pgbraid/exec/relay.h"

#include <gtest/gtest.h>

#include "buffering_host.h"
#include "model.h"
#include "notation.h"

namespace pgbraid::exec::test {
namespace {

// One client and one backend, played by hand.
struct Bench final : BufferingHost {
  Bench() {
    backend.defaults = TestContext::defaults();
    backend.report = *client.report;
  }
  void sync_listener(std::span<const std::string> /*channels*/, bool /*afresh*/) override {
    ++listener_calls;
  }
  std::optional<wire::Error> objection(const catalog::Verdict& verdict, std::string_view /*text*/,
                                       Arguments& /*arguments*/) override {
    if (sole_verb(verdict) != sql::Verb::kWrite) return std::nullopt;
    return wire::Error{"25006", "no writes here"};
  }

  // Goes on until nothing moves, and gives what the client heard.
  std::string play(std::string_view script, const std::string& raw = "") {
    in.append(encode(script) + raw);
    do {
      if (relay.phase() == Relay::Phase::kOver) {
        relay.end();
        if (in.empty()) break;
        request::Request request;
        request.read(in.view(), client, context);
        relay.begin(client, context, *this, {.guarded = guarded}, request);
      }
      relay.feed(in);
      model.receive(backend.outbox.view());
      backend.outbox.clear();
      if (model.output.empty() && relay.phase() != Relay::Phase::kOver) break;
      replies.append(std::exchange(model.output, {}));
    } while (replies.empty() || relay.read_replies(replies));
    return spell(std::exchange(out, {}).view());
  }

  TestContext context;
  ClientSession client = TestContext::client(1);
  std::vector<std::string> committed;
  Model model{committed};
  Backend backend;
  Relay relay{backend};
  Buffer in, replies;
  bool guarded = false;
  int listener_calls = 0;
};

}  // namespace

TEST(Relay, NothingRunsBehindAFailedPrefix) {
  Bench bench;
  bench.client = TestContext::client(1, {{"work_mem", "bad"}});
  EXPECT_EQ(bench.play("P - ROLLBACK|B - -|E -|S|Q ROLLBACK|Q INSERT INTO t VALUES (11)"), "");
  EXPECT_EQ(bench.relay.failure().code, "22023");
  EXPECT_TRUE(bench.committed.empty());
  bench.relay.end();
  EXPECT_FALSE(bench.relay.owes_ready());
}

TEST(Relay, ACancelledPrefixLeavesNoStatement) {
  Bench bench;
  bench.client = TestContext::client(1, {{"work_mem", "c1s"}});
  bench.model.cancel_in = 2;
  bench.play("P s1 SELECT 11 FROM t|S");
  EXPECT_EQ(bench.relay.interrupted(), true);
  EXPECT_EQ(bench.client.statement_count(), 0U);
}

TEST(Relay, ARefusalAbortsTheTransaction) {
  Bench bench;
  bench.guarded = true;
  EXPECT_EQ(bench.play("Q BEGIN|Q INSERT INTO t VALUES (11)|Q COMMIT"),
            "C BEGIN|Z T|E 25006|Z E|C ROLLBACK|Z I");
  EXPECT_EQ(bench.play("P - INSERT INTO t VALUES (11)|B - -|E -|S"), "1|E 25006|Z I");
  EXPECT_TRUE(bench.committed.empty());
}

TEST(Relay, EnforcesTheLimitsOfAClient) {
  Bench bench;
  Options& options = bench.context.options;
  options.max_statements = options.max_settings = options.max_channels = 1;
  EXPECT_EQ(bench.play("P s1 BEGIN|P s2 BEGIN|S"), "1|E 54000|Z I");
  for (const char* query : {"Q PREPARE s2 AS SELECT 11 FROM t", "Q LISTEN a; LISTEN b",
                            "Q SET app.a TO 'c1a'; SET app.b TO 'c1b'"}) {
    EXPECT_EQ(bench.play(query), "E 54000|Z I") << query;
  }
}

TEST(Relay, EndsOnMalformedMessages) {
  using namespace std::string_literals;
  for (const std::string& bytes : {"Q\0\0\0\5x"s, "P\0\0\0\5\0"s, "B\0\0\0\4"s, "D\0\0\0\6X\0"s,
                                   "E\0\0\0\5\0"s, "F\0\0\0\4"s, "?\0\0\0\4"s, "S\0\0\0\3"s}) {
    Bench bench;
    EXPECT_EQ(bench.play("", bytes), "");
    EXPECT_EQ(bench.relay.failure().code, "08P01") << bytes[0];
  }
}

TEST(Relay, AStatementWhoseColumnsChangedIsRefused) {
  Bench bench;
  bench.play("P s1 SELECT 11 FROM t|P s2 SELECT 12 ,sneak() FROM t|S");
  bench.model.column = "after";
  bench.backend.copies.forget();
  EXPECT_EQ(bench.play("B - s1|E -|S"), "E 0A000|Z I");
  const std::string pipelined = bench.play("P - SELECT 13 FROM t|B - -|E -|S|B - s2|E -|S");
  EXPECT_TRUE(pipelined.ends_with("Z I|E 0A000|Z I")) << pipelined;
}

TEST(Relay, ListenWaitsForTheListenerBeforeAndAfter) {
  Bench bench;
  EXPECT_EQ(bench.play("Q LISTEN a"), "");
  bench.relay.listener_ready();
  EXPECT_EQ(bench.play(""), "C LISTEN");
  bench.relay.listener_ready();
  EXPECT_EQ(bench.play(""), "Z I");
  EXPECT_EQ(bench.listener_calls, 2);
  EXPECT_TRUE(bench.client.listens() && bench.model.channels().empty());
}

TEST(Probe, IsSparedAnInertRead) {
  Bench bench;
  bench.play("Q SELECT 11 FROM t");
  EXPECT_EQ(bench.backend.ledger.count(), 1U);
  EXPECT_FALSE(bench.backend.reuse.needs_scrub());
  bench.play("Q SELECT 11 ,sneak() FROM t");
  EXPECT_GT(bench.backend.ledger.count(), 2U);
  EXPECT_TRUE(bench.backend.reuse.needs_scrub());
}

TEST(Probe, TakesSettingsFromTheServer) {
  Bench bench;
  bench.play("Q SET app.a TO 'c1a'|Q SET work_mem TO 'c1b'; SELECT 11 /0 FROM t");
  EXPECT_EQ(bench.client.settings->value("app.a"), "c1a");
  EXPECT_NE(bench.client.settings->value("work_mem"), "c1b");
  EXPECT_TRUE(bench.context.is_placeholder("app.a"));
  bench.play("Q RESET app.a");
  EXPECT_TRUE(bench.client.settings->find("app.a") && !bench.client.settings->value("app.a"));
}

TEST(Probe, PinsUntilTheLockIsGone) {
  Bench bench;
  bench.play("Q BEGIN; SELECT pg_advisory_lock(1); ROLLBACK");
  EXPECT_EQ(describe_pins(bench.client.pins), "advisory lock");
  bench.play("Q SELECT pg_advisory_unlock_all()");
  EXPECT_EQ(bench.client.pins, 0);
}

TEST(Probe, AsksAgainIfItIsCancelled) {
  Bench bench;
  bench.model.cancel_in = 2;
  EXPECT_EQ(bench.play("Q SET app.a TO 'c1a'"), "C SET|Z I");
  EXPECT_EQ(bench.client.settings->value("app.a"), "c1a");
  EXPECT_EQ(bench.client.pins, 0);
}

}  // namespace pgbraid::exec::test
