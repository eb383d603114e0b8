#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Files, child processes and waiting. Here and in the rest of the harness, a step that cannot be
// carried out throws std::runtime_error, which GoogleTest reports as the test's failure.
namespace pgbraid::test {

using Millis = std::chrono::milliseconds;
using Strings = std::vector<std::string>;

// How long anything that should happen may take. Generous, as only a failing test waits it out.
inline constexpr Millis kPatience{15'000};

// Whether `condition` became true in time.
[[nodiscard]] bool wait_until(const std::function<bool()>& condition, Millis limit = kPatience);
// As wait_until, but throws an error that names `what`.
void await(std::string_view what, const std::function<bool()>& condition);

[[nodiscard]] std::string environment(const char* name, std::string_view fallback = {});
[[nodiscard]] bool contains(std::string_view text, std::string_view part);
[[nodiscard]] std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view text);

// A new directory, removed with all it holds.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string operator/(std::string_view name) const;

 private:
  std::string path_;
};

struct Command {
  Strings arguments;          // The first is the program, looked for on PATH.
  Strings environment = {};   // NAME=value, added to ours.
  bool unprivileged = false;  // Under root, run as the user nobody.
};

// Under root, gives a tree to the user that unprivileged commands run as.
void give_to_unprivileged(const std::string& path);

// A child that outlives neither this object nor the thread that started it.
class Process {
 public:
  // Standard output and error are appended to the file `output`.
  Process(const Command& command, const std::string& output);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] pid_t pid() const { return pid_; }
  void signal(int number);
  [[nodiscard]] bool running();
  // The exit code, or 128 plus the fatal signal; nothing if it is still running after `limit`.
  std::optional<int> wait(Millis limit = kPatience);
  // Sends SIGQUIT and waits. TSan can lose a signal that comes as a thread first blocks, so this
  // sends a second if need be; a test that sends its own should first have the console answer.
  std::optional<int> quit();

 private:
  pid_t pid_ = -1;
  std::optional<int> status_;
};

struct Outcome {
  int status = 0;
  std::string output;  // Standard output and error together.
};

[[nodiscard]] Outcome run(const Command& command, Millis limit = 8 * kPatience);
// Returns the output; throws unless the command succeeds.
std::string must_run(const Command& command);

}  // namespace pgbraid::test
