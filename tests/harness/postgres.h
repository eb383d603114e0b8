#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "harness/client.h"

namespace pgbraid::test {

struct PostgresOptions {
  std::string settings = {};  // Lines for postgresql.conf.
  std::string hba = {};       // Lines for pg_hba.conf, ahead of those that trust everyone.
};

// A throwaway PostgreSQL cluster on a free loopback port.
//
// It has the superuser `postgres`, and a database `test` owned by `app`, an ordinary role that is
// a member of `alice` and `bob`. All four can log in.
class Postgres {
 public:
  explicit Postgres(const PostgresOptions& options = {});
  Postgres(const Postgres&) = delete;
  Postgres& operator=(const Postgres&) = delete;
  ~Postgres();

  // The server that the tests of one program share. Each test finds its databases and roles as
  // described above; one that stops or reconfigures a server makes its own.
  static Postgres& shared();
  // A running streaming replica of this server.
  [[nodiscard]] std::unique_ptr<Postgres> standby();
  // The path of a PostgreSQL program, under PGBRAID_PG_BIN or else Debian's newest.
  [[nodiscard]] static std::string program(std::string_view name);

  [[nodiscard]] int port() const { return port_.number(); }
  [[nodiscard]] int major_version();
  // Holds the unix socket, and the data directory `data`.
  [[nodiscard]] const TempDir& directory() const { return directory_; }
  [[nodiscard]] std::string log() const;

  // Runs SQL as the superuser in `test` and returns Reply::rows; throws on an error.
  std::string sql(std::string_view sql);
  // The same, but what it creates belongs to `app`.
  void setup(std::string_view sql);
  // Waits until a query gives these rows.
  void await_rows(std::string_view sql, std::string_view rows);
  // For a standby. PostgreSQL 13 cannot say when the pause has taken effect.
  void pause_replay();
  // Counts the clients' backends in `test` that meet a condition on pg_stat_activity.
  int backends(std::string_view condition = "true");
  // Waits until exactly `count` of them meet it.
  void await_backends(std::string_view condition, int count);
  // Ends every session in `test` and drops its schemas, much faster than making it anew.
  void wipe();

  void start();  // Returns once it accepts logins.
  void stop();   // A fast shutdown.
  void crash();  // An immediate shutdown, with recovery at the next start.
  void restart();
  void promote();
  void demote();  // Restarts as a standby that follows nobody.

 private:
  struct Empty {};
  explicit Postgres(Empty /*unused*/) {}

  void configure(const PostgresOptions& options);
  void end(int signal);
  void end_sessions(Client& through);
  void renew();

  TempDir directory_;
  Port port_;
  std::unique_ptr<Process> process_;
  std::unique_ptr<Client> admin_;
};

}  // namespace pgbraid::test
