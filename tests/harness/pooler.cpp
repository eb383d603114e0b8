#include "harness/pooler.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <csignal>
#include <fstream>
#include <iostream>
#include <sstream>
#include <stdexcept>

namespace pgbraid::test {
namespace {

std::string with_directory(std::string text, const std::string& directory) {
  constexpr std::string_view kMark = "{dir}";
  for (auto at = text.find(kMark); at != std::string::npos; at = text.find(kMark, at)) {
    text.replace(at, kMark.size(), directory);
  }
  return text;
}

}  // namespace

Pooler::Pooler(PoolerOptions options) : options_(std::move(options)) {
  if (options_.server_port == 0) options_.server_port = Postgres::shared().port();
  if (options_.program.empty()) options_.program = program();
  rewrite();
  start();
}

void Pooler::crash_and_restart() {
  process_->signal(SIGKILL);
  process_->wait();
  start();
}

void Pooler::start() {
  process_ = std::make_unique<Process>(
      Command{{options_.program, directory_ / "pgbraid.ini"}, options_.environment},
      directory_ / "log");
  // The socket is looked for in the kernel's table, as a trial connection would count as a client.
  const auto listening = fmt::format(":{:04X} 00000000:0000 0A", port());
  await("pgbraid to listen", [&] {
    if (!process_->running()) throw std::runtime_error(program() + " did not start:\n" + log());
    std::ifstream table("/proc/net/tcp");
    // Listening sockets come first, and the rest can be many.
    std::string line;
    std::getline(table, line);
    while (std::getline(table, line) && contains(line, " 0A ")) {
      if (contains(line, listening)) return true;
    }
    return false;
  });
}

Pooler::~Pooler() {
  EXPECT_EQ(process_->quit().value_or(-1), 0) << "pgbraid did not exit cleanly";
  const auto text = log();
  EXPECT_FALSE(contains(text, "Sanitizer") || contains(text, "runtime error:"));
  if (testing::Test::HasFailure() || std::uncaught_exceptions() > 0) {
    constexpr std::size_t kTail = 12'000;
    std::cout << "pgbraid's log:\n" << text.substr(std::max(text.size(), kTail) - kTail);
  }
}

std::string Pooler::program() { return environment("PGBRAID_BIN", PGBRAID_BUILD_DIR "/pgbraid"); }

std::string Pooler::log() const { return read_file(directory_ / "log"); }

void Pooler::await_log(std::string_view text) const {
  await(text, [&] { return contains(log(), text); });
}

Table Pooler::console(const std::string& command) {
  return Libpq(conninfo(port(), "dbname=pgbouncer user=postgres password=postgres sslmode=allow"))
      .table(command);
}

int Pooler::pools(const std::string& column) {
  int total = 0;
  for (const auto& row : console("SHOW POOLS").rows) {
    if (row.at("database") != "pgbouncer") total += std::stoi(row.at(column));
  }
  return total;
}

void Pooler::await_pools(const std::string& column, int total) {
  await(fmt::format("{} = {}", column, total), [&] { return pools(column) == total; });
}

HttpResponse Pooler::get(std::string_view path) const { return http_get(metrics_port(), path); }

double Pooler::metric(std::string_view name, std::string_view label) const {
  double total = 0;
  std::istringstream page(get("/metrics").body);
  for (std::string line; std::getline(page, line);) {
    if (line.starts_with(name) && contains(" {,}", line.substr(name.size(), 1)) &&
        contains(line, label)) {
      total += std::stod(line.substr(line.rfind(' ')));
    }
  }
  return total;
}

void Pooler::rewrite() {
  auto settings = options_.settings;
  settings.insert({{"listen_addr", "127.0.0.1"},
                   {"listen_port", std::to_string(port())},
                   {"metrics_port", std::to_string(metrics_port())},
                   {"metrics_check_servers", "0"},  // Some tests count a server's connections.
                   {"unix_socket_dir", "{dir}"},
                   {"auth_type", "trust"},
                   {"auth_file", "{dir}/userlist.txt"},
                   {"admin_users", "postgres"},
                   {"pool_mode", "transaction"},
                   {"workers", environment("PGBRAID_TEST_WORKERS", "1")},
                   {"batch_reads", environment("PGBRAID_TEST_BATCH", "1")},
                   {"merge_writes", environment("PGBRAID_TEST_BATCH", "1")}});
  std::string ini = "[pgbouncer]\n";
  for (const auto& [name, value] : settings) ini += fmt::format("{} = {}\n", name, value);
  ini += fmt::format("[databases]\ntest = host=127.0.0.1 port={} {}\n{}\n", options_.server_port,
                     options_.database, options_.more);

  auto files = options_.files;
  files.insert({{"pgbraid.ini", ini}, {"userlist.txt", options_.userlist}});
  for (const auto& [name, text] : files) {
    write_file(directory_ / name, with_directory(text, directory_.path()));
  }
}

void Pooler::reload() {
  rewrite();
  console("RELOAD");
}

void Pooler::expect_settled() {
  EXPECT_EQ(connect().sql("SELECT 1"), "1");
  await_pools("sv_active", 0);
  Client observer(options_.server_port, {"postgres"});
  await("every transaction to end", [&] {
    return observer.sql(
               "SELECT count(*) FROM pg_stat_activity WHERE datname = 'test' "
               "AND state ^@ 'idle in transaction'") == "0";
  });
}

PoolerOptions pool_of(int size, Parameters settings) {
  settings["default_pool_size"] = std::to_string(size);
  return {std::move(settings)};
}

Client hold_backend(const Pooler& pooler, const Login& login) {
  auto client = pooler.connect(login);
  client.sql("BEGIN; SELECT 1");
  return client;
}

}  // namespace pgbraid::test
