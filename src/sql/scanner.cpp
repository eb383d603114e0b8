#include "scanner.h"

#include <utility>

#include "settings.h"

namespace pgbraid::sql {
namespace {

bool can_name_relation(const Token& token, Dialect dialect) {
  if (token.kind != Token::Kind::kWord) return token.kind == Token::Kind::kQuoted;
  return keyword_named(decode(token, dialect).text).reservation < Reservation::kOnlyFunction;
}

}  // namespace

void Scanner::scan_statement() {
  while (!cursor_.at_end()) step();
}

void Scanner::scan_group() {
  const std::size_t outside = frames_.size();
  step();
  while (!cursor_.at_end() && frames_.size() > outside) step();
}

void Scanner::mention(const std::string& name, Uses uses) {
  if (context_ == Context::kStored) uses &= static_cast<Uses>(~(use::kRelation | use::kCall));
  References& references = reading_.references;
  if (references.names.size() < kMostNames) {
    references.names[name] |= uses;
  } else {
    references.incomplete = references.opaque = true;
  }
}

void Scanner::enter(Clause clause, Expect expect) {
  frames_.back().clause = clause;
  frames_.back().expect = expect;
}

void Scanner::step() {
  const Token& token = cursor_.token();
  if (token.kind == Token::Kind::kWord) return on_word();
  if (token.kind == Token::Kind::kQuoted) return on_name(false);
  if (token.kind == Token::Kind::kOperator) return on_operator();
  if (token.is('(') || token.is('[')) return open();
  if (token.is(')') || token.is(']')) return close();
  if (token.is(',')) return comma();
  reading_.references.has_parameters |= token.kind == Token::Kind::kParameter;
  const bool dot = token.is('.');
  cursor_.advance();
  if (dot && cursor_.token().is_name()) {  // (expression).f
    reading_.references.scalar_fields = true;
    const std::string name = cursor_.take_name();
    mention(name, use::kField | (cursor_.token().is('(') ? use::kMaybeCall : 0));
  }
}

void Scanner::open() {
  Frame inner;
  const Expect expect = std::exchange(frames_.back().expect, Expect::kAnything);
  // FROM (a JOIN b), or UPDATE ONLY (a).
  if (expect != Expect::kAnything) inner = {Clause::kFrom, expect};
  frames_.push_back(inner);
  cursor_.advance();
}

void Scanner::close() {
  if (!calls_.empty() && calls_.back().level == frames_.size()) {
    if (const OpenCall& call = calls_.back(); call.function != Function::kSetConfig) {
      SequenceRead& read = reading_.analysis.sequence_reads[call.index];
      read.argument = cursor_.since(call.argument);
      // With other arguments the call is to a user's function, or a mistake, and is not rewritten.
      if (call.function == (read.argument.empty() ? Function::kLastval : Function::kCurrval))
        read.end = cursor_.offset() + 1;
      in_sequence_read_ = false;
    }
    calls_.pop_back();
  }
  if (frames_.size() > 1) frames_.pop_back();
  cursor_.advance();
}

void Scanner::comma() {
  cursor_.advance();
  const Clause clause = frames_.back().clause;
  if (clause == Clause::kFrom || clause == Clause::kJoinCondition) {
    enter(Clause::kFrom, Expect::kRelation);
  } else if (clause == Clause::kWith) {
    frames_.back().expect = Expect::kWithQuery;
  }
  if (calls_.empty() || calls_.back().level != frames_.size()) return;
  if (calls_.back().function == Function::kSetConfig) {
    ++calls_.back().argument;
    on_argument();
  } else {
    calls_.back().function = Function::kOverload;
  }
}

void Scanner::on_operator() {
  const std::string_view text = cursor_.token().text;
  cursor_.advance();
  const Token& next = cursor_.token();
  if (text == "*" && (next.is(')') || next.is(',') || next.is("from"))) return;
  mention(text == "!=" ? "<>" : std::string(text), use::kOperator);
}

void Scanner::on_word() {
  const std::string word = decode(cursor_.token(), cursor_.dialect()).text;
  const Clause clause = frames_.back().clause;
  if (clause == Clause::kColumns && cursor_.take("as")) {
    cursor_.take_if(cursor_.token().is_name());  // A label, which may be any word.
    return;
  }
  const Keyword keyword = keyword_named(word);
  for_each_word(keyword.operators, [&](auto name) { mention(std::string(name), use::kOperator); });
  if (keyword.reservation >= Reservation::kOnlyFunction) {
    // Such a word can still name a function or a type.
    if (keyword.reservation == Reservation::kOnlyFunction) {
      const bool call = cursor_.peek().is('(');
      if (call && frames_.back().expect == Expect::kRelation) return on_name(true);
      mention(word, call ? use::kMaybeCall : 0);
    }
    return on_clause_word(word);
  }
  if (take_write(word)) return;
  if (word == "operator" && cursor_.peek().is('(')) {  // OPERATOR(public.*) is no column list.
    Cursor ahead = cursor_;
    ahead.advance();
    ahead.advance();
    while (ahead.token().is_name() || ahead.token().is('.')) ahead.advance();
    if (ahead.token().is('*')) mention("*", use::kOperator);
  }
  if (word == "values" && frames_.back().expect != Expect::kWithQuery && cursor_.peek().is('(')) {
    enter(Clause::kOther);
    return cursor_.advance();
  }
  // ROWS FROM (f(), g()) reads like a parenthesised list of tables.
  if (frames_.back().expect == Expect::kRelation && word == "rows" && cursor_.take("rows from")) {
    return;
  }
  on_name(keyword.reservation != Reservation::kNone);
}

// A write starts a statement or a parenthesis, or follows the queries of a WITH.
bool Scanner::take_write(const std::string& word) {
  Frame& frame = frames_.back();
  if (frame.clause != Clause::kStart && frame.clause != Clause::kWith && !cursor_.in_code()) {
    return false;
  }
  Expect target = Expect::kWritten;
  if (cursor_.take("insert into") || cursor_.take("merge into")) {
    target = Expect::kInserted;
  } else if (word == "update") {
    const Token next = cursor_.peek();
    if (!next.is("only") && !can_name_relation(next, cursor_.dialect())) return false;
    cursor_.advance();
  } else if (!cursor_.take("delete from")) {
    return false;
  }
  frame = {Clause::kOther, target, true, word == "delete" || word == "merge"};
  writes_ = true;
  return true;
}

void Scanner::on_clause_word(const std::string& word) {
  const Token before = cursor_.previous();
  cursor_.advance();
  Frame& frame = frames_.back();
  if (word == "only" || word == "lateral") return;
  const bool starts_query = frame.clause == Clause::kStart || frame.expect == Expect::kRelation;
  frame.expect = Expect::kAnything;
  if (word == "select" || word == "returning") {
    frame = {Clause::kColumns, Expect::kAnything, true};
  } else if (word == "from") {
    if (frame.query && !before.is("distinct")) enter(Clause::kFrom, Expect::kRelation);
  } else if (word == "join") {
    enter(Clause::kFrom, Expect::kRelation);
  } else if (word == "table") {
    enter(Clause::kOther, Expect::kRelation);
  } else if (word == "using") {
    if (std::exchange(frame.using_joins, false)) enter(Clause::kFrom, Expect::kRelation);
  } else if (word == "on") {
    if (frame.clause == Clause::kFrom) enter(Clause::kJoinCondition);
    if (cursor_.token().is("conflict")) enter(Clause::kOther);
  } else if (word == "with") {
    if (cursor_.take("hold for")) reading_.analysis.effects |= effect::kCursors;
    if (starts_query ||
        !cursor_.at_any("time ordinality ties unique wrapper conditional unconditional array")) {
      if (!cursor_.peek().is("as")) cursor_.take("recursive");
      enter(Clause::kWith, Expect::kWithQuery);
    }
  } else if (word == "for") {
    if (cursor_.take_any("update share") || cursor_.take("no key update") ||
        cursor_.take("key share")) {
      writes_ = true;
      enter(Clause::kOther);
    }
  } else if (word == "into") {
    on_into();
  } else if (is_among(word, "current_role current_user session_user user")) {
    reading_.references.reads_role = true;
  } else if (word == "default") {
    reading_.references.says_default = true;
  } else if (word == "then") {  // An action of MERGE.
    if (cursor_.at_any("update insert delete")) enter(Clause::kOther);
  } else if (is_among(
                 word,
                 "where group having window order limit offset fetch union intersect except")) {
    if (!before.is("within")) enter(Clause::kOther);
  } else if (frame.clause == Clause::kStart) {
    enter(Clause::kOther);
  }
}

// SELECT INTO makes a table, except in code, where it mostly fills variables.
void Scanner::on_into() {
  Cursor ahead = cursor_;
  ahead.take_any("local global");
  const bool temp =
      ahead.take_any("temp temporary") &&
      (ahead.token().is("table") || can_name_relation(ahead.token(), ahead.dialect()));
  if (!temp && context_ == Context::kStored) return;
  writes_ = true;
  reading_.references.opaque = true;
  reading_.analysis.effects |= effect::kTemp | (temp ? effect::kSaysTemp : effect::kDdl);
}

Scanner::Name Scanner::take_dotted_name() {
  Name name{{}, cursor_.offset()};
  name.last = cursor_.take_name();
  while (cursor_.take('.') && !cursor_.take('*') && cursor_.token().is_name()) {
    if (name.last.starts_with("pg_temp")) reading_.references.names_temp = true;
    name.qualified = true;
    name.user_qualified = name.last != "pg_catalog";
    name.last = cursor_.take_name();
  }
  return name;
}

std::string Scanner::take_relation() {
  std::string name = take_dotted_name().last;
  mention(name, use::kRelation);
  return name;
}

void Scanner::on_name(bool may_be_syntax) {
  const Token before = cursor_.previous();
  const Name name = take_dotted_name();
  Frame& frame = frames_.back();
  const Expect expect = std::exchange(frame.expect, Expect::kAnything);
  if (frame.clause == Clause::kStart) frame.clause = Clause::kOther;

  Uses uses = name.user_qualified ? use::kUserQualified : 0;
  if (expect == Expect::kWithQuery) {
    uses |= use::kWithQuery;
  } else if (expect == Expect::kWritten || expect == Expect::kInserted) {
    uses |= use::kRelation | use::kWrite | (expect == Expect::kInserted ? use::kInsert : 0);
    return mention(name.last, uses);
  }
  if (!cursor_.token().is('(')) {
    if (expect == Expect::kRelation) uses |= use::kRelation;
    if (name.qualified) uses |= use::kField;
    return mention(name.last, uses);
  }

  const bool alias = expect == Expect::kWithQuery || before.is("as") ||
                     (frame.clause == Clause::kFrom && expect != Expect::kRelation);
  const bool syntax = (may_be_syntax && !name.qualified) || before.kind == Token::Kind::kCast;
  mention(name.last, uses | use::kMaybeCall | (alias || syntax ? 0 : use::kCall));
  // The alias of a function in FROM stands for a value of any type.
  if (expect == Expect::kRelation) reading_.references.scalar_fields = true;
  open();
  // What was taken for an alias counts as a call too, in case the grammar was misread. Only a call
  // that would be rewritten must be certain.
  if (!alias || effects_of_call(name.last) != effect::kLastval) on_call(name);
}

// The cursor is at the first argument.
void Scanner::on_call(const Name& name) {
  Analysis& analysis = reading_.analysis;
  const Effects effects = effects_of_call(name.last);
  analysis.effects |= effects;
  if (name.last == "set_config") {
    analysis.literal_bound = true;
    calls_.push_back({Function::kSetConfig, frames_.size(), command_.assignments.size()});
    command_.assignments.emplace_back();
    on_argument();
  } else if (name.last == "current_setting") {
    analysis.literal_bound = true;
    reading_.references.reads_setting = true;
    if (!is_custom_setting(text_argument(cursor_)))
      reading_.references.reads_builtin_setting = true;
  } else if (effects == effect::kLastval && context_ == Context::kQuery && !name.user_qualified &&
             !in_sequence_read_) {
    analysis.literal_bound = true;
    in_sequence_read_ = true;
    calls_.push_back({name.last == "lastval" ? Function::kLastval : Function::kCurrval,
                      frames_.size(), analysis.sequence_reads.size(), cursor_.offset()});
    analysis.sequence_reads.push_back({name.begin, name.begin});
  }
}

void Scanner::on_argument() {
  const OpenCall& call = calls_.back();
  Assignment& assignment = command_.assignments[call.index];
  if (call.argument == 0) {
    Operand name = text_argument(cursor_);
    const bool bound = name.kind == Operand::Kind::kParameter;
    assignment.name = bound ? std::move(name) : setting_named(std::move(name.text));
  } else if (call.argument == 1) {
    assignment.value = text_argument(cursor_);
  } else {
    assignment.local = is_true_argument(cursor_);
    // An is_local argument that is no literal may still turn out to be true.
    if (!cursor_.token().is("false")) reading_.analysis.effects |= effect::kLocalSettings;
    assignment.may_be_local = !assignment.local && !is_false_argument(cursor_);
  }
}

}  // namespace pgbraid::sql
