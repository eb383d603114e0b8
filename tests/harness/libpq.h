#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

struct pg_conn;

namespace pgbraid::test {

// A result by column name; a null is "NULL".
struct Table {
  using Row = std::map<std::string, std::string>;

  std::vector<std::string> columns;
  std::vector<Row> rows;

  // The rows in which `column` has `value`.
  [[nodiscard]] std::vector<Row> where(const std::string& column, const std::string& value) const;
};

// A connection string for 127.0.0.1. Keywords in `more` override the rest.
[[nodiscard]] std::string conninfo(int port, const std::string& more = {});

// A libpq connection, for passwords, TLS and results by column name.
class Libpq {
 public:
  explicit Libpq(const std::string& conninfo);

  [[nodiscard]] bool connected() const;
  [[nodiscard]] std::string error() const;
  // These throw on an error. sql() gives columns joined by '|' and rows by ','.
  Table table(const std::string& sql);
  std::string sql(const std::string& sql);

  [[nodiscard]] pg_conn* get() const { return connection_.get(); }

 private:
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
};

}  // namespace pgbraid::test
