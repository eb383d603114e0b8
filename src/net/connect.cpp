#include "pgbraid/net/connect.h"

#include <cerrno>

#include "open_poll.h"
#include "pgbraid/net/cross_thread_callback.h"

namespace pgbraid::net {
namespace {

// A non-blocking connect() that is under way.
class Connecting final : public io::AsyncOperation {
 public:
  Connecting(Loop& loop, Connected done) : loop_(loop), done_(std::move(done)) {}

  Result<> start(const io::Address& address, const SocketOptions& options) {
    auto socket = Socket::open(address.family(), address);
    if (!socket) return fail(socket.error());
    socket_ = std::move(*socket);
    if (auto applied = socket_.apply(options, address.family()); !applied) return applied;
    if (options.buffer_bytes > 0) socket_.fit_segments_to(options.buffer_bytes);
    if (!address.is_unix()) silence_limit_ = options.silence_limit;
    sockaddr_storage native;
    const socklen_t size = address.to_native(native);
    if (::connect(socket_.fd(), reinterpret_cast<sockaddr*>(&native), size) != 0 &&
        errno != EINPROGRESS) {
      return fail(error_text(errno));
    }
    if (const int error = open_poll(poll_, loop_, socket_.fd(), this)) {
      return fail(error_text(error));
    }
    uv_poll_start(poll_.get(), UV_WRITABLE, [](uv_poll_t* poll, int, int) {
      static_cast<Connecting*>(poll->data)->finish();
    });
    return {};
  }

  Connected take_callback() { return std::exchange(done_, nullptr); }

 private:
  void finish() {
    poll_.reset();
    int error = 0;
    socklen_t size = sizeof error;
    if (getsockopt(socket_.fd(), SOL_SOCKET, SO_ERROR, &error, &size) != 0) error = errno;
    if (error != 0) {
      socket_.close();
      take_callback()(fail(error_text(error)));
    } else {
      auto stream = std::make_unique<Stream>(loop_, std::move(socket_));
      if (silence_limit_ > Duration::zero()) stream->limit_silence(silence_limit_);
      take_callback()(std::move(stream));
    }
  }

  Loop& loop_;
  Connected done_;
  Socket socket_;
  Duration silence_limit_{};
  Handle<uv_poll_t> poll_;
};

}  // namespace

io::Pending connect(Loop& loop, const io::Address& address, const SocketOptions& options,
                    Connected done) {
  auto attempt = std::make_unique<Connecting>(loop, std::move(done));
  const Result<> started = attempt->start(address, options);
  if (started) return attempt;
  using Failure = CrossThreadCallback<Result<std::unique_ptr<Stream>>>;
  auto failure = std::make_shared<Failure>(loop, attempt->take_callback());
  failure->send(fail(started.error()));
  return std::make_unique<Failure::Ticket>(std::move(failure));
}

}  // namespace pgbraid::net
