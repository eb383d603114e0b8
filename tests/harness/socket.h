#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "harness/system.h"

// Blocking sockets with deadlines, on loopback only.
namespace pgbraid::test {

class Socket {
 public:
  explicit Socket(int descriptor = -1) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept { *this = std::move(other); }
  Socket& operator=(Socket&& other) noexcept;
  ~Socket() { close(); }

  // To 127.0.0.1. The result is not open if nothing listens there.
  [[nodiscard]] static Socket connect(int port);

  [[nodiscard]] bool open() const { return descriptor_ >= 0; }
  [[nodiscard]] int descriptor() const { return descriptor_; }

  // Keeps what arrives meanwhile, so that neither side blocks the other. False if the peer is gone.
  bool send(std::string_view bytes);
  // Sends without reading until the peer takes nothing for `stall`; returns the bytes sent.
  std::size_t send_until_blocked(std::string_view bytes, Millis stall);
  // Exactly `size` bytes, or nothing if the stream ends first.
  std::optional<std::string> receive(std::size_t size);
  // All that arrives before the peer closes.
  std::string receive_rest();
  // Whether bytes, or the end of the stream, arrive within `limit`.
  [[nodiscard]] bool readable(Millis limit);

  void close();
  void reset();       // Closes with RST.
  void half_close();  // Ends only our direction.

 private:
  bool fill();

  int descriptor_ = -1;
  std::string input_;
  std::size_t taken_ = 0;  // Bytes at the front of input_ that were already handed out.
};

// A free port on 127.0.0.1. While this lives the kernel gives it to nobody else, yet a server that
// sets SO_REUSEADDR can listen on it, and until one does connections are refused.
class Port {
 public:
  Port();

  [[nodiscard]] int number() const { return number_; }
  // Makes this the listener, for a test that plays the server.
  void listen();
  // The result is not open if nobody connects within `limit`.
  [[nodiscard]] Socket accept(Millis limit = kPatience);
  [[nodiscard]] int descriptor() const { return socket_.descriptor(); }

 private:
  Socket socket_;
  int number_ = 0;
};

struct HttpResponse {
  int status = 0;
  std::string headers;
  std::string body;
};

[[nodiscard]] HttpResponse http_get(int port, std::string_view path);

}  // namespace pgbraid::test
