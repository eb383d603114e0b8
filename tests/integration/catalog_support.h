#pragma once

#include <gtest/gtest.h>
#include <libpq-fe.h>

#include <stdexcept>
#include <utility>

#include "harness/harness.h"
#include "pgbraid/catalog/classifier.h"
#include "pgbraid/catalog/scan.h"
#include "unit/catalog/describe.h"

namespace pgbraid::test {

inline std::vector<catalog::Row> catalog_rows(Libpq& connection, const std::string& query,
                                              std::vector<const char*> values = {}) {
  const std::unique_ptr<PGresult, void (*)(PGresult*)> result(
      PQexecParams(connection.get(), query.c_str(), static_cast<int>(values.size()), nullptr,
                   values.data(), nullptr, nullptr, 0),
      PQclear);
  if (PQresultStatus(result.get()) != PGRES_TUPLES_OK) throw std::runtime_error(connection.error());
  std::vector<catalog::Row> rows(PQntuples(result.get()));
  int index = 0;
  for (catalog::Row& row : rows) {
    for (int column = 0; column < PQnfields(result.get()); ++column) {
      row.emplace_back();
      if (PQgetisnull(result.get(), index, column) == 0)
        row.back() = PQgetvalue(result.get(), index, column);
    }
    ++index;
  }
  return rows;
}

// The catalog module by itself, reading the shared server as the role `app`.
class CatalogFixture : public testing::Test {
 protected:
  using Case = std::pair<const char*, const char*>;

  // Runs one pass of the scan, and returns the number of rows that the server sent.
  std::size_t run_scan() {
    std::size_t rows = 0;
    for (scan_.begin(); !scan_.done();) {
      std::vector<std::vector<catalog::Row>> answers;
      app_.sql("BEGIN");
      for (const std::string& query : scan_.next_step())
        rows += answers.emplace_back(catalog_rows(app_, query)).size();
      app_.sql("COMMIT");
      const Result<> accepted = scan_.accept(answers);
      if (!accepted) throw std::runtime_error(accepted.error());
    }
    return rows;
  }

  catalog::Snapshot::Ref take_snapshot(const Strings& harmless = {}) {
    run_scan();
    return catalog::Snapshot::build(scan_.take_contents(), harmless);
  }

  static catalog::Verdict verdict_on(std::string_view text,
                                     const catalog::Snapshot::Ref& snapshot) {
    return *catalog::Classifier().classify(text, {}, snapshot.get());
  }

  // The server must accept each text too, unless it is meant to name something missing.
  void expect_verdicts(std::initializer_list<Case> cases,
                       std::string (*describe)(const catalog::Verdict&) = catalog::describe) {
    const auto snapshot = take_snapshot();
    for (const auto& [text, expected] : cases) {
      const catalog::Verdict verdict = verdict_on(text, snapshot);
      EXPECT_EQ(describe(verdict), expected) << text;
      if (verdict.kind == catalog::Class::kUnknown) continue;
      app_.sql(verdict.batchable ? "BEGIN READ ONLY" : "BEGIN");
      EXPECT_NO_THROW(app_.sql(text)) << text;
      app_.sql("ROLLBACK");
    }
  }

  Libpq connect(const std::string& user = "app") {
    return Libpq(conninfo(server_.port(),
                          "user=" + user + " dbname=test options=-cclient_min_messages=error"));
  }

  Postgres& server_ = Postgres::shared();
  Libpq app_ = connect();
  catalog::Scan scan_;
};

}  // namespace pgbraid::test
