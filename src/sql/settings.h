#pragma once

#include "cursor.h"
#include "pgbraid/sql/analysis.h"

namespace pgbraid::sql {

// These readers start just past SET or RESET, and fill in the verb and the assignments. They return
// any effect beyond those of the assignments.
Effects read_set(Cursor& cursor, Command& command);
Effects read_reset(Cursor& cursor, Command& command);

// The argument of a call that starts at `cursor`, if it is nothing but a literal or a parameter.
[[nodiscard]] Operand text_argument(Cursor cursor);
[[nodiscard]] bool is_true_argument(Cursor cursor);
[[nodiscard]] bool is_false_argument(Cursor cursor);

// Fills in the verb, name and `plain` if the statement at `cursor` is a Verb::kSetConfig.
void match_set_config(Cursor cursor, Command& command);

// Whether the name needs no quotes.
[[nodiscard]] bool is_plain_name(const std::string& name);

}  // namespace pgbraid::sql
