#include "pgbraid/batch/batch.h"

#include <gtest/gtest.h>

#include "pgbraid/wire/writer.h"

namespace pgbraid::batch {
namespace {

using namespace std::chrono_literals;
using session::Kind;
using session::Settings;

constexpr Digest kShape{7, 7};
constexpr Time kNow = Time{} + 1h;

struct Passenger final : Rider {
  void on_batch_reply(std::initializer_list<std::string_view> parts) override {
    std::string whole;
    for (const std::string_view part : parts) whole += part;
    std::string_view reply = whole;
    for (auto frame = wire::peek_frame(reply); frame.whole(); frame = wire::peek_frame(reply)) {
      heard += frame.type;
      reply.remove_prefix(frame.size);
    }
  }
  void on_fall_back(stats::Count cause) override {
    heard += cause == stats::Count::kFallbackOverflow ? "overflow" : "back";
  }

  std::string heard;
};

// Three simple reads, sealed.
struct Trip {
  Trip() {
    context.counters = &counters;
    backend.defaults = std::make_shared<const session::Defaults>();
    batch.begin(context, history, kNow);
    const session::Request request{.form = session::Request::Form::kQuery,
                                   .parse = {"", "TABLE t"}};
    const session::Client client{.report = std::make_shared<const session::Report>()};
    for (Passenger& rider : riders) batch.add(rider, client, request, {.shape = kShape}, 1us);
    EXPECT_GT(batch.seal(), 0s);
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
      EXPECT_TRUE(batch.hear(in, kNow));
    }
    EXPECT_TRUE(batch.done() && backend.at_rest());
    return riders[0].heard + " " + riders[1].heard + " " + riders[2].heard;
  }

  stats::Counters counters;
  session::Context context;
  session::Backend backend;
  History history;
  Batch batch{backend};
  Passenger riders[3];
};

void run_alone(History& history, int times, Duration took = 50us, std::size_t size = 100) {
  for (int i = 0; i < times; ++i) history.ran_alone(kShape, took, size, kNow);
}

TEST(Batch, EachRiderGetsAWholeReplyOrNoneAtEverySplit) {
  for (const auto& [value, heard] : {std::pair{"x", "TDC TDC TDC"}, {"fail", "TDC back back"}}) {
    const std::string replies = Trip().replies(value);
    for (std::size_t split = 0; split < replies.size(); ++split)
      ASSERT_EQ(Trip().arrive(replies, split), heard) << split;
  }
}

TEST(Batch, ALargeReplySendsTheRestBackAndBarsItsShape) {
  Trip trip;
  EXPECT_EQ(trip.arrive(trip.replies(std::string(70'000, 'x'))), "TDC overflow overflow");
  EXPECT_TRUE(trip.history.forecast(kShape, kNow).barred);
}

TEST(Batch, LateRepliesReachNobody) {
  Trip trip;
  trip.batch.leave(1);
  trip.batch.give_up(stats::Count::kFallbackTimeout);
  EXPECT_EQ(trip.arrive(trip.replies("x")), "back  back");
}

TEST(Batch, TakesOnlyClientsThatCouldNotTell) {
  const auto rides = [](const char* level, const char* timeout, wire::Status status) {
    session::Client client{.status = status};
    client.settings =
        Settings::make({{"default_transaction_isolation", level}, {"statement_timeout", timeout}});
    return may_ride({session::Request::Form::kQuery}, {.batchable = true}, client, {});
  };
  EXPECT_TRUE(rides("read committed", "0", wire::Status::kIdle));
  EXPECT_FALSE(rides("serializable", "0", wire::Status::kIdle));
  EXPECT_FALSE(rides("read committed", "5", wire::Status::kIdle));
  EXPECT_FALSE(rides("read committed", "0", wire::Status::kInTransaction));
}

TEST(History, AShapeQualifiesByARunOfQuickSmallReplies) {
  History history;
  run_alone(history, 1);
  EXPECT_FALSE(history.forecast(kShape, kNow).cost);
  run_alone(history, 5);
  EXPECT_EQ(history.forecast(kShape, kNow).cost, 50us);
  run_alone(history, 1, 50us, 1 << 20);
  EXPECT_FALSE(history.forecast(kShape, kNow).cost);
  run_alone(history, 5, 1s);
  EXPECT_TRUE(history.forecast(kShape, kNow).long_running);
}

TEST(History, OneSlowRunIsForgivenUnlessABatchHasJustStalled) {
  History history;
  run_alone(history, 6);
  run_alone(history, 1, 40ms);
  EXPECT_TRUE(history.forecast(kShape, kNow).cost);
  history.note_stall(kNow - 41ms);
  run_alone(history, 1, 40ms);
  EXPECT_TRUE(history.forecast(kShape, kNow).barred);
}

TEST(History, SlowGenericPlansGiveWayToCustomOnes) {
  History history;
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

TEST(History, ABarDoublesIfItRecurs) {
  History history;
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
}  // namespace pgbraid::batch
