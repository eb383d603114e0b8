#include <algorithm>
#include <utility>

#include "pgbraid/sql/references.h"
#include "statement.h"

namespace pgbraid::sql {
namespace {

// How deep strings within strings are read, which also bounds the cost per byte.
constexpr int kDeepestBlock = 5;

// Adds the strings that `code` may execute. The text of a RAISE is only a message.
void collect_dynamic_sql(const Block& code, Dialect dialect, std::vector<Block>& blocks) {
  const bool foreign = code.language == Language::kOther;
  bool executes = foreign;
  Lexer lexer(code.text, dialect);
  for (Token token = lexer.next(); !executes; token = lexer.next()) {
    if (token.kind == Token::Kind::kEnd) return;
    executes = token.is("execute");
  }
  bool raising = false;
  lexer = Lexer(code.text, dialect);
  for (Token token = lexer.next(); token.kind != Token::Kind::kEnd; token = lexer.next()) {
    raising = !foreign && (token.is("raise") || (raising && !token.is(';')));
    if (token.kind == Token::Kind::kString && !raising) {
      blocks.push_back({decode(token, dialect).text});
    } else if (foreign && token.kind == Token::Kind::kQuoted) {
      blocks.push_back({std::string(token.text.substr(1, token.text.size() - 2))});
    }
  }
}

// A function need not execute an assignment, and its parameters are not the client's. So only the
// literal names of the settings are kept, and no values.
void adopt_assignments(Command from, Command& into) {
  for (Assignment& assignment : from.assignments) {
    if (assignment.name.kind != Operand::Kind::kLiteral) assignment.name = {};
    into.assignments.push_back({std::move(assignment.name), {}, assignment.local});
  }
}

void read_blocks(std::vector<Block> blocks, Dialect dialect, Reading& reading, Command& command) {
  for (int depth = 0; depth < kDeepestBlock && !blocks.empty(); ++depth) {
    std::vector<Block> inner;
    for (const Block& block : blocks) {
      Cursor cursor(block.text, dialect, Cursor::Mode::kCode);
      while (cursor.next_statement()) {
        adopt_assignments(read_statement(cursor, reading, inner), command);
      }
      collect_dynamic_sql(block, dialect, inner);
    }
    blocks = std::move(inner);
  }
}

void add_command(Command command, Analysis& analysis) {
  for (const Assignment& assignment : command.assignments) {
    analysis.effects |= effects_of(assignment);
  }
  analysis.commands.push_back(std::move(command));
}

}  // namespace

void References::add(const References& other) {
  for (const auto& [name, uses] : other.names) names[name] |= uses;
  incomplete |= other.incomplete;
  opaque |= other.opaque;
  names_temp |= other.names_temp;
  says_default |= other.says_default;
  scalar_fields |= other.scalar_fields;
  reads_setting |= other.reads_setting;
  reads_role |= other.reads_role;
  reads_builtin_setting |= other.reads_builtin_setting;
  has_parameters |= other.has_parameters;
}

Reading read_text(std::string_view text, Dialect dialect) {
  Reading reading;
  Analysis& analysis = reading.analysis;
  Cursor cursor(text, dialect, Cursor::Mode::kText);
  while (cursor.next_statement()) {
    std::vector<Block> blocks;
    Command command = read_statement(cursor, reading, blocks);
    command.end = cursor.previous().text.data() == nullptr ? text.size() : cursor.consumed();
    read_blocks(std::move(blocks), dialect, reading, command);
    add_command(std::move(command), analysis);
  }
  if (cursor.saw_bad_token()) {
    // The server will most likely refuse the text; if it does not, we have misread it.
    reading.references.opaque = true;
    analysis.effects |= effect::kAnySetting | effect::kLocks | effect::kTemp | effect::kCursors;
  }
  std::erase_if(analysis.sequence_reads, [](const auto& read) { return read.end == read.begin; });
  return reading;
}

Reading read_code(std::string_view body, Language language) {
  Reading reading;
  Command command;
  read_blocks({{std::string(body), language}}, {}, reading, command);
  add_command(std::move(command), reading.analysis);
  return reading;
}

bool has_more_statements(std::string_view text, Dialect dialect, std::size_t limit) {
  if (text.size() / 2 < limit || std::cmp_less(std::count(text.begin(), text.end(), ';'), limit))
    return false;
  Cursor cursor(text, dialect, Cursor::Mode::kText);
  for (std::size_t count = 0; cursor.next_statement(); cursor.skip_statement()) {
    if (++count > limit) return true;
  }
  return false;
}

Analysis analyze(std::string_view text, Dialect dialect) {
  return read_text(text, dialect).analysis;
}

}  // namespace pgbraid::sql
