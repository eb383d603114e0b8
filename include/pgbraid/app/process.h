#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "pgbraid/base/result.h"
#include "pgbraid/config/settings.h"

// What the pooler asks of the operating system as a process.
namespace pgbraid::app {

// Changes to that user's id and groups, irreversibly.
[[nodiscard]] Result<> become_user(const std::string& name);

// Raises the limit on open descriptors as far as it will go.
void raise_descriptor_limit();
// What to tell the operator if max_client_conn cannot fit under `limit`.
[[nodiscard]] std::optional<std::string> descriptor_shortage(const config::Settings& settings,
                                                             std::uint64_t limit);

// Goes into the background. The original process waits for ready() and exits with 0, or with 1 if
// this one ends first, so that a failed start is seen by whoever asked for it.
class Daemon {
 public:
  // Returns in the new process only. No thread may have been started.
  [[nodiscard]] static Result<Daemon> fork();
  // Detaches from the terminal, and tells the original process that the start has succeeded.
  void ready() const;

 private:
  explicit Daemon(int parent) : parent_(parent) {}

  int parent_;
};

// Holds this process's id in a file, and removes the file when destroyed.
class Pidfile {
 public:
  // Replaces a file left by a process that has ended; a live one is an error.
  [[nodiscard]] static Result<std::unique_ptr<Pidfile>> create(const std::string& path);

  // Has the file hold another id. Its former owner then leaves it in place.
  [[nodiscard]] static Result<> pass_to(const std::string& path, pid_t owner);

  explicit Pidfile(std::string path) : path_(std::move(path)) {}
  Pidfile(const Pidfile&) = delete;
  Pidfile& operator=(const Pidfile&) = delete;
  ~Pidfile();

 private:
  std::string path_;
};

}  // namespace pgbraid::app
