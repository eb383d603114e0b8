// The loads that pgbench cannot make. Both end after SECONDS, or on SIGALRM.
//
//   bench_load idle DSN CLIENTS SECONDS
//     Connects the clients, runs one query on each, prints "ready" and holds them.
//   bench_load copy DSN CLIENTS SECONDS STATEMENT LOG
//     Repeats a COPY in either direction, with progress and a log in pgbench's formats.

#include <libpq-fe.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <memory>
#include <string>
#include <thread>
#include <vector>

namespace {

using Connection = std::unique_ptr<PGconn, decltype(&PQfinish)>;

std::atomic<bool> ending = false;

struct Transaction {
  long long started_us;
  long long ended_us;
};

long long now_us() {
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(since_epoch).count();
}

void require(bool succeeded, PGconn* connection) {
  if (succeeded) return;
  std::cerr << std::string("error: ") + PQerrorMessage(connection) + "\n";
  std::_Exit(1);
}

ExecStatusType take_status(PGresult* result) {
  const ExecStatusType status = PQresultStatus(result);
  PQclear(result);
  return status;
}

Connection connect_to(const std::string& dsn) {
  Connection connection(PQconnectdb(dsn.c_str()), PQfinish);
  require(PQstatus(connection.get()) == CONNECTION_OK, connection.get());
  return connection;
}

void hold_idle(const std::string& dsn, int clients) {
  std::vector<Connection> connections;
  while (std::ssize(connections) < clients && !ending) {
    PGconn* connection = connections.emplace_back(connect_to(dsn)).get();
    require(take_status(PQexec(connection, "SELECT 1")) == PGRES_TUPLES_OK, connection);
  }
  if (!ending) std::cerr << "ready\n";
  while (!ending) sleep(1);
}

// Sends 4 MB as lines of 1 kB, in the 8 kB messages that psql uses.
void send_rows(PGconn* connection) {
  std::string block;
  for (int line = 0; line < 8; ++line) block.append(1023, 'x').push_back('\n');
  for (int sent = 0; sent < 512; ++sent) {
    require(PQputCopyData(connection, block.data(), static_cast<int>(block.size())) == 1,
            connection);
  }
  require(PQputCopyEnd(connection, nullptr) == 1, connection);
}

void copy_once(PGconn* connection, const std::string& statement) {
  const ExecStatusType direction = take_status(PQexec(connection, statement.c_str()));
  if (direction == PGRES_COPY_IN) {
    send_rows(connection);
  } else {
    require(direction == PGRES_COPY_OUT, connection);
    for (char* row = nullptr; PQgetCopyData(connection, &row, 0) > 0;) PQfreemem(row);
  }
  while (PGresult* result = PQgetResult(connection)) {
    require(take_status(result) == PGRES_COMMAND_OK, connection);
  }
}

void report_progress(std::atomic<int>& finished) {
  for (long long before = now_us(); sleep(1) == 0 && !ending;) {
    const long long now = now_us();
    const double tps = finished.exchange(0) * 1e6 / static_cast<double>(now - before);
    std::cerr << "progress: " + std::to_string(static_cast<double>(now) / 1e6) + " s, " +
                     std::to_string(tps) + " tps\n";
    before = now;
  }
}

void repeat_copy(const std::string& dsn, int clients, const std::string& statement,
                 const std::string& log_path) {
  std::vector<std::vector<Transaction>> histories(clients);
  std::atomic<int> finished = 0;
  std::vector<std::jthread> threads;
  threads.reserve(histories.size());
  for (auto& history : histories) {
    threads.emplace_back([&] {
      const Connection connection = connect_to(dsn);
      for (; !ending; ++finished) {
        const long long started = now_us();
        copy_once(connection.get(), statement);
        history.push_back({started, now_us()});
      }
    });
  }
  report_progress(finished);
  threads.clear();

  std::ofstream log(log_path);
  for (const auto& history : histories) {
    for (const auto& [started, ended] : history) {
      log << "0 0 " << ended - started << " 0 " << ended / 1000000 << ' ' << ended % 1000000
          << '\n';
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv + 1, argv + argc);
  const bool idle = args.size() == 4 && args[0] == "idle";
  if (!idle && !(args.size() == 6 && args[0] == "copy")) {
    std::cerr << "usage: bench_load idle|copy DSN CLIENTS SECONDS [STATEMENT LOG]\n";
    return 2;
  }
  static_cast<void>(std::signal(SIGALRM, [](int) { ending = true; }));
  alarm(static_cast<unsigned>(std::stoi(args[3])));
  if (idle) {
    hold_idle(args[1], std::stoi(args[2]));
  } else {
    repeat_copy(args[1], std::stoi(args[2]), args[4], args[5]);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
