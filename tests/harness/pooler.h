#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "harness/client.h"
#include "harness/libpq.h"
#include "harness/postgres.h"

namespace pgbraid::test {

// What a pooler's files hold. In every text, {dir} stands for the directory they are in.
struct PoolerOptions {
  // For [pgbouncer], over these defaults: trust, transaction mode, admin_users=postgres, free
  // ports, and the workers and batching that PGBRAID_TEST_WORKERS and PGBRAID_TEST_BATCH ask for.
  Parameters settings = {};
  std::string database = {};  // More for the line of the database `test`.
  std::string more = {};      // Follows that line: more databases, then other sections.
  std::string userlist = "\"app\" \"\"\n\"alice\" \"\"\n\"bob\" \"\"\n\"postgres\" \"\"\n";
  Parameters files = {};     // Other files to write, by name.
  int server_port = 0;       // Postgres::shared() unless given.
  Strings environment = {};  // NAME=value.
  std::string program = {};  // Pooler::program() unless given.
};

// A running pgbraid: PGBRAID_BIN, or else the one in the build directory.
//
// The destructor stops it and fails the test unless it exits cleanly with no sanitizer report. Its
// log is printed if the test has failed.
class Pooler {
 public:
  explicit Pooler(PoolerOptions options = {});
  Pooler(const Pooler&) = delete;
  Pooler& operator=(const Pooler&) = delete;
  ~Pooler();

  [[nodiscard]] static std::string program();

  [[nodiscard]] int port() const { return port_.number(); }
  [[nodiscard]] int metrics_port() const { return metrics_port_.number(); }
  // Holds pgbraid.ini, userlist.txt and the unix socket.
  [[nodiscard]] const TempDir& directory() const { return directory_; }
  [[nodiscard]] Process& process() { return *process_; }
  [[nodiscard]] Client connect(const Login& login = {}) const { return Client(port(), login); }

  [[nodiscard]] std::string log() const;
  void await_log(std::string_view text) const;
  // Runs a console command as `postgres`, whose password, if one is asked for, is `postgres`.
  Table console(const std::string& command);
  // A column of SHOW POOLS, summed over every pool but the console's.
  int pools(const std::string& column);
  void await_pools(const std::string& column, int total);
  [[nodiscard]] HttpResponse get(std::string_view path) const;
  // The sum of the samples in /metrics that have this name, or this name and start of labels.
  [[nodiscard]] double metric(std::string_view name, std::string_view label = "") const;

  // Change these, then call rewrite() or reload().
  [[nodiscard]] PoolerOptions& options() { return options_; }
  void rewrite();
  // Rewrites the files and runs RELOAD; throws if that fails.
  void reload();
  void signal(int number) { process_->signal(number); }
  // Kills it, and starts it again on the same port.
  void crash_and_restart();

  // Fails the test unless a new client is served and no backend is left held.
  void expect_settled();

 private:
  void start();

  PoolerOptions options_;
  TempDir directory_;
  Port port_;
  Port metrics_port_;
  std::unique_ptr<Process> process_;
};

// Options for a pool of `size` backends.
[[nodiscard]] PoolerOptions pool_of(int size, Parameters settings = {});

// A client in an open transaction, and so in possession of a backend until it commits.
[[nodiscard]] Client hold_backend(const Pooler& pooler, const Login& login = {});

}  // namespace pgbraid::test
