#include "pgbraid/sql/redefinitions.h"

#include "codeless_ddl.h"
#include "cursor.h"
#include "pgbraid/sql/references.h"

namespace pgbraid::sql {
namespace {

// Bounds the memory that a long migration takes.
constexpr std::size_t kMostRedefinitions = 1000;

// Takes a list of names, each perhaps qualified. Returns whether there was one.
bool take_redefined_names(Cursor& cursor, Redefinitions& out) {
  bool found = false;
  for (bool more = true; more; more = cursor.take(',')) {
    if (cursor.take("only")) cursor.take('(');
    std::string name = cursor.take_name();
    while (cursor.take('.')) name = cursor.take_name();
    if (name.empty()) break;
    out.names.insert(std::move(name));
    found = true;
  }
  return found;
}

// Takes the other relations that the statement ties to its subject, and the subject's new name.
void take_tied_names(Cursor& cursor, bool stop_at_body, Redefinitions& out) {
  while (!cursor.at_end()) {
    const bool outside = cursor.depth() == 0;
    if (outside && stop_at_body && cursor.at_any("as return begin")) return;
    if (cursor.take("references") ||
        (outside && (cursor.take("partition of") ||
                     cursor.take_any("on to from inherit inherits partition")))) {
      if (cursor.previous().is("inherits")) cursor.take('(');
      if (!cursor.at_any("on to from")) take_redefined_names(cursor, out);
    } else {
      cursor.advance();
    }
  }
}

// Returns whether the statement is of a kind that changes only what it names.
bool read_redefinitions(Cursor cursor, Redefinitions& out) {
  const bool creates = cursor.token().is("create");
  if (!cursor.take_any("create alter drop")) return false;
  cursor.take("or replace");
  while (cursor.take_any("unlogged unique recursive materialized constraint foreign")) continue;
  if (cursor.take("schema")) {
    // A schema's name is no part of a bare name, but CREATE SCHEMA can hold other statements.
    while (!cursor.at_end() && !cursor.token().is("create")) cursor.advance();
    return cursor.at_end();
  }
  const bool type = cursor.token().is("type");
  const bool has_body = creates && cursor.at_any("table view function procedure");
  if (!cursor.take_any("table view sequence index trigger policy rule statistics function "
                       "procedure routine aggregate type")) {
    return false;
  }
  cursor.take("concurrently");
  if (!cursor.take("if exists")) cursor.take("if not exists");
  if (!cursor.token().is("on") && !take_redefined_names(cursor, out)) return false;
  // A base or range type has functions that run without being named.
  if (type && (cursor.at_any("set") || cursor.token().is('(') || cursor.take("as range")))
    return false;
  take_tied_names(cursor, has_body, out);
  return true;
}

// Commas separate the objects of a DROP and the actions of an ALTER.
std::uint64_t count_actions(Cursor cursor) {
  if (!cursor.at_any("create alter drop")) return Redefinitions::kNeverSkipped;
  std::uint64_t actions = 1;
  for (; !cursor.at_end(); cursor.advance()) {
    if (cursor.depth() == 0 && cursor.token().is(',')) ++actions;
  }
  return actions;
}

}  // namespace

void Redefinitions::add(const Redefinitions& other) {
  actions += other.actions;
  codeless |= other.codeless;
  names.insert(other.names.begin(), other.names.end());
  dropped.insert(other.dropped.begin(), other.dropped.end());
  everything |= other.everything || names.size() + dropped.size() > kMostRedefinitions;
  if (everything) names = dropped = {};
  if (settings.size() < kMostRedefinitions)
    settings.insert(other.settings.begin(), other.settings.end());
}

Redefinitions redefinitions_of(std::string_view text, Dialect dialect) {
  Redefinitions all;
  Cursor cursor(text, dialect, Cursor::Mode::kText);
  while (cursor.next_statement()) {
    const Cursor start = cursor;
    cursor.skip_statement();
    const std::string_view statement = cursor.since(start.offset());
    if ((analyze(statement, dialect).effects & effect::kDdl) == 0) {
      // Its notices, of a temporary table for one, could pass for those of the DDL.
      if (!start.at_any("begin start commit end set")) all.actions += Redefinitions::kNeverSkipped;
      continue;
    }
    Redefinitions one{.actions = count_actions(start)};
    one.codeless = is_codeless_ddl(start);
    one.everything = !one.codeless && !read_redefinitions(start, one);
    if (start.token().is("drop")) one.dropped.swap(one.names);
    all.add(one);
  }
  // Any string may be a function's body, which is how code in an unknown language is read.
  const Reading code = read_code(text, Language::kOther);
  for (const Assignment& assignment : code.analysis.commands.front().assignments) {
    if (is_custom_setting(assignment.name)) all.settings.insert(assignment.name.text);
  }
  return all;
}

}  // namespace pgbraid::sql
