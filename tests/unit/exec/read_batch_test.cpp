#include "pgbraid/exec/read_batch.h"

#include <gtest/gtest.h>

#include "notation.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::exec {
namespace {

using namespace std::chrono_literals;
using session::Kind;
using session::Settings;

constexpr Digest kShape{7, 7};
constexpr Time kNow = Time{} + 1h;

struct Member final : BatchMember {
  void on_batch_reply(std::string_view reply) override {
    for (auto frame = wire::peek_frame(reply); frame.whole(); frame = wire::peek_frame(reply)) {
      heard += frame.type;
      reply.remove_prefix(frame.size);
    }
  }
  void on_fall_back(stats::Count cause) override {
    heard += cause == stats::Count::kFallbackOverflow ? "overflow" : "back";
  }

  void on_outcome_unknown() override { heard += "unknown"; }

  std::string heard;
};

// Three simple reads, sealed.
struct SealedBatch {
  SealedBatch() {
    backend.defaults = std::make_shared<const session::Defaults>();
    context.now = kNow;
    batch.begin(context, history);
    session::ClientSession client{.report = std::make_shared<const session::Report>()};
    const std::string query = test::encode("Q TABLE t");
    request::Request request;
    request.read(query, client, context);
    shape = *request.shape();
    for (Member& member : members) batch.add(member, client, request, 1us);
    EXPECT_GT(batch.finish_sending(), 0s);
  }

  // What a server would answer. The second read gives `value`, or fails if that is "fail".
  [[nodiscard]] std::string replies(const std::string& value) const {
    Buffer out;
    int reads = 0;
    for (session::Ledger ledger = backend.ledger; !ledger.empty();) {
      const session::Entry entry = ledger.pop();
      if (entry.kind == Kind::kParse) wire::write_empty(out, '1');
      if (entry.kind == Kind::kBind) wire::write_empty(out, '2');
      if (entry.kind == Kind::kClose) wire::write_empty(out, '3');
      if (entry.kind == Kind::kDescribeStatement) wire::Writer(out, 't').int16(0);
      if (entry.kind == Kind::kDescribeStatement) wire::Writer(out, 'T').int16(0);
      if (entry.kind == Kind::kDescribePortal) wire::Writer(out, 'T').int16(0);
      if (entry.kind != Kind::kExecute) continue;
      reads += entry.receiver == session::Receiver::kClient ? 1 : 0;
      wire::Writer(out, 'D').int16(1).value(reads == 2 ? value : "x");
      if (reads == 2 && value == "fail") {
        wire::write_error(out, wire::Severity::kError, {"22012", "failed"});
        wire::write_ready(out, wire::Status::kFailed);
        wire::write_command_complete(out, "ROLLBACK");
        break;
      }
      wire::write_command_complete(out, "SELECT 1");
    }
    wire::write_ready(out, wire::Status::kIdle);
    return std::string(out.view());
  }

  std::string arrive(std::string_view bytes, std::size_t split = 0) {
    Buffer in;
    for (const auto piece : {bytes.substr(0, split), bytes.substr(split)}) {
      in.append(piece);
      EXPECT_TRUE(batch.read_replies(in, kNow));
    }
    EXPECT_TRUE(backend.at_rest());
    return members[0].heard + " " + members[1].heard + " " + members[2].heard;
  }

  test::TestContext context;
  Digest shape;
  session::Backend backend;
  ShapeHistory history;
  BatchRequests requests{backend};
  ReadBatch batch{requests};
  Member members[3];
};

void run_alone(ShapeHistory& history, int times, Duration took = 50us, std::size_t size = 100) {
  for (int i = 0; i < times; ++i) history.ran_alone(kShape, took, size, kNow);
}

TEST(ReadBatch, EachMemberGetsAWholeReplyOrNoneAtEverySplit) {
  for (const auto& [value, heard] : {std::pair{"x", "TDC TDC TDC"}, {"fail", "TDC back back"}}) {
    const std::string replies = SealedBatch().replies(value);
    for (std::size_t split = 0; split < replies.size(); ++split)
      ASSERT_EQ(SealedBatch().arrive(replies, split), heard) << split;
  }
}

TEST(ReadBatch, ALargeReplySendsTheRestBackAndBarsItsShape) {
  SealedBatch sealed;
  EXPECT_EQ(sealed.arrive(sealed.replies(std::string(70'000, 'x'))), "TDC overflow overflow");
  EXPECT_TRUE(sealed.history.forecast(sealed.shape, kNow).barred);
}

TEST(ReadBatch, LateRepliesReachNobody) {
  SealedBatch sealed;
  sealed.batch.leave(1);
  sealed.batch.give_up(stats::Count::kFallbackTimeout);
  EXPECT_EQ(sealed.arrive(sealed.replies("x")), "back  back");
}

TEST(ReadBatch, TakesOnlyClientsThatCouldNotTell) {
  const auto batchable = [](const char* level, const char* timeout, wire::Status status) {
    session::ClientSession client{.status = status};
    client.settings =
        Settings::make({{"default_transaction_isolation", level}, {"statement_timeout", timeout}});
    client.report = std::make_shared<const session::Report>();
    test::TestContext context;
    const std::string query = test::encode("Q TABLE t");
    request::Request request;
    request.read(query, client, context);
    return can_batch(request, client, {});
  };
  EXPECT_TRUE(batchable("read committed", "0", wire::Status::kIdle));
  EXPECT_FALSE(batchable("serializable", "0", wire::Status::kIdle));
  EXPECT_FALSE(batchable("read committed", "5", wire::Status::kIdle));
  EXPECT_TRUE(batchable("read committed", "0", wire::Status::kInTransaction));
  EXPECT_FALSE(batchable("repeatable read", "0", wire::Status::kInTransaction));
  EXPECT_FALSE(batchable("read committed", "0", wire::Status::kFailed));
}

TEST(ShapeHistory, AShapeQualifiesByARunOfQuickSmallReplies) {
  ShapeHistory history;
  run_alone(history, 1);
  EXPECT_FALSE(history.forecast(kShape, kNow).cost);
  run_alone(history, 5);
  EXPECT_EQ(history.forecast(kShape, kNow).cost, 50us);
  run_alone(history, 1, 50us, 1 << 20);
  EXPECT_FALSE(history.forecast(kShape, kNow).cost);
  run_alone(history, 5, 1s);
  EXPECT_TRUE(history.forecast(kShape, kNow).long_running);
}

TEST(ShapeHistory, WaitingForACoreDoesNotMakeAShapeDear) {
  ShapeHistory history;
  run_alone(history, 3, 300us);
  run_alone(history, 200, 2ms);
  EXPECT_TRUE(history.forecast(kShape, kNow).cost);
  run_alone(history, 200, 2ms);
  EXPECT_FALSE(history.forecast(kShape, kNow).cost);
}

TEST(ShapeHistory, OneSlowRunIsForgivenUnlessABatchHasJustStalled) {
  ShapeHistory history;
  run_alone(history, 6);
  run_alone(history, 1, 40ms);
  EXPECT_TRUE(history.forecast(kShape, kNow).cost);
  history.note_stall(kNow - 41ms);
  run_alone(history, 1, 40ms);
  EXPECT_TRUE(history.forecast(kShape, kNow).barred);
}

TEST(ShapeHistory, SlowGenericPlansGiveWayToCustomOnes) {
  ShapeHistory history;
  constexpr Digest kPlanned{8, 8};
  const auto run = [&](Duration took) {
    history.ran_together({{kShape, kPlanned}, {kShape}, 20, 1, 1ms, took}, took, kNow);
  };
  // A busy machine delays some batches.
  for (int i = 0; i < 50; ++i) run(i % 3 == 0 ? 8ms : 400us);
  EXPECT_FALSE(history.needs_custom_plans(kShape, kNow));
  for (int i = 0; i < 6; ++i) run(5ms);
  EXPECT_TRUE(history.needs_custom_plans(kShape, kNow));
  EXPECT_FALSE(history.needs_custom_plans(kPlanned, kNow));
  EXPECT_FALSE(history.needs_custom_plans(kShape, kNow + 3s));
}

TEST(ShapeHistory, AWriteQualifiesOnASlowDiskUntilGroupsShowItDear) {
  ShapeHistory history;
  run_alone(history, 3, 12ms);
  const auto cost = [&] { return history.forecast_write(kShape, kNow).cost; };
  ASSERT_TRUE(cost());
  for (int group = 0; group < 20 && cost(); ++group)
    history.ran_together({{kShape}, {}, 0, 4, 4 * cost().value_or(0s), 40ms, true}, 40ms, kNow);
  EXPECT_FALSE(cost());
}

TEST(ShapeHistory, AWriteIsBarredOnlyIfItFailsOften) {
  ShapeHistory history;
  for (int i = 0; i < 50; ++i) {
    history.note_failed_write(kShape, kNow);
    for (int group = 0; group < 5; ++group)
      history.ran_together({{kShape}, {}, 0, 50, 1ms, 1ms}, 1ms, kNow);
  }
  EXPECT_FALSE(history.forecast(kShape, kNow).barred);
  for (int i = 0; i < 5; ++i) history.note_failed_write(kShape, kNow);
  EXPECT_TRUE(history.forecast(kShape, kNow).barred);
}

TEST(ShapeHistory, ABarDoublesIfItRecurs) {
  ShapeHistory history;
  const auto length_of_bar = [&history](Time now) {
    history.bar(kShape, now);
    Duration length{};
    while (history.forecast(kShape, now + length).barred) length += 10ms;
    return length;
  };
  const Duration first = length_of_bar(kNow);
  EXPECT_EQ(length_of_bar(kNow + 5s), 2 * first);
  EXPECT_EQ(length_of_bar(kNow + 1h), first);
}

}  // namespace
}  // namespace pgbraid::exec
