#include "pgbraid/net/listener.h"

#include <fcntl.h>
#include <grp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "open_poll.h"
#include "pgbraid/base/text.h"
#include "pgbraid/log/log.h"
#include "pgbraid/net/descriptors.h"

namespace pgbraid::net {
namespace {

constexpr int kAcceptsPerTurn = 64;
constexpr auto kAcceptPause = std::chrono::milliseconds(100);
constexpr auto kDescriptorPoll = std::chrono::milliseconds(1);
constexpr auto kLongestDescriptorWait = std::chrono::milliseconds(20);
constexpr auto kAcceptWarningGap = std::chrono::seconds(5);

bool is_socket_file(const io::Address& address) {
  return address.is_unix() && !address.path().starts_with('@');
}

Result<> remove_stale_socket(const io::Address& address) {
  const std::string path(address.path());
  struct stat file{};
  if (lstat(path.c_str(), &file) != 0) return {};
  if (!S_ISSOCK(file.st_mode)) return fail("the file exists and is not a socket");
  const auto probe = Socket::open(AF_UNIX);
  if (!probe) return fail(probe.error());
  sockaddr_storage native;
  const socklen_t size = address.to_native(native);
  if (::connect(probe->fd(), reinterpret_cast<sockaddr*>(&native), size) == 0 || errno == EAGAIN) {
    return fail("unix socket is in use by another process");
  }
  if (errno != ECONNREFUSED || unlink(path.c_str()) != 0) return fail(error_text(errno));
  return {};
}

Result<gid_t> group_id(const std::string& name) {
  if (const auto id = parse_integer<gid_t>(name)) return *id;
  if (const group* found = getgrnam(name.c_str())) return found->gr_gid;
  return fail(fmt::format("group \"{}\" does not exist", name));
}

Result<> set_access(const std::string& path, const ListenOptions& options) {
  if (!options.unix_group.empty()) {
    const auto id = group_id(options.unix_group);
    if (!id) return fail(id.error());
    if (lchown(path.c_str(), static_cast<uid_t>(-1), *id) != 0) {
      return fail("cannot set its group: " + error_text(errno));
    }
  }
  if (chmod(path.c_str(), options.unix_mode) != 0) return fail(error_text(errno));
  return {};
}

Result<> prepare_tcp(const Socket& socket, int family, const ListenOptions& options) {
  Result<> set = socket.set_option(SOL_SOCKET, SO_REUSEADDR, 1, "SO_REUSEADDR");
  if (set && family == AF_INET6) set = socket.set_option(IPPROTO_IPV6, IPV6_V6ONLY, 1, "V6ONLY");
  if (set && options.reuse_port) set = socket.set_option(SOL_SOCKET, SO_REUSEPORT, 1, "REUSEPORT");
  if (set && options.defer_accept) {
    constexpr int kSeconds = 45;
    set = socket.set_option(IPPROTO_TCP, TCP_DEFER_ACCEPT, kSeconds, "TCP_DEFER_ACCEPT");
  }
  return set;
}

Socket spare_descriptor() { return Socket::open(AF_UNIX).value_or(Socket()); }

}  // namespace

Result<std::unique_ptr<Listener>> Listener::bind(const io::Address& address,
                                                 const ListenOptions& options) {
  const auto refuse = [&](const std::string& why) {
    return fail(fmt::format("cannot listen on {}: {}", address.text(), why));
  };
  auto socket = Socket::open(address.family());
  if (!socket) return refuse(socket.error());
  Result<> ready;
  if (!address.is_unix()) ready = prepare_tcp(*socket, address.family(), options);
  if (is_socket_file(address)) ready = remove_stale_socket(address);
  if (!ready) return refuse(ready.error());

  const int fd = socket->fd();
  sockaddr_storage native;
  const socklen_t size = address.to_native(native);
  if (::bind(fd, reinterpret_cast<sockaddr*>(&native), size) != 0) return refuse(error_text(errno));
  auto listener = std::make_unique<Listener>(std::move(*socket));
  listener->owns_file_ = is_socket_file(address);
  // Nobody can connect before listen(), so the wider mode that bind() gave is never used.
  if (listener->owns_file_) ready = set_access(std::string(address.path()), options);
  if (!ready) return refuse(ready.error());
  if (listen(fd, options.backlog) != 0) return refuse(error_text(errno));
  return listener;
}

Result<std::unique_ptr<Listener>> Listener::adopt(int fd) {
  int listening = 0;
  socklen_t size = sizeof listening;
  if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) != 0 || listening == 0) {
    return fail(fmt::format("descriptor {} is not a listening socket", fd));
  }
  return std::make_unique<Listener>(Socket(fd));
}

Listener::Listener(Socket socket) : socket_(std::move(socket)), address_(socket_.local()) {}

Listener::~Listener() {
  if (owns_file_) unlink(std::string(address_.path()).c_str());
}

Result<> Listener::start(Loop& loop, io::Callback<Socket> accepted) {
  // This also makes an adopted descriptor non-blocking.
  if (const int error = open_poll(poll_, loop, socket_.fd(), this)) return fail(error_text(error));
  loop_ = &loop;
  accepted_ = std::move(accepted);
  pause_timer_ = std::make_unique<io::Timer>(loop, [this] { watch(); });
  watch();
  return {};
}

void Listener::set_socket_options(const SocketOptions& options) {
  options_ = options;
  socket_.fit_segments_to(options.buffer_bytes);
}

void Listener::watch() {
  if (spare_.fd() < 0) spare_ = spare_descriptor();
  uv_poll_start(poll_.get(), UV_READABLE, [](uv_poll_t* poll, int status, int) {
    auto* self = static_cast<Listener*>(poll->data);
    // On an error libuv has stopped watching.
    if (status < 0) self->pause_timer_->start(kAcceptPause);
    self->on_readable();
  });
}

void Listener::pause(Duration time) {
  uv_poll_stop(poll_.get());
  pause_timer_->start(time);
}

void Listener::on_readable() {
  for (int count = 0; count < kAcceptsPerTurn; ++count) {
    if (must_wait_for_descriptors()) return pause(kDescriptorPoll);
    if (!accept_one()) return;
  }
}

// The threads that take the connections free descriptors by closing older ones, and accepting must
// not outrun them. The wait is bounded, as there may be nothing for them to close.
bool Listener::must_wait_for_descriptors() {
  return loop_->now() - last_accept_ < kLongestDescriptorWait &&
         descriptor_supply() == DescriptorSupply::kNearlyGone;
}

void Listener::accept_some(int most) {
  while (most-- > 0 && accept_one()) {
  }
}

bool Listener::accept_one() {
  sockaddr_storage native{};
  socklen_t size = sizeof native;
  auto* peer = reinterpret_cast<sockaddr*>(&native);
  const int fd = accept4(socket_.fd(), peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (fd < 0) {
    if (errno == ECONNABORTED || errno == EINTR) return true;
    if (errno != EAGAIN) on_accept_error(errno);
    return false;
  }
  last_accept_ = loop_->now();
  Socket socket(fd, io::Address::from_native(peer, size));
  // Options fail only on a connection that is already dead, which its first read will show.
  (void)socket.apply(options_, address_.family());
  accepted_(std::move(socket));
  return true;
}

void Listener::on_accept_error(int error) {
  if (loop_->now() >= next_warning_) {
    next_warning_ = loop_->now() + kAcceptWarningGap;
    log::warning("cannot accept connections on {}: {}", address_.text(), error_text(error));
  }
  if ((error == EMFILE || error == ENFILE) && spare_.fd() >= 0) {
    spare_.close();
    Socket(accept4(socket_.fd(), nullptr, nullptr, SOCK_CLOEXEC)).close();
    spare_ = spare_descriptor();
    if (spare_.fd() >= 0) return;
  }
  pause(kAcceptPause);
}

}  // namespace pgbraid::net
