#pragma once

#include <filesystem>

#include "process_support.h"

namespace pgbraid::test {

// A process that is not our child may stay a zombie for a while.
inline bool has_ended(pid_t pid) {
  const std::string stat = read_file(fmt::format("/proc/{}/stat", pid));
  return stat.empty() || contains(stat, ") Z ");
}

// A pooler that is started through a symbolic link, so that a test can change what is on disk.
class Upgradable {
 public:
  explicit Upgradable(PoolerOptions options = {}) : pooler(installed(std::move(options))) {}
  Upgradable(const Upgradable&) = delete;
  Upgradable& operator=(const Upgradable&) = delete;
  ~Upgradable() {
    const pid_t last = pid();
    if (last == pooler.process().pid() || last == 0) return;
    kill(last, SIGQUIT);
    EXPECT_TRUE(wait_until([last] { return has_ended(last); }));
    EXPECT_EQ(pid(), 0) << "the last process has left its pidfile";
    EXPECT_EQ(pooler.process().wait(), 0) << "the first process has outlived the last";
  }

  // What the pidfile holds; 0 if there is none.
  [[nodiscard]] pid_t pid() const { return std::stoi("0" + read_file(pidfile())); }

  // Throws unless another process has taken over.
  void upgrade() {
    const pid_t before = pid();
    pooler.console("UPGRADE");
    if (pid() == before) throw std::runtime_error("the pidfile has not changed");
  }
  // The error of an UPGRADE that is to fail.
  [[nodiscard]] std::string refusal() const {
    return pooler.connect({"postgres", "pgbouncer"}).query("UPGRADE").error();
  }

  void install_script(const std::string& text) const {
    std::filesystem::remove(path());
    write_file(path(), text);
    std::filesystem::permissions(path(), std::filesystem::perms::owner_all);
  }
  void install_pgbraid() const {
    std::filesystem::remove(path());
    std::filesystem::create_symlink(std::filesystem::absolute(Pooler::program()), path());
  }
  [[nodiscard]] std::string pidfile() const { return bin_ / "pid"; }
  [[nodiscard]] std::string path() const { return bin_ / "pgbraid"; }

 private:
  PoolerOptions installed(PoolerOptions options) {
    install_pgbraid();
    options.program = path();
    options.settings["pidfile"] = pidfile();
    return options;
  }

  TempDir bin_;

 public:
  Pooler pooler;
};

}  // namespace pgbraid::test
