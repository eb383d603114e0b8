#include "launch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "pgbraid/base/text.h"
#include "pgbraid/net/descriptors.h"
#include "pgbraid/upgrade/coordinator.h"

namespace pgbraid::upgrade {
namespace {

// Not PGBRAID_..., as those variables name settings.
constexpr const char* kSocketVariable = "UPGRADE_SOCKET_FD";
constexpr Duration kGreetingTimeout = std::chrono::seconds(10);

std::vector<char*> c_strings(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// systemd notices the end of its main process only if that is its own child, and the predecessor
// may stay for long. An orphan becomes systemd's.
void become_orphan_under_systemd() {
  if (std::getenv("NOTIFY_SOCKET") != nullptr && fork() > 0) _exit(0);
}

// Once a process has threads, each doubling of its table of descriptors stalls all that need one
// for many milliseconds. The table never shrinks, so one high descriptor, now, avoids that.
void grow_descriptor_table(int any, std::uint64_t descriptors) {
  constexpr std::uint64_t kSpare = 512;
  const std::uint64_t highest = std::min(descriptors + kSpare, net::descriptor_limit() - 1);
  net::Socket(fcntl(any, F_DUPFD_CLOEXEC, static_cast<int>(highest))).close();
}

Result<Preamble> read_preamble(net::MessageSocket& socket) {
  const auto first = socket.await(kGreetingTimeout);
  if (!first) return fail(first.error());
  if (first->bytes != greeting()) {
    return fail(fmt::format(R"(it speaks "{}" and the running process "{}"; restart instead)",
                            greeting(), first->bytes));
  }
  auto second = socket.await(kGreetingTimeout).and_then(decode);
  if (!second) return fail(second.error());
  auto* preamble = std::get_if<Preamble>(&*second);
  if (preamble == nullptr || !adopt_hash_secret(preamble->hash_secret))
    return fail("it cannot use the running process's preamble");
  return std::move(*preamble);
}

}  // namespace

Result<Child> Child::spawn(const Preamble& preamble, const std::vector<std::string>& arguments) {
  auto ends = net::Socket::open_pair();
  auto encoded = encode(preamble);
  if (!ends || !encoded) return fail(ends ? encoded.error() : ends.error());
  constexpr int kInherited = 3;
  std::vector<std::string> environment{fmt::format("{}={}", kSocketVariable, kInherited)};
  for (char** variable = environ; *variable != nullptr; ++variable)
    environment.emplace_back(*variable);

  Child child;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends->second.fd(), kInherited);
  posix_spawn_file_actions_addclosefrom_np(&actions, kInherited + 1);
  const int error = posix_spawn(&child.spawned_, preamble.program.c_str(), &actions, nullptr,
                                c_strings(arguments).data(), c_strings(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    return fail(fmt::format("cannot run {}: {}", preamble.program, net::error_text(error)));
  child.socket = std::make_shared<net::MessageSocket>(std::move(ends->first));
  child.socket->send({greeting()});
  child.socket->send(std::move(*encoded));
  return child;
}

Result<> Child::read_answer(std::string_view answer) {
  const auto pid = answer.starts_with(kReady) ? parse_integer<pid_t>(answer.substr(kReady.size()))
                                              : std::nullopt;
  if (!pid || *pid <= 0) return fail(std::string(answer));
  serving_ = *pid;
  return {};
}

std::optional<std::string> Child::kill() {
  const bool forked = serving_ != 0 && serving_ != spawned_;
  if (forked) ::kill(serving_, SIGKILL);
  serving_ = 0;
  if (spawned_ == 0) return std::nullopt;
  ::kill(spawned_, SIGKILL);
  int status = 0;
  if (waitpid(std::exchange(spawned_, 0), &status, 0) < 0 || forked) return std::nullopt;
  if (WIFEXITED(status)) return fmt::format("exit status {}", WEXITSTATUS(status));
  if (WTERMSIG(status) == SIGKILL) return std::nullopt;
  return fmt::format("signal {}", WTERMSIG(status));
}

void Child::reap_if_ended() {
  if (spawned_ != 0 && waitpid(spawned_, nullptr, WNOHANG) != 0) spawned_ = 0;
}

Result<std::optional<Inheritance>> Inheritance::find() {
  const char* variable = std::getenv(kSocketVariable);
  if (variable == nullptr) return std::nullopt;
  const int fd = parse_integer<int>(variable).value_or(-1);
  unsetenv(kSocketVariable);
  if (fcntl(fd, F_SETFD, FD_CLOEXEC) != 0)
    return fail(fmt::format("{} is for UPGRADE alone, and names no descriptor", kSocketVariable));
  become_orphan_under_systemd();
  Inheritance found{std::make_shared<net::MessageSocket>(net::Socket(fd)), {}};
  auto preamble = read_preamble(*found.socket);
  if (!preamble) {
    found.refuse(preamble.error());
    return fail("upgrade: " + preamble.error());
  }
  grow_descriptor_table(fd, preamble->descriptors);
  found.preamble = std::move(*preamble);
  return found;
}

void Inheritance::refuse(const std::string& why) const { socket->send({why}); }

}  // namespace pgbraid::upgrade
