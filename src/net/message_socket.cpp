#include "pgbraid/net/message_socket.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "open_poll.h"

namespace pgbraid::net {
namespace {

struct MessageHeader {
  std::uint64_t bytes;
  std::uint64_t sockets;
};

// The arguments of sendmsg() and recvmsg().
struct Envelope {
  Envelope(char* data, std::size_t size) : part{data, size} {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control;
    header.msg_controllen = sizeof control;
  }

  void enclose(const std::vector<Socket>& sockets) {
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sockets.size() * sizeof(int));
    for (std::size_t i = 0; i < sockets.size(); ++i) {
      const int fd = sockets[i].fd();
      std::memcpy(CMSG_DATA(rights) + i * sizeof fd, &fd, sizeof fd);
    }
    header.msg_controllen = sockets.empty() ? 0 : CMSG_SPACE(sockets.size() * sizeof(int));
  }

  void take_sockets(std::deque<Socket>& sockets) {
    const cmsghdr* rights = CMSG_FIRSTHDR(&header);
    if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return;
    for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
      sockets.emplace_back(fd);
    }
  }

  iovec part;
  alignas(cmsghdr) char control[CMSG_SPACE(MessageSocket::kMostSockets * sizeof(int))] = {};
  msghdr header{};
};

}  // namespace

Result<MessageSocket::Message> MessageSocket::await(Duration timeout) {
  while (true) {
    if (auto message = take_message()) return std::move(*message);
    pollfd watched{socket_.fd(), POLLIN, 0};
    if (poll(&watched, 1, static_cast<int>(timeout / std::chrono::milliseconds(1))) == 0)
      return fail("no message came in time");
    if (const Result<bool> got = read(); !got) return fail(got.error());
  }
}

Result<> MessageSocket::start(Loop& loop, io::Callback<Result<Message>> received) {
  if (const int error = open_poll(poll_, loop, socket_.fd(), this)) return fail(error_text(error));
  received_ = std::move(received);
  watch();
  return {};
}

void MessageSocket::stop() {
  poll_.reset();
  socket_.close();
  unsent_.clear();
}

void MessageSocket::watch() {
  if (!poll_) return;
  uv_poll_start(poll_.get(), UV_READABLE | (flushed() ? 0 : UV_WRITABLE),
                [](uv_poll_t* poll, int /*status*/, int /*events*/) {
                  static_cast<MessageSocket*>(poll->data)->on_ready();
                });
}

void MessageSocket::on_ready() {
  if (!flushed()) write();
  Result<bool> got = true;
  while (poll_ && got.value_or(false)) {
    got = read();
    for (auto message = take_message(); message && poll_; message = take_message())
      received_(std::move(*message));
  }
  if (got || !poll_) return;
  stop();
  received_(fail(got.error()));
}

void MessageSocket::send(Message message) {
  if (socket_.fd() < 0) return;
  const MessageHeader header{message.bytes.size(), message.sockets.size()};
  message.bytes.insert(0, reinterpret_cast<const char*>(&header), sizeof header);
  unsent_.push_back(std::move(message));
  if (unsent_.size() == 1) write();
}

void MessageSocket::write() {
  while (!flushed()) {
    Message& first = unsent_.front();
    Envelope envelope(first.bytes.data() + sent_, first.bytes.size() - sent_);
    envelope.enclose(first.sockets);
    const ssize_t size = sendmsg(socket_.fd(), &envelope.header, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) break;
    if (size < 0) {
      // What the peer has sent can still be read, and then the end is reported.
      shutdown(socket_.fd(), SHUT_RDWR);
      unsent_.clear();
      sent_ = 0;
      break;
    }
    first.sockets.clear();
    sent_ += static_cast<std::size_t>(size);
    if (sent_ < first.bytes.size()) continue;
    unsent_.pop_front();
    sent_ = 0;
  }
  watch();
}

Result<bool> MessageSocket::read() {
  constexpr std::size_t kMostRead = std::size_t{64} << 10;
  char room[kMostRead];
  Envelope envelope(room, sizeof room);
  const ssize_t size = recvmsg(socket_.fd(), &envelope.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  if (size < 0 && errno != ECONNRESET) return fail(error_text(errno));
  if (size <= 0) return fail("it has closed the connection");
  envelope.take_sockets(sockets_in_);
  if ((envelope.header.msg_flags & MSG_CTRUNC) != 0) return fail(error_text(EMFILE));
  in_.append(room, static_cast<std::size_t>(size));
  return true;
}

std::optional<MessageSocket::Message> MessageSocket::take_message() {
  MessageHeader header{};
  if (in_.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, in_.data(), sizeof header);
  if (in_.size() - sizeof header < header.bytes || sockets_in_.size() < header.sockets)
    return std::nullopt;
  Message message{in_.substr(sizeof header, header.bytes)};
  in_.erase(0, sizeof header + header.bytes);
  for (; header.sockets > 0; --header.sockets) {
    message.sockets.push_back(std::move(sockets_in_.front()));
    sockets_in_.pop_front();
  }
  return message;
}

}  // namespace pgbraid::net
