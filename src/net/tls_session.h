#pragma once

#include <openssl/ssl.h>

#include <span>

#include "pgbraid/net/stream.h"

namespace pgbraid::net {

// The outcome of a read or a write. A short count without `ended` means that the socket would
// block.
struct Transfer {
  std::size_t bytes = 0;
  bool ended = false;
  int error = 0;  // An errno, or 0 for an orderly end.
};

// The oldest reason in this thread's OpenSSL error queue, which it empties.
[[nodiscard]] std::string take_tls_error();

// OpenSSL's side of one connection. While a handshake step runs, only that step's thread may call
// its methods; the public fields always belong to the loop.
class TlsSession {
 public:
  enum class Step : std::uint8_t { kDone, kWantRead, kWantWrite, kFailed };

  TlsSession(std::shared_ptr<const TlsContext> context, int fd);

  void expect_host(const std::string& host);
  // Bytes of the handshake that were read from the socket before it began.
  void open_with(std::string_view bytes);
  // Makes the next step fail.
  void fail_with(std::string why) { failure_ = std::move(why); }
  [[nodiscard]] Step handshake();

  [[nodiscard]] Transfer read(std::span<char> room);
  [[nodiscard]] Transfer write(std::string_view bytes);
  // Whether OpenSSL holds input, which no poll would report.
  [[nodiscard]] bool has_input() const { return SSL_has_pending(ssl_.get()) == 1; }
  void send_close_notify();

  [[nodiscard]] TlsInfo info() const;
  [[nodiscard]] const std::string& failure() const { return failure_; }

  Stream::TlsDone done;
  io::Pending step;
  // A stream destroyed during a step leaves its socket here, so that the step cannot touch a
  // descriptor that has been reused.
  Socket orphan;

 private:
  Transfer stopped(std::size_t bytes);
  [[nodiscard]] std::string handshake_failure(int kind, int error) const;

  std::shared_ptr<const TlsContext> context_;
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_;
  std::string failure_;
  bool direct_ = false;
};

}  // namespace pgbraid::net
