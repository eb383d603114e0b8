#include "checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "check_queries.h"
#include "pgbraid/config/text.h"
#include "pgbraid/sql/quote.h"
#include "replication.h"
#include "sequences.h"

namespace pgbraid::move {
namespace {

constexpr int kRowFilterVersion = 15;

// A row of check_queries::kIdentities.
struct Identity {
  explicit Identity(const Strings& row)
      : name(row[0]),
        table(row[1]),
        has_rows(row[2] == "t"),
        columns(row[3]),
        primary_key(row[4]),
        index_name(row[5]),
        has_generated(row[6] == "t") {}

  [[nodiscard]] bool full() const { return columns == "*"; }
  [[nodiscard]] bool covers(std::string_view others) const {
    const auto own = config::split(columns, ',');
    return full() || std::ranges::all_of(config::split(others, ','), [&](std::string_view column) {
             return !column.empty() && std::ranges::count(own, column) > 0;
           });
  }

  std::string name, table;
  bool has_rows;
  std::string columns, primary_key, index_name;
  bool has_generated;
};

// Gives a row of the keys that `select` finds on `from` for which `test` holds on `to`, or "". The
// test is a join clause that follows the table of those keys.
std::string find_among_keys(Connection& from, const std::string& select, Connection& to,
                            const std::string& test) {
  to.query(fmt::format("BEGIN; CREATE TEMP TABLE keys AS {} WITH NO DATA", select));
  from.copy_to(to, select, "pg_temp.keys");
  std::string found = to.value(
      fmt::format("ANALYZE pg_temp.keys; SELECT keys::text FROM pg_temp.keys {} LIMIT 1", test));
  to.query("ROLLBACK");
  return found;
}

}  // namespace

Checks::Checks(Shards& shards, const Move& move, Report& report)
    : shards_(shards),
      move_(move),
      report_(report),
      source_(shards.at(move.source)),
      target_(shards.at(move.target)) {}

void Checks::problem(const std::string& what, const std::string& fix) {
  ++problems_;
  report_.line("problem", what);
  report_.line("  fix", fix);
}

void Checks::problems_from(Connection& shard, const std::string& sql, const Strings& parameters) {
  for (const Strings& row : shard.query(sql, parameters))
    problem(fmt::format("shard {}: {}", shard.shard(), row[0]), row[1]);
}

// Each stage relies on those before it, but as much as can be is reported at once.
int Checks::run(bool copied) {
  for (Connection* shard : std::set{&source_, &target_, &shards_.home()}) {
    if (shard->major_version() >= kRowFilterVersion) continue;
    problem(fmt::format("shard {} runs PostgreSQL {}", shard->shard(), shard->major_version()),
            "upgrade it to PostgreSQL 15 or later, which has row filters");
  }
  if (problems_ > 0) return problems_;
  check_servers(copied);

  const config::Database& database = shards_.database();
  tables_ = tenant_tables(source_, database, move_.tenants);
  if (tables_.empty() && database.tenant_column.empty()) {
    problem(
        fmt::format("shard {} has no table in schema {:?}", move_.source, move_.tenants.front()),
        "name the tenant as its schema is named");
  } else if (tables_.empty()) {
    problem(fmt::format("shard {} has no table with the column {:?}", move_.source,
                        database.tenant_column),
            "correct tenant_column=");
  }
  problems_from(source_, check_queries::kOwners, {names_of(tables_)});
  const int about_rights = problems_;
  check_schemas();
  const bool alike = problems_ == about_rights;
  problems_from(source_, check_queries::kSourceTables, {names_of(tables_), database.tenant_column});
  if (!alike) return problems_;
  check_replica_identities();
  problems_from(target_, check_queries::kOwners, {names_of(tables_)});
  problems_from(target_, check_queries::kTargetTriggers, {names_of(tables_)});
  if (about_rights > 0 || copied) return problems_;

  check_route();
  const Sequences sequences(source_, target_, tables_);
  for (const std::string& name : sequences.missing())
    problem(fmt::format("shard {} has no sequence {}", move_.target, name), "create it there");
  if (const Strings names = sequences.colliding(); !names.empty()) {
    report_.line("warning",
                 fmt::format("both shards can draw the same keys from {}; on {} they will leap "
                             "ahead. `pgbraid check` prints the SQL that interleaves them",
                             fmt::join(names, ", "), move_.target));
  }
  if (!database.home_tables.empty() && &source_ == &shards_.home()) {
    report_.line(
        "warning",
        fmt::format("on {}, a transaction that uses both home_tables ({}) and the tenant's "
                    "own tables will be refused",
                    move_.target, fmt::join(database.home_tables, ", ")));
  }
  for (const Table& table : tables_) check_rows(table);
  if (rows_ == 0) check_other_shards();
  report_.line("size", fmt::format("{} rows, about {}, in {} table{}", rows_,
                                   source_.value("SELECT pg_size_pretty($1::int8)",
                                                 {std::to_string(bytes_)}),
                                   tables_.size(), tables_.size() == 1 ? "" : "s"));
  return problems_;
}

void Checks::check_servers(bool copied) {
  for (const auto& [shard, side] : {std::pair{&source_, "source"}, std::pair{&target_, "target"}}) {
    problems_from(*shard, check_queries::kRights, {side});
    problems_from(*shard, check_queries::kSettings, {side, copied ? "f" : "t"});
  }
  if (Connection& home = shards_.home(); &home != &source_ && &home != &target_)
    problems_from(home, check_queries::kRights, {"home"});
  const std::string encoding = source_.value("SHOW server_encoding");
  if (encoding != target_.value("SHOW server_encoding")) {
    problem(fmt::format("shards {} and {} have different encodings", move_.source, move_.target),
            fmt::format("create the database of {} with ENCODING '{}'", move_.target, encoding));
  }
}

void Checks::check_route() {
  const std::string error = Replication(shards_, move_).connection_error();
  if (error.empty()) return;
  problem(error, fmt::format("give {0} a host= that the server of {1} can reach too, and admit "
                             "replication_user from there in the pg_hba.conf of {0}",
                             move_.source, move_.target));
}

// With a file that is not the poolers', the move would copy nothing from the wrong shard, and then
// send the tenant away from its rows. A shard that the tenant has left may still have old ones.
void Checks::check_other_shards() {
  for (const config::Shard& other : shards_.database().shards) {
    if (other.name == move_.source || other.name == move_.target) continue;
    Connection& shard = shards_.at(other.name);
    if (stored_placements(shard).contains(move_.tenants.front())) continue;
    for (const Table& table : tenant_tables(shard, shards_.database(), move_.tenants)) {
      if (shard.query(fmt::format("SELECT FROM {} LIMIT 1", table.rows())).empty()) continue;
      return problem(
          fmt::format("this file has the tenant on {}, where it has no rows, but {} has some in {}",
                      move_.source, other.name, table.name),
          "give the file that the poolers run on");
    }
  }
}

void Checks::check_schemas() {
  for (const Table& table : tables_) {
    const Strings wanted = source_.column(check_queries::kColumns, {table.name});
    const Strings found = target_.column(check_queries::kColumns, {table.name});
    if (found.empty()) {
      problem(
          fmt::format("shard {} has no table {}", move_.target, table.name),
          fmt::format("run the migrations there, or give it the output of: pg_dump "
                      "--schema-only {} of shard {}",
                      table.column.empty() ? "--schema=" + table.schema : "--table=" + table.name,
                      move_.source));
      continue;
    }
    const auto compare = [&](const Strings& these, const Strings& those,
                             const std::string& lacker) {
      for (const std::string& column : these) {
        if (std::ranges::count(those, column) > 0) continue;
        problem(fmt::format("shard {}: {} has no column {}", lacker, table.name, column),
                fmt::format("run the same migrations on {} and {}", move_.source, move_.target));
      }
    };
    compare(wanted, found, move_.target);
    compare(found, wanted, move_.source);
  }
}

// Publishing a table whose identity lacks the filter's column would make the source refuse every
// tenant's updates.
void Checks::check_replica_identities() {
  std::map<std::string, Identity> sent;
  std::set<std::string> faulty;
  for (const Strings& row : source_.query(check_queries::kIdentities, {names_of(tables_)})) {
    const Identity part(row);
    if (part.name == part.table) sent.emplace(part.name, part);
    const std::string& column = tables_.front().column;
    // From PostgreSQL 18 on, FULL takes in generated columns, which are not published.
    const bool full_fails = part.has_generated && source_.major_version() >= 18;
    const bool needs_column = part.has_rows && !column.empty();
    if (part.full() ? !full_fails : needs_column ? part.covers(column) : !part.columns.empty())
      continue;
    faulty.insert(part.table);
    std::string fix = fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL;", part.name);
    if (full_fails) {
      fix = fmt::format(
          "CREATE UNIQUE INDEX {0} ON {1} ({2}{3}{4}); ALTER TABLE {1} REPLICA IDENTITY USING "
          "INDEX {0};",
          part.index_name, part.name, column, column.empty() ? "" : ", ",
          part.primary_key.empty() ? "<its key>" : part.primary_key);
    }
    const std::string lack = part.full()    ? "has generated columns"
                             : needs_column ? "lacks " + column
                                            : "is missing";
    problem(fmt::format("shard {}: the replica identity of {} {}", move_.source, part.name, lack),
            fix);
  }
  for (const Strings& row : target_.query(check_queries::kIdentities, {names_of(tables_)})) {
    const Identity part(row);
    const std::string& key = part.full() || part.columns.empty() ? part.primary_key : part.columns;
    if (faulty.contains(part.table) || sent.at(part.table).covers(key)) continue;
    problem(
        fmt::format("shard {}: {} has no key within the replica identity that {} sends",
                    move_.target, part.name, move_.source),
        fmt::format("give it the same primary key and replica identity as on {}", move_.source));
  }
}

void Checks::check_rows(const Table& table) {
  const std::int64_t rows = source_.number("SELECT count(*) FROM " + table.rows());
  const std::int64_t bytes =
      source_.number(check_queries::kBytes, {table.name, std::to_string(rows)});
  rows_ += rows;
  bytes_ += bytes;
  report_.line("table", fmt::format("{}: {} rows, about {}", table.name, rows,
                                    source_.value("SELECT pg_size_pretty($1::int8)",
                                                  {std::to_string(bytes)})));
  if (!target_.query(fmt::format("SELECT FROM {} LIMIT 1", table.rows())).empty()) {
    return problem(
        fmt::format("shard {}: {} already has rows of the tenant", move_.target, table.name),
        fmt::format("if an earlier move left them, run that move with --purge; otherwise, if they "
                    "are not needed: DELETE FROM {};",
                    table.rows()));
  }
  if (rows == 0) return;
  if (!table.column.empty()) check_unique_keys(table, rows);
  check_referenced_rows(table);
}

// The side that has fewer rows sends its keys to the other.
void Checks::check_unique_keys(const Table& table, std::int64_t rows) {
  const std::int64_t others = target_.number(
      fmt::format("SELECT count(*) FROM (SELECT FROM {} LIMIT {}) t", table.only(), rows));
  if (others == 0) return;
  for (const Strings& key :
       target_.query(check_queries::kSharedKeys, {table.name, shards_.database().tenant_column})) {
    const std::string moving =
        fmt::format("SELECT {} FROM {} AND {}", key[1], table.rows(), key[2]);
    const std::string present =
        fmt::format("SELECT {} FROM {} WHERE {}", key[1], table.only(), key[2]);
    const std::string clash =
        others < rows
            ? find_among_keys(target_, present, source_, "NATURAL JOIN (" + moving + ") t")
            : find_among_keys(source_, moving, target_, "NATURAL JOIN (" + present + ") t");
    if (clash.empty()) continue;
    problem(fmt::format("shard {}: the key {} of {} is taken in {}", move_.target, clash,
                        table.name, key[0]),
            fmt::format("renumber the rows that collide, or add {} to that key on every shard",
                        table.column));
  }
}

void Checks::check_referenced_rows(const Table& table) {
  for (const Strings& key :
       source_.query(check_queries::kSharedParents, {names_of(tables_), table.name})) {
    const bool exists = target_.value("SELECT to_regclass($1) IS NOT NULL", {key[0]}) == "t";
    const std::string absent =
        !exists
            ? ""
            : find_among_keys(
                  source_,
                  fmt::format("SELECT DISTINCT {} FROM {} AND {}", key[1], table.rows(), key[3]),
                  target_,
                  fmt::format("NATURAL LEFT JOIN (SELECT {}, 1 AS found FROM {}) t WHERE found "
                              "IS NULL",
                              key[2], key[0]));
    if (absent.empty()) continue;
    problem(fmt::format("shard {}: {} lacks the row {}, to which the tenant's rows in {} refer",
                        move_.target, key[0], absent, table.name),
            fmt::format("copy the rows of {} to {}; a move leaves shared tables alone", key[0],
                        move_.target));
  }
}

}  // namespace pgbraid::move
