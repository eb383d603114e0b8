#include "codeless_ddl.h"

namespace pgbraid::sql {
namespace {

bool take_plain_name(Cursor& cursor) { return cursor.take_if(cursor.token().is_name()); }

bool take_table_name(Cursor& cursor) {
  cursor.take("only");
  return take_plain_name(cursor) && (!cursor.take('.') || take_plain_name(cursor));
}

bool take_numeral(Cursor& cursor) {
  return cursor.take_if(cursor.token().kind == Token::Kind::kNumber);
}

bool take_constant(Cursor& cursor) {
  return take_numeral(cursor) || cursor.take_if(cursor.token().kind == Token::Kind::kString) ||
         cursor.take_any("true false null");
}

// The serial types are left out, as they make a sequence and a default that draws from it.
bool take_builtin_type(Cursor& cursor) {
  if (!cursor.take("double precision") && !cursor.take("character varying") &&
      !cursor.take_any("bigint bool boolean bytea date decimal float inet int int2 int4 int8 "
                       "integer interval json jsonb numeric real smallint text time timestamp "
                       "timestamptz uuid varchar")) {
    return false;
  }
  if (cursor.take('(')) {
    while (take_numeral(cursor) && cursor.take(',')) continue;
    if (!cursor.take(')')) return false;
  }
  if (!cursor.take("with time zone")) cursor.take("without time zone");
  return !cursor.take('[') || cursor.take(']');
}

bool take_new_column(Cursor& cursor) {
  cursor.take("column");
  cursor.take("if not exists");
  if (!take_plain_name(cursor) || !take_builtin_type(cursor)) return false;
  while (true) {
    if (cursor.take("default")) {
      if (!take_constant(cursor)) return false;
    } else if (!cursor.take("not null") && !cursor.take("null")) {
      return true;
    }
  }
}

bool take_column_change(Cursor& cursor) {
  cursor.take("column");
  if (!take_plain_name(cursor)) return false;
  if (cursor.take("set default")) return take_constant(cursor);
  return cursor.take("drop default") || cursor.take("set not null") || cursor.take("drop not null");
}

// What is dropped only leaves a snapshot more cautious than it need be.
bool take_dropped_part(Cursor& cursor) {
  cursor.take_any("column constraint");
  cursor.take("if exists");
  if (!take_plain_name(cursor)) return false;
  cursor.take_any("cascade restrict");
  return true;
}

bool take_table_action(Cursor& cursor) {
  if (cursor.take("add")) return take_new_column(cursor);
  if (cursor.take("alter")) return take_column_change(cursor);
  if (cursor.take("drop")) return take_dropped_part(cursor);
  return cursor.take("validate constraint") && take_plain_name(cursor);
}

bool take_table_actions(Cursor& cursor) {
  cursor.take("if exists");
  bool taken = take_table_name(cursor) && take_table_action(cursor);
  while (taken && cursor.take(',')) taken = take_table_action(cursor);
  return taken;
}

bool take_plain_index(Cursor& cursor) {
  cursor.take("concurrently");
  cursor.take("if not exists");
  if (!cursor.token().is("on")) take_plain_name(cursor);
  if (!cursor.take("on") || !take_table_name(cursor)) return false;
  cursor.take("using btree");
  if (!cursor.take('(')) return false;
  while (take_plain_name(cursor)) {
    cursor.take_any("asc desc");
    if (!cursor.take(',')) break;
  }
  return cursor.take(')');
}

}  // namespace

bool is_codeless_ddl(Cursor cursor) {
  const bool taken = cursor.take("alter table")
                         ? take_table_actions(cursor)
                         : cursor.take("create index") && take_plain_index(cursor);
  return taken && cursor.at_end();
}

}  // namespace pgbraid::sql
