#include "pgbraid/net/command.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <vector>

#include "pgbraid/net/socket.h"

namespace pgbraid::net {
namespace {

std::vector<std::string> environment_of(const ShellCommand& command) {
  std::vector<std::string> entries;
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    const std::string entry = *inherited;
    if (!command.variables.contains(entry.substr(0, entry.find('=')))) entries.push_back(entry);
  }
  for (const auto& [name, value] : command.variables)
    entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> null_terminated(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  for (std::size_t i = 0; i < texts.size(); ++i) pointers[i] = texts[i].data();
  return pointers;
}

// Unlike the fork of uv_spawn, posix_spawn copies no page tables, which would stall the workers.
Result<pid_t> spawn_shell(const ShellCommand& command, int output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t ignored_here;
  sigemptyset(&ignored_here);
  sigaddset(&ignored_here, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &ignored_here);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  std::vector<std::string> arguments{"sh", "-c", command.text};
  std::vector<std::string> environment = environment_of(command);
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, "/bin/sh", &files, &attributes, null_terminated(arguments).data(),
                  null_terminated(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return fail("/bin/sh cannot be started: " + error_text(error));
  return pid;
}

// Appends what the pipe holds, up to a little past `limit`, and closes the pipe at its end.
void read_available(Socket& pipe, std::string& output, std::size_t limit) {
  std::array<char, 4096> chunk{};
  while (pipe.fd() >= 0 && output.size() <= limit) {
    const ssize_t size = read(pipe.fd(), chunk.data(), chunk.size());
    if (size < 0) return;
    if (size == 0) pipe.close();
    output.append(chunk.data(), static_cast<std::size_t>(size));
  }
}

// As process 1 of a container, pgbraid inherits the shell's children too, and must collect them.
void kill_group(pid_t leader) {
  if (kill(-leader, SIGKILL) != 0) return;
  while (waitpid(-leader, nullptr, 0) > 0 || errno == EINTR) {
  }
}

std::string describe_end(int status) {
  constexpr int kNotExecutable = 126;
  constexpr int kNotFound = 127;
  if (WIFSIGNALED(status)) return fmt::format("it was killed by signal {}", WTERMSIG(status));
  const int code = WEXITSTATUS(status);
  const char* meaning = code == kNotFound ? " (command not found)" : "";
  if (code == kNotExecutable) meaning = " (not executable)";
  return fmt::format("it exited with status {}{}", code, meaning);
}

}  // namespace

Result<std::string> run_shell_command(const ShellCommand& command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail("no pipe: " + error_text(errno));
  Socket reading(ends[0]);
  fcntl(reading.fd(), F_SETFL, O_NONBLOCK);
  const Result<pid_t> pid = spawn_shell(command, Socket(ends[1]).fd());
  if (!pid) return fail(pid.error());

  // The shell's exit ends the wait, since a helper that it leaves running may keep the pipe open.
  constexpr int kExitPollMilliseconds = 5;
  const Time started = Clock::now();
  std::string output;
  while (true) {
    int status = 0;
    const pid_t exited = waitpid(*pid, &status, WNOHANG);
    if (exited < 0) return fail("its exit status is lost: " + error_text(errno));
    read_available(reading, output, command.max_output);
    const bool too_long = output.size() > command.max_output;
    if (exited != 0 && !too_long) {
      if (status != 0) return fail(describe_end(status));
      return output;
    }
    const bool late =
        command.timeout > Duration::zero() && Clock::now() - started > command.timeout;
    if (too_long || late) {
      if (exited == 0) kill_group(*pid);
      if (too_long) return fail(fmt::format("it printed more than {} bytes", command.max_output));
      return fail(fmt::format("it timed out after {} s",
                              std::chrono::duration<double>(command.timeout).count()));
    }
    pollfd watched{reading.fd(), POLLIN, 0};
    poll(&watched, 1, kExitPollMilliseconds);
  }
}

}  // namespace pgbraid::net
