#include "connection.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <libpq-fe.h>

#include <thread>

#include "pgbraid/base/clock.h"
#include "pgbraid/base/text.h"
#include "pgbraid/config/text.h"

namespace pgbraid::move {
namespace {

using namespace std::chrono_literals;

// With row_security off, a policy that would hide rows is an error.
constexpr const char* kSessionSettings = R"(
SET search_path = pg_catalog, pg_temp; SET row_security = off; SET client_min_messages = error;
SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0;
SET default_transaction_isolation = 'read committed'; SET default_transaction_read_only = off;
SET DateStyle = ISO; SET IntervalStyle = postgres; SET TimeZone = UTC; SET lc_monetary = 'C';
SET extra_float_digits = 3; SET bytea_output = hex; SET xmloption = content;
SELECT set_config(name, 'on', false) FROM pg_settings
 WHERE name = 'synchronous_commit' AND setting <> 'remote_apply';
SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES
  ('idle_session_timeout', '0'), ('transaction_timeout', '0'), ('jit', 'off'),
  ('client_connection_check_interval', '500'), ('tcp_keepalives_idle', '10'),
  ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '3')) v (name, value) USING (name))";

constexpr Duration kDdlPatience = 60s;
// In milliseconds. On a busy table, the wait must outlast the transactions that are under way.
constexpr int kFirstLockWait = 20;
constexpr int kLongestLockWait = 200;
constexpr Duration kDdlRest = 100ms;
constexpr std::size_t kCopyChunk = std::size_t{64} << 10;

std::string one_line(std::string_view message) {
  return fmt::format("{}", fmt::join(config::split(config::trim(message), '\n'), " "));
}

}  // namespace

Connection::Connection(std::string shard, const Keywords& keywords)
    : shard_(std::move(shard)), connection_(nullptr, PQfinish) {
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : keywords) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  keys.push_back(nullptr);
  values.push_back(nullptr);
  connection_.reset(PQconnectdbParams(keys.data(), values.data(), 0));
  if (PQstatus(connection_.get()) != CONNECTION_OK)
    throw failure(PQerrorMessage(connection_.get()));
  query(kSessionSettings);
}

int Connection::major_version() const { return PQserverVersion(connection_.get()) / 10'000; }

std::string Connection::password() const { return PQpass(connection_.get()); }

Failure Connection::failure(std::string_view message, std::string code) const {
  return Failure(fmt::format("shard {}: {}", shard_, one_line(message)), std::move(code));
}

void Connection::send(const std::string& sql, const Strings& parameters) {
  std::vector<const char*> values;
  for (const std::string& parameter : parameters) values.push_back(parameter.c_str());
  const int sent = values.empty() ? PQsendQuery(connection_.get(), sql.c_str())
                                  : PQsendQueryParams(connection_.get(), sql.c_str(),
                                                      static_cast<int>(values.size()), nullptr,
                                                      values.data(), nullptr, nullptr, 0);
  if (sent == 0) throw failure(PQerrorMessage(connection_.get()));
}

// It also returns at the start of a COPY.
Rows Connection::receive() {
  Rows rows;
  std::optional<std::pair<std::string, std::string>> error;  // The first message, and its code.
  while (const std::unique_ptr<PGresult, decltype(&PQclear)> result{PQgetResult(connection_.get()),
                                                                    PQclear}) {
    const ExecStatusType status = PQresultStatus(result.get());
    if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT) break;
    if (status == PGRES_FATAL_ERROR && !error) {
      const char* code = PQresultErrorField(result.get(), PG_DIAG_SQLSTATE);
      error.emplace(PQresultErrorMessage(result.get()), code == nullptr ? "" : code);
    }
    rows.clear();
    for (int row = 0; row < PQntuples(result.get()); ++row) {
      Strings& values = rows.emplace_back();
      for (int field = 0; field < PQnfields(result.get()); ++field)
        values.emplace_back(PQgetvalue(result.get(), row, field));
    }
  }
  if (error) throw failure(error->first, error->second);
  return rows;
}

Rows Connection::query(const std::string& sql, const Strings& parameters) {
  send(sql, parameters);
  return receive();
}

std::string Connection::value(const std::string& sql, const Strings& parameters) {
  const Strings values = column(sql, parameters);
  return values.empty() ? "" : values.front();
}

std::int64_t Connection::number(const std::string& sql, const Strings& parameters) {
  return parse_integer<std::int64_t>(value(sql, parameters)).value_or(0);
}

Strings Connection::column(const std::string& sql, const Strings& parameters) {
  Strings values;
  for (Strings& row : query(sql, parameters)) values.push_back(std::move(row.at(0)));
  return values;
}

// Autovacuum gives way only to a lock that has been awaited for deadlock_timeout.
void Connection::alter(const std::string& sql) {
  const Time deadline = Clock::now() + kDdlPatience;
  for (int wait = kFirstLockWait;; wait = std::min(wait + kFirstLockWait / 2, kLongestLockWait)) {
    try {
      query(fmt::format(
          "SET LOCAL lock_timeout = {}; SELECT set_config('deadlock_timeout', '10', true) "
          "WHERE has_parameter_privilege('deadlock_timeout', 'SET'); {}",
          wait, sql));
      return;
    } catch (const Failure& error) {
      if (!error.is_lock_conflict()) throw;
      if (Clock::now() > deadline)
        throw failure("a long transaction has kept its lock for a minute, in the way of: " + sql);
    }
    std::this_thread::sleep_for(kDdlRest);
  }
}

void Connection::copy_to(Connection& target, const std::string& select, const std::string& table,
                         const std::function<void()>& on_row) {
  PGconn* const to = target.connection_.get();
  target.query(fmt::format("COPY {} FROM STDIN", table));
  query(fmt::format("COPY ({}) TO STDOUT", select));
  std::string chunk;
  const auto flush = [&] {
    if (PQputCopyData(to, chunk.data(), static_cast<int>(chunk.size())) != 1)
      throw target.failure(PQerrorMessage(to));
    chunk.clear();
  };
  char* row = nullptr;
  for (int size = 0; (size = PQgetCopyData(connection_.get(), &row, 0)) > 0;) {
    chunk.append(row, static_cast<std::size_t>(size));
    PQfreemem(row);
    if (chunk.size() >= kCopyChunk) flush();
    if (on_row) on_row();
  }
  receive();  // It throws if the rows ended early.
  flush();
  if (PQputCopyEnd(to, nullptr) != 1) throw target.failure(PQerrorMessage(to));
  target.receive();
}

std::string array_of(const Strings& values) {
  Strings elements;
  for (const std::string& value : values)
    elements.push_back('"' + absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}}) + '"');
  return fmt::format("{{{}}}", fmt::join(elements, ","));
}

}  // namespace pgbraid::move
