#include "harness/system.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <thread>

namespace pgbraid::test {
namespace {

constexpr uid_t kNobody = 65534;

void point_at(const Strings& strings, std::vector<char*>& pointers) {
  for (const auto& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
}

bool become_nobody() {
  return setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0 &&
         chdir("/") == 0;
}

}  // namespace

bool wait_until(const std::function<bool()>& condition, Millis limit) {
  const auto start = std::chrono::steady_clock::now();
  while (!condition()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > limit) return false;
    std::this_thread::sleep_for(Millis(1) + waited / 50);
  }
  return true;
}

void await(std::string_view what, const std::function<bool()>& condition) {
  if (!wait_until(condition)) throw std::runtime_error("timed out awaiting " + std::string(what));
}

std::string environment(const char* name, std::string_view fallback) {
  const char* value = std::getenv(name);
  return std::string(value != nullptr && *value != '\0' ? value : fallback);
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

void write_file(const std::string& path, std::string_view text) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << text << std::flush)) throw std::runtime_error("cannot write " + path);
}

TempDir::TempDir() : path_(environment("TMPDIR", "/tmp") + "/pgbraid-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot create " + path_);
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempDir::operator/(std::string_view name) const {
  return path_ + "/" + std::string(name);
}

void give_to_unprivileged(const std::string& path) {
  const auto id = std::to_string(kNobody);
  if (geteuid() == 0) must_run({{"chown", "-R", id + ":" + id, path}});
}

Process::Process(const Command& command, const std::string& output) {
  // Other threads may hold locks, so the child allocates nothing.
  std::vector<char*> arguments;
  point_at(command.arguments, arguments);
  arguments.push_back(nullptr);
  std::vector<char*> variables;
  point_at(command.environment, variables);
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    const std::string_view variable = *inherited;
    const std::string_view name = variable.substr(0, variable.find('=') + 1);
    // Of two values for one name, getenv() takes the first and a shell the last.
    const bool overridden = std::ranges::any_of(
        command.environment, [&](const std::string& own) { return own.starts_with(name); });
    // The developer's own PGHOST, PGOPTIONS and so on must not steer a test.
    if (!overridden && !name.starts_with("PG")) variables.push_back(*inherited);
  }
  variables.push_back(nullptr);

  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error("cannot start " + command.arguments[0]);
  if (pid_ > 0) return;
  const int file = open(output.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  dup2(file, STDOUT_FILENO);
  dup2(file, STDERR_FILENO);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  if (command.unprivileged && geteuid() == 0 && !become_nobody()) _exit(126);
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // After the change of user, which clears it.
  execvpe(arguments[0], arguments.data(), variables.data());
  _exit(127);
}

Process::~Process() {
  if (!running()) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::signal(int number) {
  if (running()) kill(pid_, number);
}

bool Process::running() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return !status_;
}

std::optional<int> Process::wait(Millis limit) {
  return wait_until([this] { return !running(); }, limit) ? status_ : std::nullopt;
}

std::optional<int> Process::quit() {
  signal(SIGQUIT);
  if (!wait(kPatience / 3)) signal(SIGQUIT);
  return wait();
}

Outcome run(const Command& command, Millis limit) {
  const TempDir directory;
  const auto status = Process(command, directory / "output").wait(limit);
  auto output = read_file(directory / "output");
  if (!status) throw std::runtime_error(command.arguments[0] + " did not finish:\n" + output);
  return {*status, std::move(output)};
}

std::string must_run(const Command& command) {
  auto [status, output] = run(command);
  if (status == 0) return output;
  throw std::runtime_error(command.arguments[0] + " exited with " + std::to_string(status) + ":\n" +
                           output);
}

}  // namespace pgbraid::test
