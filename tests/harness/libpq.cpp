#include "harness/libpq.h"

#include <libpq-fe.h>

#include <stdexcept>

namespace pgbraid::test {
namespace {

using PqResult = std::unique_ptr<PGresult, void (*)(PGresult*)>;

PqResult must_execute(PGconn* connection, const std::string& sql) {
  if (PQstatus(connection) != CONNECTION_OK) throw std::runtime_error(PQerrorMessage(connection));
  PqResult result(PQexec(connection, sql.c_str()), PQclear);
  const auto status = PQresultStatus(result.get());
  if (status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK) return result;
  throw std::runtime_error(sql + ": " + PQerrorMessage(connection));
}

const char* cell_text(const PqResult& result, int row, int column) {
  return PQgetisnull(result.get(), row, column) != 0 ? "NULL"
                                                     : PQgetvalue(result.get(), row, column);
}

}  // namespace

std::vector<Table::Row> Table::where(const std::string& column, const std::string& value) const {
  std::vector<Row> found;
  for (const auto& row : rows) {
    if (row.at(column) == value) found.push_back(row);
  }
  return found;
}

std::string conninfo(int port, const std::string& more) {
  return "host=127.0.0.1 port=" + std::to_string(port) +
         " user=app dbname=test sslmode=disable gssencmode=disable connect_timeout=15 " + more;
}

Libpq::Libpq(const std::string& conninfo) : connection_(PQconnectdb(conninfo.c_str()), PQfinish) {
  PQsetNoticeProcessor(get(), [](void*, const char*) {}, nullptr);
}

bool Libpq::connected() const { return PQstatus(get()) == CONNECTION_OK; }

std::string Libpq::error() const { return PQerrorMessage(get()); }

Table Libpq::table(const std::string& sql) {
  const auto result = must_execute(get(), sql);
  Table table;
  table.rows.resize(static_cast<std::size_t>(PQntuples(result.get())));
  for (int column = 0; column < PQnfields(result.get()); ++column) {
    const auto& name = table.columns.emplace_back(PQfname(result.get(), column));
    int index = 0;
    for (auto& row : table.rows) row[name] = cell_text(result, index++, column);
  }
  return table;
}

std::string Libpq::sql(const std::string& sql) {
  const auto result = must_execute(get(), sql);
  std::string text;
  for (int row = 0; row < PQntuples(result.get()); ++row) {
    for (int column = 0; column < PQnfields(result.get()); ++column) {
      text.append(column == 0 ? "," : "|").append(cell_text(result, row, column));
    }
  }
  return text.erase(0, 1);
}

}  // namespace pgbraid::test
