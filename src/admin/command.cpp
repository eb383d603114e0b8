#include "pgbraid/admin/command.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "pgbraid/admin/text.h"
#include "pgbraid/base/text.h"
#include "pgbraid/config/snapshot.h"

namespace pgbraid::admin {
namespace {

using runtime::Operation;
using Kind = ConsoleCommand::Kind;

struct Token {
  enum class Form : std::uint8_t { kWord, kQuoted, kEquals };
  Form form;
  std::string text;

  [[nodiscard]] bool is(std::string_view word) const {
    return form == Form::kWord && absl::EqualsIgnoreCase(text, std::string(word));
  }
  // An empty name would mean "all" to the proxy, so a script's unset variable must not give one.
  [[nodiscard]] bool is_name() const { return form != Form::kEquals && !text.empty(); }
};
using Tokens = std::span<const Token>;

bool is_word_character(char c) {
  return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '.' || c == '-';
}

std::optional<std::vector<Token>> tokenize(std::string_view text) {
  std::vector<Token> tokens;
  bool ended = false;
  while (!text.empty()) {
    std::size_t length = 1;
    if (text.starts_with("--")) {
      length = std::min(text.find('\n'), text.size());
    } else if (text.starts_with("/*")) {
      length = text.find("*/", 2);
      if (length == std::string_view::npos) return std::nullopt;
      length += 2;
    } else if (text[0] == ';') {
      ended = true;
    } else if (!absl::ascii_isspace(static_cast<unsigned char>(text[0]))) {
      if (ended) return std::nullopt;
      if (text[0] == '"' || text[0] == '\'') {
        auto quoted = take_quoted(text);
        if (!quoted) return std::nullopt;
        tokens.push_back({Token::Form::kQuoted, *std::move(quoted)});
        continue;
      }
      if (text[0] == '=') {
        tokens.push_back({Token::Form::kEquals, "="});
      } else if (is_word_character(text[0])) {
        while (length < text.size() && is_word_character(text[length])) ++length;
        tokens.push_back({Token::Form::kWord, std::string(text.substr(0, length))});
      } else {
        return std::nullopt;
      }
    }
    text.remove_prefix(length);
  }
  return tokens;
}

// What a driver may show or set about its own session.
struct Parameter {
  std::string_view name;
  std::string_view value;
};
constexpr Parameter kParameters[] = {
    {"client_encoding", "UTF8"},
    {"datestyle", "ISO"},
    {"timezone", "GMT"},
    {"standard_conforming_strings", "on"},
    {"default_transaction_isolation", "read committed"},
    {"extra_float_digits", "1"},
    {"application_name", ""},
};

template <typename Entries>
auto* find_named(const Entries& entries, const Token& token) {
  const auto found = std::find_if(std::begin(entries), std::end(entries),
                                  [&](const auto& entry) { return token.is(entry.name); });
  return found == std::end(entries) ? nullptr : &*found;
}

// Each parser below takes the tokens after its verb, and returns whether they are valid.

bool parse_nothing(Tokens rest, ConsoleCommand& /*command*/) { return rest.empty(); }

bool parse_name(Tokens rest, ConsoleCommand& command) {
  if (rest.size() != 1 || !rest[0].is_name()) return false;
  command.name = rest[0].text;
  return true;
}

bool parse_optional_name(Tokens rest, ConsoleCommand& command) {
  return rest.empty() || parse_name(rest, command);
}

bool parse_database_or_tenant(Tokens rest, ConsoleCommand& command) {
  if (rest.size() != 2 || !rest[0].is("TENANT")) return parse_optional_name(rest, command);
  if (command.operation == Operation::kPause) command.operation = Operation::kPauseTenant;
  if (command.operation == Operation::kResume) command.operation = Operation::kResumeTenant;
  if (command.operation == Operation::kKill) command.operation = Operation::kKillTenant;
  return parse_name(rest.subspan(1), command);
}

bool parse_show(Tokens rest, ConsoleCommand& command) {
  if (rest.size() == 3 && rest[0].is("TRANSACTION") && rest[1].is("ISOLATION") &&
      rest[2].is("LEVEL")) {
    command = {Kind::kShowParameter, command.tag, false, "transaction_isolation", "read committed"};
    return true;
  }
  if (rest.size() != 1) return false;
  if (const Parameter* parameter = find_named(kParameters, rest[0])) {
    command.kind = Kind::kShowParameter;
    command.name = parameter->name;
    command.value = parameter->value;
  } else if (rest[0].is("HELP")) {
    command.kind = Kind::kHelp;
  } else {
    command.report = find_named(reports(), rest[0]);
    if (command.report == nullptr) return false;
    command.admin_only = command.report->admin_only;
  }
  return true;
}

bool parse_set(Tokens rest, ConsoleCommand& command) {
  if (rest.size() != 3 || !rest[0].is_name() || rest[2].form == Token::Form::kEquals ||
      !(rest[1].form == Token::Form::kEquals || rest[1].is("TO"))) {
    return false;
  }
  if (find_named(kParameters, rest[0]) != nullptr) {
    command = {Kind::kIgnoredSet, command.tag};
    return true;
  }
  command.name = rest[0].text;
  command.value = rest[2].text;
  command.tag = printable(fmt::format("SET {}={}", command.name, command.value));
  return true;
}

bool parse_explain(Tokens rest, ConsoleCommand& command) {
  if (rest.size() != 2 || rest[1].form != Token::Form::kQuoted) return false;
  command.value = rest[1].text;
  return parse_name(rest.first(1), command);
}

bool parse_shutdown(Tokens rest, ConsoleCommand& command) {
  if (rest.size() != 1) return rest.empty();
  const bool servers = rest[0].is("WAIT_FOR_SERVERS");
  command.shutdown = servers ? Shutdown::kWaitForServers : Shutdown::kWaitForClients;
  return servers || rest[0].is("WAIT_FOR_CLIENTS");
}

// The console has no transactions, so any words are accepted as their modes.
bool parse_transaction_modes(Tokens rest, ConsoleCommand& /*command*/) {
  return std::all_of(rest.begin(), rest.end(),
                     [](const Token& token) { return token.form == Token::Form::kWord; });
}

bool parse_deallocate(Tokens rest, ConsoleCommand& command) {
  if (rest.size() != 1 || !rest[0].is("ALL")) return parse_name(rest, command);
  command.tag = "DEALLOCATE ALL";
  return true;
}

struct Verb {
  std::string_view name;
  Kind kind;
  bool (*parse)(Tokens rest, ConsoleCommand& command);
  // A command that has a line in SHOW HELP needs admin rights. The others exist for drivers.
  std::string_view usage = {};
  Operation operation = {};
};
constexpr Verb kVerbs[] = {
    {"SHOW", Kind::kReport, parse_show},
    {"SET", Kind::kSet, parse_set, "SET key = arg"},
    {"EXPLAIN", Kind::kExplain, parse_explain, "EXPLAIN <db> '<sql>'"},
    {"RELOAD", Kind::kReload, parse_nothing, "RELOAD"},
    {"UPGRADE", Kind::kUpgrade, parse_nothing, "UPGRADE"},
    {"PAUSE", Kind::kOperate, parse_database_or_tenant, "PAUSE [<db>|TENANT <tenant>]",
     Operation::kPause},
    {"RESUME", Kind::kOperate, parse_database_or_tenant, "RESUME [<db>|TENANT <tenant>]",
     Operation::kResume},
    {"DISABLE", Kind::kOperate, parse_optional_name, "DISABLE <db>", Operation::kDisable},
    {"ENABLE", Kind::kOperate, parse_optional_name, "ENABLE <db>", Operation::kEnable},
    {"RECONNECT", Kind::kOperate, parse_optional_name, "RECONNECT [<db>]", Operation::kReconnect},
    {"WAIT_CLOSE", Kind::kOperate, parse_optional_name, "WAIT_CLOSE [<db>]", Operation::kWaitClose},
    {"KILL", Kind::kOperate, parse_database_or_tenant, "KILL [<db>|TENANT <tenant>]",
     Operation::kKill},
    {"KILL_CLIENT", Kind::kOperate, parse_name, "KILL_CLIENT <id>", Operation::kKillClient},
    {"SUSPEND", Kind::kOperate, parse_nothing, "SUSPEND", Operation::kSuspend},
    {"SHUTDOWN", Kind::kShutdown, parse_shutdown, "SHUTDOWN [WAIT_FOR_SERVERS|WAIT_FOR_CLIENTS]"},
    {"BEGIN", Kind::kBegin, parse_transaction_modes},
    {"COMMIT", Kind::kEnd, parse_nothing},
    {"ROLLBACK", Kind::kEnd, parse_nothing},
    {"DEALLOCATE", Kind::kDeallocate, parse_deallocate},
};

Result<> check_target(const ConsoleCommand& command) {
  const Operation operation = command.operation;
  if (command.name.empty() &&
      (operation == Operation::kDisable || operation == Operation::kEnable)) {
    return fail("a database is required");
  }
  constexpr std::pair<Operation, std::string_view> kNotForTheConsole[] = {
      {Operation::kPause, "pause"},
      {Operation::kResume, "resume"},
      {Operation::kDisable, "disable"},
      {Operation::kEnable, "disable"},
      {Operation::kReconnect, "reconnect"},
      {Operation::kWaitClose, "wait in"},
      {Operation::kKill, "kill"}};
  for (const auto& [forbidden, words] : kNotForTheConsole) {
    if (operation == forbidden && command.name == config::kConsoleDatabase) {
      return fail(fmt::format("cannot {} admin db: {}", words, command.name));
    }
  }
  return {};
}

}  // namespace

Result<ConsoleCommand> parse_command(std::string_view text) {
  const auto tokens = tokenize(text);
  if (tokens && tokens->empty()) return ConsoleCommand{};
  if (const Verb* verb = tokens ? find_named(kVerbs, tokens->front()) : nullptr) {
    ConsoleCommand command = {.kind = verb->kind,
                              .tag = std::string(verb->name),
                              .admin_only = !verb->usage.empty(),
                              .operation = verb->operation};
    if (verb->parse(Tokens(*tokens).subspan(1), command)) {
      if (command.kind != Kind::kOperate) return command;
      return check_target(command).map([&] { return command; });
    }
  }
  return fail(fmt::format("invalid command '{}', use SHOW HELP;", printable(text)));
}

Table explanation_table(const catalog::Explanation& explanation) {
  Table table;
  table.list(explanation, [&table](const auto& line) {
    table.text("topic", line.first).text("value", printable(line.second));
  });
  return table;
}

std::string usage() {
  constexpr std::size_t kWidth = 60;
  std::string text;
  std::string line = "HELP";
  for (const ConsoleReport& report : reports()) {
    if (line.size() + report.name.size() > kWidth) {
      text += "\n\tSHOW " + line;
      line.clear();
    }
    line += fmt::format("{}{}", line.empty() ? "" : "|", report.name);
  }
  text += "\n\tSHOW " + line;
  for (const Verb& verb : kVerbs) {
    if (!verb.usage.empty()) text += fmt::format("\n\t{}", verb.usage);
  }
  return text;
}

}  // namespace pgbraid::admin
