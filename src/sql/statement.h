#pragma once

#include <string>
#include <vector>

#include "cursor.h"
#include "pgbraid/sql/references.h"

namespace pgbraid::sql {

// The body of a DO or a function, or a string that it may execute, queued for analysis.
struct Block {
  std::string text;
  Language language = Language::kSql;
};

// Reads the statement at `cursor` to its end, adding to `reading`. The body of a DO goes to
// `blocks`. The effects of the command's assignments are left to the caller.
[[nodiscard]] Command read_statement(Cursor& cursor, Reading& reading, std::vector<Block>& blocks);

}  // namespace pgbraid::sql
