#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "pgbraid/catalog/verdict.h"

namespace pgbraid::session {

// Follows what the DDL of one visit changes in the catalog.
class DdlTracker {
 public:
  // Adds a statement that is about to run.
  void note(const catalog::Verdict& verdict) {
    if (verdict.redefinitions) add(*verdict.redefinitions);
    other_notices_ |= !verdict.redefinitions && verdict.runs_code;
  }
  // Takes the body of a NoticeResponse to one of those statements.
  void on_notice(std::string_view body);
  // Null if there has been no DDL, or the server has skipped it all.
  [[nodiscard]] const sql::Redefinitions* redefined() const;

 private:
  void add(const sql::Redefinitions& redefinitions);

  std::unique_ptr<sql::Redefinitions> redefined_;  // Null until there is DDL.
  std::uint64_t skipped_ = 0;
  bool other_notices_ = false;  // Another statement's notices could pass for those of the DDL.
};

}  // namespace pgbraid::session
