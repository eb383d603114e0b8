#pragma once

#include <sys/socket.h>

#include <memory>
#include <string>
#include <vector>

#include "pgbraid/io/timer.h"
#include "pgbraid/net/loop.h"
#include "pgbraid/net/socket.h"

namespace pgbraid::net {

struct ListenOptions {
  int backlog = SOMAXCONN;
  bool reuse_port = false;
  bool defer_accept = false;
  unsigned unix_mode = 0777;
  std::string unix_group;
};

// A listening socket. Any thread may make one; once started, it belongs to that loop's thread.
class Listener {
 public:
  // A unix socket file that nobody answers on is replaced; a live one is an error.
  [[nodiscard]] static Result<std::unique_ptr<Listener>> bind(const io::Address& address,
                                                              const ListenOptions& options);
  // Takes over a socket that is already listening.
  [[nodiscard]] static Result<std::unique_ptr<Listener>> adopt(int fd);

  explicit Listener(Socket socket);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  // Removes the unix socket file that bind() made.
  ~Listener();

  // `accepted` must not destroy the listener. When the process is out of descriptors, waiting
  // peers are accepted and closed at once.
  [[nodiscard]] Result<> start(Loop& loop, io::Callback<Socket> accepted);
  // Stops accepting until the next start(). The socket goes on listening.
  void stop() {
    poll_.reset();
    pause_timer_.reset();
  }
  // Accepts up to `most` waiting peers now. Closing a listener resets those that wait.
  void accept_some(int most);
  // For the connections accepted from now on.
  void set_socket_options(const SocketOptions& options);

  [[nodiscard]] const io::Address& address() const { return address_; }
  [[nodiscard]] const Socket& socket() const { return socket_; }
  // Whether it is to remove its unix socket file.
  [[nodiscard]] bool owns_file() const { return owns_file_; }
  void set_owns_file(bool owns) { owns_file_ = owns; }

 private:
  void watch();
  void on_readable();
  // False if no more can be accepted for now.
  bool accept_one();
  [[nodiscard]] bool must_wait_for_descriptors();
  void pause(Duration time);
  void on_accept_error(int error);

  Socket socket_;
  Socket spare_;  // Given up for a moment to turn a peer away when descriptors run out.
  io::Address address_;
  SocketOptions options_;
  bool owns_file_ = false;
  Loop* loop_ = nullptr;
  Time next_warning_;
  Time last_accept_;
  io::Callback<Socket> accepted_;
  Handle<uv_poll_s> poll_;
  std::unique_ptr<io::Timer> pause_timer_;
};

}  // namespace pgbraid::net
