#include "pgbraid/admin/command.h"

#include <gtest/gtest.h>

#include "pgbraid/admin/text.h"
#include "unit/admin/sample.h"

namespace pgbraid::admin {
namespace {

using runtime::Operation;

TEST(ConsoleCommand, OperationsKeepTheirArgumentsCase) {
  const struct {
    const char *text, *tag;
    Operation operation;
    const char* name;
  } cases[] = {
      {"pause", "PAUSE", Operation::kPause, ""},
      {" Pause\tShop ;\r\n", "PAUSE", Operation::kPause, "Shop"},
      {R"(RESUME "a ""b"";")", "RESUME", Operation::kResume, R"(a "b";)"},
      {"PAUSE tenant", "PAUSE", Operation::kPause, "tenant"},
      {"PAUSE TENANT 'pgbouncer'", "PAUSE", Operation::kPauseTenant, "pgbouncer"},
      {"/* x */ resume tenant 007 -- y", "RESUME", Operation::kResumeTenant, "007"},
      {"DISABLE a", "DISABLE", Operation::kDisable, "a"},
      {"ENABLE a", "ENABLE", Operation::kEnable, "a"},
      {"RECONNECT", "RECONNECT", Operation::kReconnect, ""},
      {"WAIT_CLOSE a", "WAIT_CLOSE", Operation::kWaitClose, "a"},
      {"KILL", "KILL", Operation::kKill, ""},
      {"KILL_CLIENT 12", "KILL_CLIENT", Operation::kKillClient, "12"},
      {"SUSPEND", "SUSPEND", Operation::kSuspend, ""},
  };
  for (const auto& c : cases) {
    const ConsoleCommand command = parse_command(c.text).value();
    EXPECT_TRUE(command.kind == ConsoleCommand::Kind::kOperate && command.admin_only &&
                command.operation == c.operation && command.name == c.name && command.tag == c.tag)
        << c.text;
  }
}

TEST(ConsoleCommand, AnythingElseIsInvalid) {
  for (const std::string text :
       {"SELECT 1",  "SHOW",          "SHOW NOTHING",    "SHOW POOLS x", "SHOW \"POOLS\"",
        "PAUSE a b", "KILL \"\"",     "PAUSE TENANT ''", "KILL \"a",     "KILL_CLIENT",
        "SUSPEND a", "PAUSE; RESUME", "SET a",           "SET a =",      "SET a = =",
        "SET a b c", "SHUTDOWN NOW",  "SHUTDOWN a b",    "RELOAD /*",    "KILL $1"}) {
    const auto command = parse_command(text);
    EXPECT_EQ(command ? "" : command.error(), "invalid command '" + text + "', use SHOW HELP;");
  }
  EXPECT_EQ(parse_command("KILL pgbouncer").error(), "cannot kill admin db: pgbouncer");
  EXPECT_EQ(parse_command("DISABLE").error(), "a database is required");
}

TEST(ConsoleCommand, RightsAndTags) {
  const struct {
    const char *text, *tag;
    bool admin_only;
  } cases[] = {
      {"show pools", "SHOW", false},
      {"SHOW FDS", "SHOW", true},
      {"SHOW TimeZone", "SHOW", false},
      {"SHOW TRANSACTION ISOLATION LEVEL", "SHOW", false},
      {"SET application_name = 'PostgreSQL JDBC Driver'", "SET", false},
      {"SET extra_float_digits = 3", "SET", false},
      {"set query_timeout to 0.5", "SET query_timeout=0.5", true},
      {"SET server_reset_query=''", "SET server_reset_query=", true},
      {"RELOAD", "RELOAD", true},
      {"SHUTDOWN wait_for_clients", "SHUTDOWN", true},
      {"begin isolation level serializable", "BEGIN", false},
      {"-- ping", "", false},
  };
  for (const auto& c : cases) {
    const ConsoleCommand command = parse_command(c.text).value();
    EXPECT_TRUE(command.tag == c.tag && command.admin_only == c.admin_only) << c.text;
  }
}

TEST(ConsoleCommand, HelpNamesEveryReport) {
  for (const ConsoleReport& report : reports())
    EXPECT_TRUE(holds(usage(), report.name)) << report.name;
}

TEST(Text, OnlyValidUtf8IsKept) {
  const std::pair<const char*, const char*> cases[] = {
      {"caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x90\x98", "caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x90\x98"},
      {"caf\xe9", R"(caf\xe9)"},
      {"\xc3(", R"(\xc3()"},
      {"\xc0\x80", R"(\xc0\x80)"},
      {"\xed\xa0\x80", R"(\xed\xa0\x80)"},
      {"\xf4\x90\x80\x80", R"(\xf4\x90\x80\x80)"},
      {"\x80\xff", R"(\x80\xff)"},
      {"\n\x1b[0m", R"(\x0a\x1b[0m)"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(printable(text), expected);
}

}  // namespace
}  // namespace pgbraid::admin
