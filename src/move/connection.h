#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct pg_conn;

namespace pgbraid::move {

// Ends the command. A move is a long sequence of statements, and the answer to nearly any failure
// is the same: stop, and leave the stored state for the next run. So this module alone throws,
// and run() turns that into a value.
class Failure : public std::runtime_error {
 public:
  explicit Failure(const std::string& why, std::string code = {})
      : std::runtime_error(why), code_(std::move(code)) {}

  // Whether a lock was not to be had in time, so that trying again may work.
  [[nodiscard]] bool is_lock_conflict() const { return code_ == "55P03" || code_ == "40P01"; }
  [[nodiscard]] bool is_bad_value() const { return code_.starts_with("22"); }

 private:
  std::string code_;
};

using Strings = std::vector<std::string>;
using Rows = std::vector<Strings>;  // NULL is empty.
using Keywords = std::vector<std::pair<std::string, std::string>>;

// A libpq connection to one shard, which prints values the same way on every server.
class Connection {
 public:
  Connection(std::string shard, const Keywords& keywords);

  [[nodiscard]] const std::string& shard() const { return shard_; }
  [[nodiscard]] int major_version() const;
  // The password that was given, or that libpq has found.
  [[nodiscard]] std::string password() const;

  // Gives the rows of the last statement. With parameters, there can be only one statement.
  Rows query(const std::string& sql, const Strings& parameters = {});
  // The first value of the first row, or "".
  std::string value(const std::string& sql, const Strings& parameters = {});
  std::int64_t number(const std::string& sql, const Strings& parameters = {});
  Strings column(const std::string& sql, const Strings& parameters = {});
  // The two halves of query(), so that several servers can work at once.
  void send(const std::string& sql, const Strings& parameters = {});
  Rows receive();

  // Runs DDL in a transaction that never keeps the application waiting for long: it gives up its
  // place in a lock's queue soon, and tries again.
  void alter(const std::string& sql);

  // Streams the rows of `select` into `table` on `target`, in constant memory. `on_row` is called
  // for each.
  void copy_to(Connection& target, const std::string& select, const std::string& table,
               const std::function<void()>& on_row = nullptr);

 private:
  [[nodiscard]] Failure failure(std::string_view message, std::string code = {}) const;

  std::string shard_;
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
};

// An array's text, to bind as a parameter.
[[nodiscard]] std::string array_of(const Strings& values);

}  // namespace pgbraid::move
