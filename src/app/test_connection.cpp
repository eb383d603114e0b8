#include "test_connection.h"

#include <algorithm>

#include "pgbraid/config/server_tls.h"
#include "pgbraid/config/text.h"

namespace pgbraid::app {

TestConnection::TestConnection(const config::Settings& settings, const config::Database& database,
                               const config::Endpoint& endpoint, const StoredLogin& login) {
  const config::ServerTls tls = config::server_tls(settings, database);
  // Left unset, these would be looked for under the placement of whoever runs the check.
  const auto file = [](const std::string& path) { return path.empty() ? "/nonexistent" : path; };
  const bool verifies = tls.sslmode >= config::SslMode::kVerifyCa;
  const std::string system_roots = "/etc/ssl/certs/ca-certificates.crt";
  const std::string& roots = tls.ca_file.empty() ? system_roots : tls.ca_file;
  const std::pair<const char*, std::string> parameters[] = {
      {"host", endpoint.host},
      {"port", std::to_string(endpoint.port)},
      {"dbname", database.dbname},
      {"user", login.user},
      {"password", login.password},
      {"passfile", file("")},
      {"sslmode", std::string(config::name_of(tls.sslmode))},
      {"sslrootcert", file(verifies ? roots : "")},
      {"sslcert", file(tls.cert_file)},
      {"sslkey", file(tls.key_file)},
      {"gssencmode", "disable"},
      {"connect_timeout", "5"},
      {"application_name", "pgbraid check"}};
  for (const auto& [key, value] : parameters) {
    keys_.push_back(key);
    values_.push_back(value);
  }
  keys_.push_back(nullptr);
}

std::vector<const char*> TestConnection::values() const {
  std::vector<const char*> texts(keys_.size());
  for (std::size_t i = 0; i < values_.size(); ++i) texts[i] = values_[i].c_str();
  return texts;
}

bool TestConnection::answers() const {
  return PQpingParams(keys_.data(), values().data(), 0) == PQPING_OK;
}

Result<> TestConnection::connect() {
  connection_.reset(PQconnectdbParams(keys_.data(), values().data(), 0));
  if (PQstatus(connection_.get()) != CONNECTION_OK) return fail(last_error());
  return {};
}

Result<TestConnection::Rows> TestConnection::rows(const std::string& sql, const char* parameter) {
  PGconn* connection = connection_.get();
  const std::unique_ptr<PGresult, decltype(&PQclear)> result(
      parameter == nullptr
          ? PQexec(connection, sql.c_str())
          : PQexecParams(connection, sql.c_str(), 1, nullptr, &parameter, nullptr, nullptr, 0),
      PQclear);
  if (PQresultStatus(result.get()) == PGRES_FATAL_ERROR) return fail(last_error());
  Rows all;
  for (int row = 0; row < PQntuples(result.get()); ++row) {
    auto& cells = all.emplace_back();
    for (int column = 0; column < PQnfields(result.get()); ++column)
      cells.emplace_back(PQgetvalue(result.get(), row, column));
  }
  return all;
}

Result<std::string> TestConnection::query(const std::string& sql, const char* parameter) {
  return rows(sql, parameter).map([](const Rows& all) {
    return all.empty() || all.front().empty() ? std::string() : all.front().front();
  });
}

// libpq gives a line for each attempt: each address of a name, with TLS and without. The attempt
// that got furthest has the real cause.
std::string TestConnection::last_error() const {
  const auto progress = [](std::string_view line) {
    if (line.find("FATAL:") == std::string_view::npos) return 0;
    return line.find("pg_hba.conf") == std::string_view::npos ? 2 : 1;
  };
  const auto lines = config::split(config::trim(PQerrorMessage(connection_.get())), '\n');
  std::string_view line = *std::max_element(
      lines.begin(), lines.end(), [&](auto a, auto b) { return progress(a) < progress(b); });
  // The report has already said which server this is.
  constexpr std::string_view kLead = "failed: ";
  const std::size_t lead = line.find(kLead);
  if (line.starts_with("connection to server") && lead != std::string_view::npos) {
    line.remove_prefix(lead + kLead.size());
  }
  return std::string(line);
}

}  // namespace pgbraid::app
