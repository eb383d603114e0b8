#pragma once

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <csignal>
#include <iostream>
#include <memory>

#include "harness/harness.h"

namespace pgbraid::test {

// pgbraid as an operator starts it, for tests that choose its command line or expect it to fail.
class Launch {
 public:
  Launch() { configure(""); }
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch() {
    if (process_) {
      EXPECT_EQ(process_->quit(), 0);
    }
    if (testing::Test::HasFailure() || std::uncaught_exceptions() > 0) std::cout << log();
  }

  // `more` follows the settings of a working pooler, and so overrides them.
  void configure(const std::string& more) const {
    write_file(directory / "users", "\"app\" \"secret\"\n");
    write_file(ini(), fmt::format("[databases]\ntest = host=127.0.0.1 port={0}\n[pgbouncer]\n"
                                  "listen_addr = 127.0.0.1\nlisten_port = {1}\nauth_type = trust\n"
                                  "unix_socket_dir = {2}\nauth_file = {2}/users\nworkers = {3}\n"
                                  "admin_users = app\npool_mode = transaction\n{4}\n",
                                  Postgres::shared().port(), port.number(), directory.path(),
                                  environment("PGBRAID_TEST_WORKERS", "1"), more));
  }

  // `wrapper` is a command that executes its arguments.
  [[nodiscard]] Command command(const Strings& flags = {}, Strings wrapper = {}) const {
    wrapper.push_back(Pooler::program());
    wrapper.insert(wrapper.end(), flags.begin(), flags.end());
    wrapper.push_back(ini());
    return {wrapper};
  }

  // Returns once `log_name`, in the directory, says that it is up.
  Process& start(const Command& what, std::string_view log_name = "log") {
    process_ = std::make_unique<Process>(what, directory / "log");
    await("pgbraid to start", [&] {
      if (!process_->running()) throw std::runtime_error("pgbraid did not start:\n" + log());
      return contains(read_file(directory / log_name), "process up");
    });
    return *process_;
  }
  Process& start() { return start(command()); }

  // A wrapper under which each path, a key, shows the file or directory that is its value. Only
  // the wrapped process sees that. Empty if this machine allows no such namespace.
  [[nodiscard]] static Strings seeing(const Parameters& mounts) {
    std::string script;
    for (const auto& [path, ours] : mounts)
      script += fmt::format("mount -n --bind '{}' {} && ", ours, path);
    Strings wrapper{"unshare", "--map-root-user",      "--mount", "sh",
                    "-c",      script + "exec \"$@\"", "-"};
    return run({wrapper}).status == 0 ? wrapper : Strings();
  }

  // The same, with names resolved by nothing but what set_hosts() was last given.
  [[nodiscard]] Strings seeing_hosts(std::string_view lines) const {
    set_hosts(lines);
    write_file(directory / "nsswitch", "hosts: files\n");
    return seeing(
        {{"/etc/hosts", directory / "hosts"}, {"/etc/nsswitch.conf", directory / "nsswitch"}});
  }
  void set_hosts(std::string_view lines) const { write_file(directory / "hosts", lines); }

  [[nodiscard]] std::string ini() const { return directory / "pgbraid.ini"; }
  [[nodiscard]] std::string log() const { return read_file(directory / "log"); }
  [[nodiscard]] Client connect() const { return Client(port.number()); }

  TempDir directory;
  Port port;

 private:
  std::unique_ptr<Process> process_;
};

// Plays systemd's or syslog's socket.
class DatagramInbox {
 public:
  explicit DatagramInbox(const std::string& path)
      : socket_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    if (bind(socket_.descriptor(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
      throw std::runtime_error("cannot bind " + path);
  }

  // Skips to the next message that holds `part`.
  std::string next(std::string_view part) {
    std::string message;
    await(part, [&] {
      std::array<char, 4096> bytes{};
      const ssize_t size = recv(socket_.descriptor(), bytes.data(), bytes.size(), MSG_DONTWAIT);
      message.assign(bytes.data(), std::max<ssize_t>(size, 0));
      return contains(message, part);
    });
    return message;
  }

 private:
  Socket socket_;
};

// Why a login is refused, or nothing if it is not.
inline std::string login_refusal(const Pooler& pooler, const Login& login = {}) {
  return Client::unstarted(pooler.port()).start(login).error();
}

// A line for [databases] that leads to `test` on the shared server.
inline std::string alias_of_test(std::string_view name, std::string_view more = {}) {
  return fmt::format("{} = host=127.0.0.1 port={} dbname=test {}\n", name,
                     Postgres::shared().port(), more);
}

}  // namespace pgbraid::test
