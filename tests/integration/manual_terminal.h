#pragma once

#include <algorithm>
#include <filesystem>

#include "manual_pages.h"
#include "process_support.h"

namespace pgbraid::test::manual {

namespace fs = std::filesystem;

// A reader's shell, in a checkout that has been built and installed. Ports and system paths in what
// is typed are exchanged for the test's own, and `sudo` is left out.
class Terminal {
 public:
  explicit Terminal(int server_port = Postgres::shared().port()) : server_port_(server_port) {
    fs::create_directory(path("build"));
    fs::create_directory(path("config"));
    fs::create_symlink(fs::absolute(Pooler::program()), path("build/pgbraid"));
    write("config/pgbraid.ini", read_file(in_repository("config/pgbraid.ini")));
    write("config/userlist.txt", read_file(in_repository("config/userlist.txt")));
  }

  [[nodiscard]] int port() const { return launch_.port.number(); }
  [[nodiscard]] int metrics_port() const { return metrics_.number(); }
  [[nodiscard]] std::string path(std::string_view name) const { return launch_.directory / name; }
  [[nodiscard]] std::string log() const { return launch_.log(); }

  void write(std::string_view name, const std::string& text) const {
    write_file(path(name), localised(text));
  }
  void append(std::string_view name, const std::string& text) const {
    write_file(path(name), read_file(path(name)) + text + "\n");
  }

  [[nodiscard]] Outcome attempt(const std::string& script) const { return run(command(script)); }
  // Gives the output; throws unless every command succeeds.
  [[nodiscard]] std::string type(const std::string& script) const {
    return must_run(command(script));
  }
  // For a script whose last line serves. Returns once it does.
  void serve(const std::string& script) {
    Command shell = command(script);
    std::string& text = shell.arguments.back();
    text.insert(text.rfind('\n', text.size() - 2) + 1, "exec ");
    launch_.start(shell);
  }

 private:
  [[nodiscard]] std::string localised(const std::string& text) const {
    const std::map<std::string, std::string> ours = {
        {"6432", std::to_string(port())},
        {"9127", std::to_string(metrics_port())},
        {"5432", std::to_string(server_port_)},
        {"@db/", fmt::format("@127.0.0.1:{}/", server_port_)},
        {"/tmp", launch_.directory.path()},
        {"/run/pgbraid", launch_.directory.path()},
        {"/etc/pgbraid", path("config")},
        {"/etc/pgbouncer", path("config")},
        {"/usr/bin/", path("build/")},
        {"sudo -u pgbraid ", ""},
        {"sudo -u postgres ", ""}};
    // One pass, as a replacement may itself hold one of the keys.
    std::string out;
    for (std::string_view rest = text; !rest.empty();) {
      const auto found = std::ranges::find_if(
          ours, [&](const auto& exchange) { return rest.starts_with(exchange.first); });
      out += found == ours.end() ? rest.substr(0, 1) : found->second;
      rest.remove_prefix(found == ours.end() ? 1 : found->first.size());
    }
    return out;
  }

  [[nodiscard]] Command command(const std::string& script) const {
    const std::string programs = fs::path(Postgres::program("psql")).parent_path();
    return {{"env", "--chdir", path(""), "bash", "-ec", localised(script)},
            {fmt::format("PATH={}:{}:{}", path("build"), programs, environment("PATH")),
             "HOME=" + path(""), "PSQLRC=/dev/null", fmt::format("PGBRAID_LISTEN_PORT={}", port()),
             fmt::format("PGBRAID_METRICS_PORT={}", metrics_port()),
             "PGBRAID_UNIX_SOCKET_DIR=" + launch_.directory.path(),
             "PGBRAID_WORKERS=" + environment("PGBRAID_TEST_WORKERS", "1")}};
  }

  int server_port_;
  Port metrics_;
  Launch launch_;
};

}  // namespace pgbraid::test::manual
