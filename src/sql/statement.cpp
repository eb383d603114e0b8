#include "statement.h"

#include <algorithm>
#include <utility>

#include "scanner.h"
#include "settings.h"

namespace pgbraid::sql {
namespace {

// Analyses one statement, with a handler for each first keyword. A handler starts just past that
// word, and need not reach the statement's end.
class StatementReader {
 public:
  StatementReader(Cursor& cursor, Reading& reading, std::vector<Block>& blocks)
      : cursor_(cursor), reading_(reading), blocks_(blocks) {}

  Command read() {
    if (cursor_.take("explain")) {
      if (Cursor inside = cursor_; inside.take('(') && !starts_query(inside)) cursor_.skip_group();
      while (cursor_.take_any("analyze analyse verbose")) continue;
      dispatch();
      if (command_.verb != Verb::kExecute) command_.verb = Verb::kOther;
    } else {
      dispatch();
    }
    // In code, what looked like a statement may have been an arm of a CASE expression.
    if (cursor_.in_code()) scanner(Scanner::Context::kStored).scan_statement();
    cursor_.skip_statement();
    return std::move(command_);
  }

 private:
  using Handler = void (StatementReader::*)();

  static bool starts_query(const Cursor& cursor) {
    return cursor.token().is('(') ||
           cursor.at_any("select insert update delete with values table merge");
  }

  void dispatch() {
    static constexpr std::pair<std::string_view, Handler> kHandlers[] = {
        {"begin start", &StatementReader::begin},
        {"commit end rollback abort", &StatementReader::finish},
        {"set", &StatementReader::set},
        {"reset", &StatementReader::reset},
        {"show", &StatementReader::show},
        {"savepoint", &StatementReader::savepoint},
        {"release", &StatementReader::release},
        {"fetch move checkpoint", nullptr},
        {"discard", &StatementReader::discard},
        {"prepare", &StatementReader::prepare},
        {"execute", &StatementReader::execute},
        {"deallocate", &StatementReader::deallocate},
        {"listen unlisten notify", &StatementReader::notification},
        {"declare", &StatementReader::declare},
        {"close", &StatementReader::close},
        {"copy", &StatementReader::copy},
        {"call", &StatementReader::expressions},
        {"lock", &StatementReader::lock},
        {"load", &StatementReader::load},
        {"do", &StatementReader::block},
        {"truncate", &StatementReader::truncate},
        {"create alter drop import", &StatementReader::definition},
    };
    if (starts_query(cursor_)) return query();
    if (cursor_.in_code()) {  // An assignment to a variable, whatever its name.
      const Token second = cursor_.peek();
      if (second.is(':') || second.is('=') || second.is('.')) return;
    }
    for (const auto& [words, handler] : kHandlers) {
      if (!cursor_.take_any(words)) continue;
      if (handler != nullptr) (this->*handler)();
      return;
    }
    utility();
  }

  Scanner scanner(Scanner::Context context = Scanner::Context::kQuery) {
    return {cursor_, reading_, command_, cursor_.in_code() ? Scanner::Context::kStored : context};
  }
  void add(Effects effects) { reading_.analysis.effects |= effects; }
  [[nodiscard]] bool began_with(std::string_view word) const { return cursor_.previous().is(word); }

  void expressions() { scanner().scan_statement(); }

  void utility() {
    reading_.references.opaque = true;
    scanner(Scanner::Context::kStored).scan_statement();
  }

  void query() {
    match_set_config(cursor_, command_);
    Scanner names = scanner();
    names.scan_statement();
    if (command_.verb == Verb::kOther) command_.verb = names.writes() ? Verb::kWrite : Verb::kRead;
  }

  bool read_modes(Cursor modes) {
    static constexpr std::string_view kModes[] = {"isolation level serializable",
                                                  "isolation level repeatable read",
                                                  "isolation level read committed",
                                                  "isolation level read uncommitted",
                                                  "read only",
                                                  "read write",
                                                  "deferrable",
                                                  "not deferrable"};
    for (bool more = !modes.at_end(); more; more = modes.take(',') || !modes.at_end()) {
      const auto* mode = std::find_if(std::begin(kModes), std::end(kModes),
                                      [&modes](auto words) { return modes.take(words); });
      if (mode == std::end(kModes)) return false;
      command_.modes += ' ';
      for (const char c : *mode) command_.modes += c == ' ' ? c : static_cast<char>(c - 'a' + 'A');
    }
    return true;
  }

  void begin() {
    const bool start = began_with("start");
    if (start && !cursor_.take("transaction")) return;
    if (!start) cursor_.take_any("work transaction");
    command_.verb = Verb::kBegin;
    command_.name = start ? "START TRANSACTION" : "BEGIN";
    command_.plain = cursor_.at_end();
    command_.well_formed = read_modes(cursor_);
    bool serializable = false;
    for (; !cursor_.at_end(); cursor_.advance()) {
      serializable = serializable || cursor_.token().is("serializable");
      if (cursor_.at_any("only write")) command_.read_only = cursor_.token().is("only");
    }
    command_.read_only = command_.read_only && !serializable;
  }

  void finish() {
    const bool commits = began_with("commit") || began_with("end");
    const bool rolls_back = began_with("rollback");
    if (cursor_.take("prepared")) return utility();  // It ends work that this text does not show.
    cursor_.take_any("work transaction");
    if (cursor_.take("to")) {
      if (cursor_.peek().is_name()) cursor_.take("savepoint");
      name_savepoint(Verb::kRollbackTo);
      command_.plain = command_.plain && rolls_back;
    } else if (cursor_.take("and chain")) {
      command_.verb = Verb::kChain;
    } else {
      command_.verb = commits ? Verb::kCommit : Verb::kRollback;
      command_.plain = cursor_.at_end();
    }
  }

  void savepoint() { name_savepoint(Verb::kSavepoint); }

  void release() {
    if (cursor_.peek().is_name()) cursor_.take("savepoint");
    name_savepoint(Verb::kRelease);
  }

  void name_savepoint(Verb verb) {
    const bool quoted = cursor_.token().text.starts_with('"');
    command_.verb = verb;
    command_.name = cursor_.take_name();
    command_.plain =
        !command_.name.empty() && (quoted || is_plain_name(command_.name)) && cursor_.at_end();
  }

  void set() {
    if (Cursor modes = cursor_; modes.take("transaction") && !modes.at_end())
      command_.well_formed = read_modes(modes);
    add(read_set(cursor_, command_));
    reading_.analysis.literal_bound = true;
  }

  void reset() {
    add(read_reset(cursor_, command_));
    reading_.analysis.literal_bound = true;
  }

  void show() {
    command_.verb = Verb::kShow;
    reading_.references.reads_setting = true;
  }

  void discard() {
    add(effect::kReleases);
    reading_.analysis.literal_bound = true;
    if (cursor_.take("all")) {
      command_.verb = Verb::kDiscardAll;
      command_.plain = cursor_.at_end();
      add(effect::kSettings | effect::kPrepared);
    } else if (cursor_.take("sequences")) {
      command_.verb = Verb::kDiscardSequences;
    }
  }

  void prepare() {
    if (cursor_.token().is("transaction") && cursor_.peek().kind == Token::Kind::kString) {
      command_.verb = Verb::kCommit;
      return;
    }
    named(Verb::kPrepare, effect::kPrepared);
    if (cursor_.in_code()) return;
    for (bool more = cursor_.take('('); more; more = cursor_.take(',')) {
      const std::size_t begin = cursor_.offset();
      while (!cursor_.at_end() &&
             (cursor_.depth() > 1 || !(cursor_.token().is(',') || cursor_.token().is(')')))) {
        cursor_.advance();
      }
      command_.parameter_types.emplace_back(cursor_.since(begin));
    }
    cursor_.take(')');
    if (!cursor_.take("as")) return;
    const std::size_t begin = cursor_.offset();
    cursor_.skip_statement();
    command_.body = cursor_.since(begin);
  }

  void named(Verb verb, Effects effects) {
    command_.verb = verb;
    command_.name = cursor_.take_name();
    reading_.analysis.literal_bound = true;
    add(effects);
  }

  void execute() {
    if (cursor_.in_code()) return;
    command_.verb = Verb::kExecute;
    command_.name = cursor_.take_name();
    if (cursor_.token().is('(')) scanner().scan_group();
  }

  void deallocate() {
    if (cursor_.peek().is_name()) cursor_.take("prepare");
    named(cursor_.take("all") ? Verb::kDeallocateAll : Verb::kDeallocate, effect::kPrepared);
    command_.plain = cursor_.at_end();
  }

  void notification() {
    if (began_with("notify")) return add(effect::kNotify);
    if (began_with("listen")) return named(Verb::kListen, effect::kListen);
    named(cursor_.take('*') ? Verb::kUnlistenAll : Verb::kUnlisten, effect::kReleases);
  }

  void declare() {
    if (cursor_.in_code()) return;
    while (!cursor_.at_end() && !cursor_.take("for")) {
      if (cursor_.take("with hold")) {
        add(effect::kCursors);
      } else {
        cursor_.advance();
      }
    }
    expressions();
  }

  // Code nearly always closes a cursor that it has just opened.
  void close() {
    if (!cursor_.in_code() || cursor_.token().is("all")) add(effect::kReleases);
  }

  void copy() {
    Scanner names = scanner();
    if (cursor_.token().is('(')) return names.scan_group();
    cursor_.take("binary");
    const std::string table = names.take_relation();
    cursor_.skip_group();
    if (!cursor_.take("from")) return;
    names.mention(table, use::kWrite | use::kInsert);
    // The grammar takes both STDIN and STDOUT to mean the client, in either direction.
    if (cursor_.at_any("stdin stdout")) command_.verb = Verb::kCopyIn;
    while (!cursor_.at_end() && !(cursor_.depth() == 0 && cursor_.token().is("where"))) {
      cursor_.advance();
    }
    names.scan_statement();
  }

  void relations(Uses uses) {
    Scanner names = scanner();
    cursor_.take("table");
    for (bool more = true; more; more = cursor_.take(',')) {
      if (cursor_.take("only")) cursor_.take('(');
      names.mention(names.take_relation(), uses);
      if (!cursor_.take(')')) cursor_.take('*');
    }
  }

  void lock() { relations(0); }

  // TRUNCATE counts as opaque, since CASCADE reaches tables that no foreign key's action would.
  void truncate() {
    relations(use::kWrite);
    reading_.references.opaque = true;
  }

  void load() {
    if (cursor_.token().kind == Token::Kind::kString || (cursor_.in_code() && cursor_.at_end())) {
      add(effect::kImmovable);
    }
    utility();
  }

  void block() {
    reading_.references.opaque = true;
    reading_.analysis.literal_bound = true;
    Block code;
    for (; !cursor_.at_end(); cursor_.advance()) {
      std::string text = decode(cursor_.token(), cursor_.dialect()).text;
      if (cursor_.previous().is("language")) {
        code.language = text == "plpgsql" ? Language::kSql : Language::kOther;
      } else if (cursor_.token().kind == Token::Kind::kString) {
        code.text = std::move(text);
      }
    }
    blocks_.push_back(std::move(code));
  }

  void definition() {
    const bool creates = began_with("create");
    const bool alters = began_with("alter");
    reading_.references.opaque = true;
    if (cursor_.token().is("database")) note_unused_database(creates, alters);
    if (cursor_.at_any("role user group database tablespace system")) {
      for (; alters && !cursor_.at_end(); cursor_.advance()) {
        if (cursor_.at_any("set reset")) add(effect::kLoginDefaults);
      }
      return;
    }
    cursor_.take("or replace");
    cursor_.take_any("global local");
    const bool temp = cursor_.take_any("temp temporary") || names_one_temp_object(creates);
    // Any object lands in pg_temp if search_path starts with it, and any DROP can cascade there.
    add((alters ? 0 : effect::kTemp) | (temp ? effect::kSaysTemp : effect::kDdl));
    if (creates && cursor_.at_any("function procedure") && !cursor_.in_code()) return routine();
    cursor_.take("unlogged");
    if (creates && cursor_.token().is("table") && !cursor_.in_code()) {
      Cursor ahead = cursor_;
      while (!ahead.at_end() && !(ahead.depth() == 0 && ahead.token().is("as"))) ahead.advance();
      if (ahead.take("as execute")) {
        cursor_ = ahead;
        return execute();
      }
    }
    utility();
  }

  // The cursor is at DATABASE, and stays there.
  void note_unused_database(bool creates, bool alters) {
    Cursor ahead = cursor_;
    ahead.advance();
    ahead.take("if exists");
    std::string name = ahead.take_name();
    if (alters && !ahead.take("rename to") && !ahead.take("set tablespace")) return;
    if (creates) {
      while (!ahead.at_end() && !ahead.take("template")) ahead.advance();
      ahead.take('=');
      const bool named = !ahead.at_end() && !ahead.token().is("default");
      name = named ? decode(ahead.token(), ahead.dialect()).text : "template1";
      reading_.analysis.literal_bound = true;
    }
    reading_.analysis.needs_unused_database = std::move(name);
  }

  [[nodiscard]] bool names_one_temp_object(bool creates) const {
    Cursor ahead = cursor_;
    if (!ahead.take_any("table view sequence function procedure type domain")) return false;
    if (!ahead.take("if exists")) ahead.take("if not exists");
    if (!ahead.take("pg_temp") || !ahead.take('.')) return false;
    ahead.advance();
    ahead.skip_group();
    return creates || ahead.at_end();
  }

  // Nothing in a routine runs now. A BEGIN ATOMIC body holds statements that each end with a
  // semicolon, so the first to start with END closes it.
  void routine() {
    while (!cursor_.at_end()) {
      if (cursor_.depth() > 0 || !cursor_.take("begin atomic")) {
        cursor_.advance();
        continue;
      }
      while (!cursor_.token().is("end")) {
        cursor_.skip_statement();
        if (!cursor_.next_statement()) return;
      }
    }
  }

  Cursor& cursor_;
  Reading& reading_;
  std::vector<Block>& blocks_;
  Command command_;
};

}  // namespace

Command read_statement(Cursor& cursor, Reading& reading, std::vector<Block>& blocks) {
  return StatementReader(cursor, reading, blocks).read();
}

}  // namespace pgbraid::sql
