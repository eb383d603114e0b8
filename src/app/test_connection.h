#pragma once

#include <libpq-fe.h>

#include <memory>
#include <string>
#include <vector>

#include "pgbraid/base/result.h"
#include "pgbraid/config/snapshot.h"

namespace pgbraid::app {

struct StoredLogin {
  std::string user;
  std::string password;
};

// A libpq connection made as the pooler would make it. Errors are libpq's, on one line.
class TestConnection {
 public:
  TestConnection(const config::Settings& settings, const config::Database& database,
                 const config::Endpoint& endpoint, const StoredLogin& login);

  // Whether a server is accepting connections. It needs no valid account.
  [[nodiscard]] bool answers() const;
  [[nodiscard]] Result<> connect();
  // A NULL is "".
  using Rows = std::vector<std::vector<std::string>>;
  [[nodiscard]] Result<Rows> rows(const std::string& sql, const char* parameter = nullptr);
  // The first value of the first row, or "".
  [[nodiscard]] Result<std::string> query(const std::string& sql, const char* parameter = nullptr);

 private:
  [[nodiscard]] std::vector<const char*> values() const;
  [[nodiscard]] std::string last_error() const;

  std::vector<const char*> keys_;  // Ends with a null.
  std::vector<std::string> values_;
  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_{nullptr, PQfinish};
};

}  // namespace pgbraid::app
