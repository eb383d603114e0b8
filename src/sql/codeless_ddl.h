#pragma once

#include "cursor.h"

namespace pgbraid::sql {

// Whether the statement at the cursor is one of the everyday steps of a migration that cannot
// attach code to a table: it adds a column of a built-in type, drops a column or a constraint, sets
// a constant default or NOT NULL, or makes an index of plain columns. When in doubt it is false.
[[nodiscard]] bool is_codeless_ddl(Cursor cursor);

}  // namespace pgbraid::sql
