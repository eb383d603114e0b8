#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/net/loop.h"
#include "pgbraid/net/socket.h"

namespace pgbraid::net {

// A unix socket to another process, which carries whole messages and, with them, sockets.
class MessageSocket {
 public:
  static constexpr std::size_t kMostSockets = 253;  // In one message. This is the kernel's limit.

  struct Message {
    std::string bytes;
    std::vector<Socket> sockets = {};
  };

  explicit MessageSocket(Socket socket) : socket_(std::move(socket)) {}
  MessageSocket(const MessageSocket&) = delete;
  MessageSocket& operator=(const MessageSocket&) = delete;
  ~MessageSocket() = default;

  // Blocks until a message has come. It is for use before start().
  [[nodiscard]] Result<Message> await(Duration timeout);
  // `received` gets each message and, last, the reason why no more will come. It may call stop(),
  // but must not destroy this object.
  [[nodiscard]] Result<> start(Loop& loop, io::Callback<Result<Message>> received);
  // Closes the socket. Nothing more is sent or received.
  void stop();

  // Writes at once what the socket will take. A failure ends the connection.
  void send(Message message);
  [[nodiscard]] bool flushed() const { return unsent_.empty(); }

 private:
  void on_ready();
  void watch();
  void write();
  // Returns whether anything has been read.
  [[nodiscard]] Result<bool> read();
  [[nodiscard]] std::optional<Message> take_message();

  Socket socket_;
  Handle<uv_poll_s> poll_;
  io::Callback<Result<Message>> received_;
  std::deque<Message> unsent_;  // Each has its header. Sockets go with a message's first byte.
  std::size_t sent_ = 0;        // Of the first.
  std::string in_;
  std::deque<Socket> sockets_in_;
};

}  // namespace pgbraid::net
