#include "pgbraid/admin/console_protocol.h"

#include <gtest/gtest.h>

#include <random>

#include "pgbraid/wire/writer.h"
#include "unit/admin/sample.h"

namespace pgbraid::admin {
namespace {

// A client's messages, built by chaining.
struct Script {
  Script& query(std::string_view text) {
    wire::write_query(bytes, text);
    return *this;
  }
  Script& parse(std::string_view name, std::string_view text) {
    wire::write_parse(bytes, name, text);
    return *this;
  }
  Script& bind(std::string_view portal, std::string_view statement, std::size_t formats = 0) {
    wire::Writer message(bytes, 'B');
    message.string(portal).string(statement).int32(0).int16(formats);
    for (std::size_t i = 0; i < formats; ++i) message.int16(1);
    return *this;
  }
  Script& execute(std::string_view portal, int limit = 0) {
    wire::Writer(bytes, 'E').string(portal).int32(limit);
    return *this;
  }
  // Describe or Close; `what` starts with S or P.
  Script& refer(char type, std::string_view what) {
    wire::Writer(bytes, type).string(what);
    return *this;
  }
  Script& bare(char type) {
    wire::write_empty(bytes, type);
    return *this;
  }
  // Ends with a Sync.
  std::string synced() { return std::string(bare('S').bytes.view()); }
  [[nodiscard]] std::string done() const { return std::string(bytes.view()); }

  Buffer bytes;
};

struct Talk {
  std::string output;
  int commands = 0;
  bool closed = false;

  [[nodiscard]] std::string types() const { return message_types(output) + (closed ? "$" : ""); }
};

// Feeds `input` in two pieces. KILL fails; all other commands succeed.
Talk talk(std::string_view input, engine::Rights rights = engine::Rights::kAdmin,
          std::size_t split = 0) {
  Buffer out;
  ConsoleProtocol protocol({.rights = rights}, out);
  out.clear();
  Talk result;
  std::string arrived;
  for (const auto piece : {input.substr(0, split), input.substr(split)}) {
    arrived += piece;
    std::string_view in = arrived;
    while (!result.closed) {
      const auto step = protocol.step(in, out);
      if (step == ConsoleProtocol::Step::kNeedMore) break;
      result.closed =
          step == ConsoleProtocol::Step::kClose || step == ConsoleProtocol::Step::kLeave;
      if (step != ConsoleProtocol::Step::kRun) continue;
      ++result.commands;
      const ConsoleCommand& command = protocol.command();
      ConsoleProtocol::Reply reply;
      if (command.report != nullptr) reply = command.report->render({sample_snapshot()});
      if (command.tag == "KILL") reply = refuse("no");
      protocol.finish(std::move(reply), out);
    }
    arrived = std::string(in);
  }
  result.output = out.view();
  return result;
}

std::vector<std::pair<std::string, std::string>> conversations() {
  const auto state = [] { return std::move(Script().parse("s", "SHOW STATE")); };
  return {
      {Script().query("SHOW STATE").query("PAUSE").query(";").done(), "TDDDCZCZIZ"},
      {Script().query("nonsense").query("KILL").query("SHOW HELP").done(), "EZEZNCZ"},
      {Script().query("SET DateStyle TO 'ISO'").query("SHOW datestyle").done(), "NCZTDCZ"},
      {Script().query("SHOW DNS_ZONES").bare('X').query("PAUSE").done(), "TCZ$"},
      {state().refer('D', "Ss").bind("", "s", 2).refer('D', "P").execute("").synced(),
       "1tT2TDDDCZ"},
      {Script().parse("", "RELOAD").refer('D', "S").bind("", "").execute("").synced(), "1tn2CZ"},
      {Script().parse("", "").bind("", "").execute("").bare('H').synced(), "12IZ"},
      {state().bind("p", "s").execute("p", 2).execute("p", 2).execute("p").synced(), "12DDsDCCZ"},
      // A portal outlives Sync only in a transaction.
      {state().bind("p", "s").bare('S').execute("p").synced(), "12ZEZ"},
      {state().query("BEGIN").bind("p", "s").execute("p", 1).bare('S').execute("p").synced(),
       "1CZ2DsZDDCZ"},
      // An error skips all up to Sync.
      {Script().parse("", "x").bind("", "").query("PAUSE").bare('S').query(";").done(), "EZIZ"},
      {Script().parse("", "KILL").bind("", "").execute("").execute("").synced(), "12EZ"},
      {state().parse("s", "RELOAD").synced(), "1EZ"},
      {state().bind("", "s", 3).synced(), "1EZ"},
      {state().refer('C', "Ss").bind("", "s").synced(), "13EZ"},
      {state().query("DEALLOCATE ALL").refer('D', "Ss").synced(), "1CZEZ"},
      {Script().bare('Q').done(), "E$"},
      {Script().refer('D', "X").done(), "E$"},
      {Script().bare('F').done(), "E$"},
      {std::string("Q\0\0\0\3", 5), "E$"},
      {std::string("Q\0\1\0\0", 5), "E$"},
  };
}

TEST(ConsoleProtocol, AnswersTheSameWhereverTheInputIsSplit) {
  for (const auto& [input, expected] : conversations()) {
    for (std::size_t split = 0; split <= input.size(); ++split) {
      ASSERT_EQ(talk(input, engine::Rights::kAdmin, split).types(), expected) << split;
    }
  }
}

TEST(ConsoleProtocol, ACommandRunsOncePerPortal) {
  EXPECT_EQ(talk(Script().parse("", "PAUSE").bind("", "").execute("").execute("").done()).commands,
            1);
}

TEST(ConsoleProtocol, AStatsUserRunsNoAdminCommandByEitherProtocol) {
  for (const char* text :
       {"PAUSE", "SHOW FDS", "SET a = b", "RELOAD", "SHUTDOWN", "KILL_CLIENT 1"}) {
    const Talk result = talk(Script().query(text).parse("", text).bind("", "").execute("").synced(),
                             engine::Rights::kStats);
    EXPECT_EQ(result.types(), "EZ12EZ") << text;
    EXPECT_EQ(result.commands, 0) << text;
    EXPECT_PRED2(holds, result.output, "admin access needed");
  }
}

TEST(ConsoleProtocol, BoundsStatementsAndPortals) {
  Script statements;
  for (std::size_t i = 0; i <= ConsoleProtocol::kMaxStatements; ++i)
    statements.parse(std::to_string(i), "");
  EXPECT_EQ(talk(statements.synced()).types(),
            std::string(ConsoleProtocol::kMaxStatements, '1') + "EZ");
  Script portals;
  portals.parse("", "");
  for (std::size_t i = 0; i <= ConsoleProtocol::kMaxPortals; ++i)
    portals.bind(std::to_string(i), "");
  EXPECT_EQ(talk(portals.synced()).types(),
            "1" + std::string(ConsoleProtocol::kMaxPortals, '2') + "EZ");
}

TEST(ConsoleProtocol, DamagedInputGetsWholeMessagesBack) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const auto seeds = conversations();
  for (int round = 0; round < 2000; ++round) {
    std::string input = seeds[random() % seeds.size()].first + seeds[random() % seeds.size()].first;
    input[random() % input.size()] = static_cast<char>(random() % 2 == 0 ? random() : random() % 4);
    const Talk result = talk(input);
    std::string_view rest = result.output;
    while (wire::peek_frame(rest).whole()) rest.remove_prefix(wire::peek_frame(rest).size);
    ASSERT_TRUE(rest.empty()) << "round " << round;
  }
}

}  // namespace
}  // namespace pgbraid::admin
