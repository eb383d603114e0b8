#include "pgbraid/app/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <fstream>

#include "pgbraid/net/socket.h"

namespace pgbraid::app {
namespace {

// Takes no std::string, so that nothing can change errno before it is read.
tl::unexpected<std::string> refused(std::string_view what, std::string_view name) {
  const std::string why = net::error_text(errno);
  return fail(fmt::format("cannot {} \"{}\": {}", what, name, why));
}

Result<> remove_stale_pidfile(const std::string& path) {
  std::ifstream file(path);
  if (!file) return {};
  if (pid_t owner = 0; !(file >> std::ws).eof()) {
    if (!(file >> owner) || owner <= 0) {
      return fail(fmt::format("pidfile \"{}\" exists and does not hold a process id", path));
    }
    // In a container, the process before a restart had the same id as this one.
    if (owner != getpid() && (kill(owner, 0) == 0 || errno != ESRCH)) {
      return fail(
          fmt::format("pidfile \"{}\" belongs to process {}, which is running", path, owner));
    }
  }
  if (unlink(path.c_str()) != 0) return refused("remove stale pidfile", path);
  return {};
}

Result<> write_pid(const std::string& path, pid_t pid) {
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
  if (fd < 0) return refused("create pidfile", path);
  const bool written = dprintf(fd, "%d\n", pid) > 0;
  if (close(fd) == 0 && written) return {};
  auto failure = refused("write pidfile", path);
  unlink(path.c_str());
  return failure;
}

}  // namespace

Result<> become_user(const std::string& name) {
  const passwd* user = getpwnam(name.c_str());
  if (user == nullptr) return fail(fmt::format("system user \"{}\" does not exist", name));
  const uid_t uid = user->pw_uid;
  const gid_t gid = user->pw_gid;
  if (uid == geteuid()) return {};
  if (initgroups(name.c_str(), gid) != 0 || setgid(gid) != 0 || setuid(uid) != 0) {
    return refused("become user", name);
  }
  return {};
}

void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::optional<std::string> descriptor_shortage(const config::Settings& settings,
                                               std::uint64_t limit) {
  // This allows for loops, listeners, files and HTTP. At least one pool's servers must fit too.
  constexpr std::uint64_t kOwnUse = 100;
  const std::uint64_t needed =
      kOwnUse + settings.max_client_conn + settings.default_pool_size + settings.reserve_pool_size;
  if (needed <= limit) return std::nullopt;
  return fmt::format(
      "max_client_conn = {} cannot fit: it needs at least {} file descriptors and the limit is {}. "
      "Raise the hard limit (LimitNOFILE= for systemd, --ulimit nofile= for Docker, or ulimit -Hn)",
      settings.max_client_conn, needed, limit);
}

Result<Daemon> Daemon::fork() {
  int ends[2] = {-1, -1};
  const pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? ::fork() : -1;
  if (child < 0) return fail("cannot go into the background: " + net::error_text(errno));
  if (child > 0) {
    close(ends[1]);
    char mark = 0;
    _exit(read(ends[0], &mark, 1) == 1 ? 0 : 1);
  }
  close(ends[0]);
  setsid();
  return Daemon(ends[1]);
}

void Daemon::ready() const {
  const int nowhere = open("/dev/null", O_RDWR);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere, standard);
  if (nowhere > STDERR_FILENO) close(nowhere);
  [[maybe_unused]] const ssize_t told = write(parent_, "", 1);
  close(parent_);
}

Result<std::unique_ptr<Pidfile>> Pidfile::create(const std::string& path) {
  if (const Result<> cleared = remove_stale_pidfile(path); !cleared) return fail(cleared.error());
  return write_pid(path, getpid()).map([&path] { return std::make_unique<Pidfile>(path); });
}

// A reader must never find the file empty.
Result<> Pidfile::pass_to(const std::string& path, pid_t owner) {
  const std::string next = path + ".new";
  unlink(next.c_str());
  if (Result<> written = write_pid(next, owner); !written) return written;
  if (rename(next.c_str(), path.c_str()) != 0) return refused("replace pidfile", path);
  return {};
}

Pidfile::~Pidfile() {
  if (pid_t owner = 0; (std::ifstream(path_) >> owner) && owner == getpid()) unlink(path_.c_str());
}

}  // namespace pgbraid::app
