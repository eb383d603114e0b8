#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/result.h"
#include "pgbraid/sql/transaction_use.h"

namespace pgbraid::sql {

// One statement or expression of a function's body, rewritten as a client would send it.
struct BodyStatement {
  enum class Role : std::uint8_t {
    kOrdinary,
    kMessage,    // The arguments of RAISE.
    kNewColumn,  // A value assigned to a column of NEW.
  };

  std::string text;
  Role role = Role::kOrdinary;
};

struct Body {
  std::vector<BodyStatement> statements;
  TransactionUse use;  // Of the procedural statements, which are not among those above.
};

// These take a body apart into all the SQL that it can run. They fail, with the text at fault, on
// dynamic SQL, transaction control, DDL and whatever else they do not know.
[[nodiscard]] Result<Body> split_plpgsql(std::string_view body);
[[nodiscard]] Result<Body> split_sql(std::string_view body);

}  // namespace pgbraid::sql
