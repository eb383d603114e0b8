#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/sql/references.h"
#include "pgbraid/sql/transaction_use.h"

namespace pgbraid::sql {

enum class RoutineLanguage : std::uint8_t { kSql, kPlpgsql, kOther };

// What the body of a function or procedure says by itself.
struct Routine {
  // Whether all the SQL that it can run has been read, and none of it may leave session state.
  // Otherwise the fields below hold what could be gleaned, from its strings too.
  [[nodiscard]] bool understood() const { return obstacle.empty(); }

  std::string obstacle;  // The first statement that is not understood.
  References references;
  Effects effects = 0;
  TransactionUse use;
  // The settings that it assigns. An empty name stands for one that it computes.
  std::vector<std::string> settings;
  // Whether it has a constant whose value may depend on the settings under which it is first run.
  bool has_fragile_constant = false;
};

[[nodiscard]] Routine read_routine(std::string_view body, RoutineLanguage language);

}  // namespace pgbraid::sql
