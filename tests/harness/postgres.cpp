#include "harness/postgres.h"

#include <fmt/core.h>
#include <glob.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <stdexcept>

namespace pgbraid::test {
namespace {

constexpr std::string_view kServerSettings = R"(
listen_addresses = '127.0.0.1'
max_connections = 150
max_prepared_transactions = 4
shared_buffers = 32MB
dynamic_shared_memory_type = mmap
fsync = off
full_page_writes = off
wal_keep_size = 32MB
autovacuum = off
jit = off
timezone = 'UTC'
)";

constexpr std::string_view kTrustEveryone = R"(
local all all trust
host all all 127.0.0.1/32 trust
host all all ::1/128 trust
host replication all 127.0.0.1/32 trust
)";

// Runs each statement that `query` lists.
void run_listed(Client& client, std::string_view query) {
  for (const auto& message : client.query(query).messages) {
    if (message.type == wire::back::kDataRow) client.sql(Reply{{message}}.rows());
  }
}

// The result of initdb, made once for each version and kept in the build directory.
std::string cluster_template() {
  const auto version = must_run({{Postgres::program("postgres"), "--version"}});
  auto path = fmt::format("{}/initdb-{:x}", PGBRAID_BUILD_DIR, std::hash<std::string>()(version));
  if (access(path.c_str(), F_OK) == 0) return path;
  const TempDir scratch;
  give_to_unprivileged(scratch.path());
  must_run({.arguments = {Postgres::program("initdb"), "--no-sync", "--username=postgres",
                          "--auth=trust", "--encoding=UTF8", "--locale=C", "--wal-segsize=1",
                          scratch / "data"},
            .unprivileged = true});
  // Test programs that run side by side race to here, and the first rename wins.
  const auto draft = fmt::format("{}.{}", path, getpid());
  must_run({{"cp", "-r", scratch / "data", draft}});
  if (std::rename(draft.c_str(), path.c_str()) != 0) must_run({{"rm", "-r", draft}});
  return path;
}

std::string count_backends(std::string_view condition) {
  return fmt::format(
      "SELECT count(*) FROM pg_stat_activity WHERE datname = 'test' AND pid <> pg_backend_pid() "
      "AND backend_type = 'client backend' AND ({})",
      condition);
}

}  // namespace

Postgres::Postgres(const PostgresOptions& options) {
  static const std::string kTemplate = cluster_template();
  must_run({{"cp", "-r", kTemplate, directory_ / "data"}});
  configure(options);
  start();
  renew();
}

Postgres::~Postgres() { end(SIGQUIT); }

Postgres& Postgres::shared() {
  const auto* test = testing::UnitTest::GetInstance()->current_test_info();
  static Postgres server;
  static const auto* last_test = test;
  if (std::exchange(last_test, test) != test) server.renew();
  return server;
}

std::unique_ptr<Postgres> Postgres::standby() {
  std::unique_ptr<Postgres> replica(new Postgres(Empty{}));
  must_run({{program("pg_basebackup"), "--host=127.0.0.1", "--port=" + std::to_string(port()),
             "--username=postgres", "--checkpoint=fast", "--no-sync", "--write-recovery-conf",
             "--pgdata=" + replica->directory_ / "data"}});
  replica->configure({});
  replica->start();
  return replica;
}

std::string Postgres::program(std::string_view name) {
  auto directory = environment("PGBRAID_PG_BIN");
  glob_t found{};
  if (directory.empty() && glob("/usr/lib/postgresql/*/bin/initdb", 0, nullptr, &found) == 0) {
    directory = found.gl_pathv[found.gl_pathc - 1];
    directory.erase(directory.rfind('/'));
  }
  globfree(&found);
  if (directory.empty()) throw std::runtime_error("no PostgreSQL server: set PGBRAID_PG_BIN");
  return fmt::format("{}/{}", directory, name);
}

int Postgres::major_version() { return std::stoi(read_file(directory_ / "data/PG_VERSION")); }

void Postgres::pause_replay() {
  sql("SELECT pg_wal_replay_pause()");
  if (major_version() >= 14) await_rows("SELECT pg_get_wal_replay_pause_state()", "paused");
}

std::string Postgres::log() const { return read_file(directory_ / "log"); }

std::string Postgres::sql(std::string_view sql) {
  // The kept session is replaced if a test has ended it.
  if (!admin_ || admin_->socket().readable(Millis(0))) {
    admin_ = std::make_unique<Client>(port(), Login{"postgres"});
  }
  return admin_->sql(sql);
}

void Postgres::setup(std::string_view sql) {
  this->sql(fmt::format("SET ROLE app; {}\n; RESET ROLE; RESET ALL", sql));
}

void Postgres::await_rows(std::string_view sql, std::string_view rows) {
  std::string last;
  if (wait_until([&] { return (last = this->sql(sql)) == rows; })) return;
  throw std::runtime_error(fmt::format("{} still gives '{}', not '{}'", sql, last, rows));
}

int Postgres::backends(std::string_view condition) {
  return std::stoi(sql(count_backends(condition)));
}

void Postgres::await_backends(std::string_view condition, int count) {
  await_rows(count_backends(condition), std::to_string(count));
}

void Postgres::wipe() {
  sql("");
  end_sessions(*admin_);
  run_listed(*admin_,
             "SELECT format('DROP SCHEMA %I CASCADE', nspname) FROM pg_namespace "
             "WHERE nspname !~ '^(pg_|information_schema)'");
  sql("CREATE SCHEMA public; GRANT ALL ON SCHEMA public TO PUBLIC");
}

void Postgres::start() {
  process_ = std::make_unique<Process>(
      Command{.arguments = {program("postgres"), "-D", directory_ / "data", "-k", directory_.path(),
                            "-p", std::to_string(port())},
              .unprivileged = true},
      directory_ / "log");
  await("PostgreSQL to start", [this] {
    if (!process_->running()) throw std::runtime_error("PostgreSQL did not start:\n" + log());
    const auto state = read_file(directory_ / "data/postmaster.pid");
    return state.starts_with(fmt::format("{}\n", process_->pid())) && contains(state, "\nready");
  });
}

void Postgres::stop() { end(SIGINT); }

void Postgres::crash() { end(SIGQUIT); }

void Postgres::restart() {
  stop();
  start();
}

void Postgres::promote() {
  sql("SELECT pg_promote(false)");
  await_rows("SELECT pg_is_in_recovery()", "f");
}

void Postgres::demote() {
  stop();
  write_file(directory_ / "data/standby.signal", "");
  give_to_unprivileged(directory_ / "data/standby.signal");
  start();
}

void Postgres::configure(const PostgresOptions& options) {
  const auto settings = directory_ / "data/postgresql.conf";
  write_file(settings, read_file(settings).append(kServerSettings) + options.settings + "\n");
  write_file(directory_ / "data/pg_hba.conf", options.hba + std::string(kTrustEveryone));
  give_to_unprivileged(directory_.path());
}

void Postgres::end(int signal) {
  admin_.reset();
  if (!process_) return;
  process_->signal(signal);
  process_->wait();
  process_.reset();
}

void Postgres::end_sessions(Client& through) {
  await("other sessions to end", [&] {
    return through.sql(
               "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity "
               "WHERE pid <> pg_backend_pid() AND backend_type = 'client backend'") == "0";
  });
}

void Postgres::renew() {
  admin_.reset();
  Client client(port(), {"postgres", "postgres"});
  end_sessions(client);
  run_listed(client,
             "SELECT format('DROP DATABASE %I', datname) FROM pg_database "
             "WHERE NOT datistemplate AND datname <> 'postgres' UNION ALL "
             "SELECT format('DROP OWNED BY %I; DROP ROLE %1$I', rolname) FROM pg_roles "
             "WHERE rolname !~ '^(pg_|postgres$)'");
  client.sql("CREATE USER alice; CREATE USER bob; CREATE USER app IN ROLE alice, bob");
  client.sql(fmt::format("CREATE DATABASE test OWNER app {}",
                         major_version() >= 15 ? "STRATEGY file_copy" : ""));
  sql("GRANT ALL ON SCHEMA public TO PUBLIC");
}

}  // namespace pgbraid::test
