#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "journal.h"
#include "report.h"
#include "shards.h"
#include "tables.h"

namespace pgbraid::move {

// What is checked before a move changes anything. Each problem is reported with its fix.
class Checks {
 public:
  Checks(Shards& shards, const Move& move, Report& report);

  // Returns the number of problems. Once the rows are `copied`, those about rows no longer apply.
  [[nodiscard]] int run(bool copied);
  // How many rows there are to copy.
  [[nodiscard]] std::int64_t rows() const { return rows_; }

 private:
  void problem(const std::string& what, const std::string& fix);
  // Reports each row of a query that gives problems and their fixes.
  void problems_from(Connection& shard, const std::string& sql, const Strings& parameters = {});

  void check_servers(bool copied);
  void check_route();
  void check_other_shards();
  void check_schemas();
  void check_replica_identities();
  void check_rows(const Table& table);
  void check_unique_keys(const Table& table, std::int64_t rows);
  void check_referenced_rows(const Table& table);

  Shards& shards_;
  const Move& move_;
  Report& report_;
  Connection& source_;
  Connection& target_;
  Tables tables_;
  int problems_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t bytes_ = 0;
};

}  // namespace pgbraid::move
