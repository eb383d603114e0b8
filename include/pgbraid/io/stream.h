#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "pgbraid/base/buffer.h"
#include "pgbraid/io/address.h"

namespace pgbraid::io {

class Loop;

// Receives a stream's events. Calls come only from the loop, never from inside a call to the
// stream. Each may destroy the stream, detach it or give it another handler.
class StreamHandler {
 public:
  // More input is in in(). What the handler does not consume stays for the next call.
  virtual void on_input() = 0;
  // All output is written, after it had blocked or had reached Stream::kDrainMark.
  virtual void on_drained() {}
  // The peer hung up or the socket failed; the last call. Everything the peer sent has been shown
  // to on_input(), even past the input limit, and what was not consumed is still in in().
  virtual void on_closed(std::string_view reason) = 0;

 protected:
  ~StreamHandler() = default;
};

// A connection, as a state machine sees it: bytes that have come in, and bytes that are to go out.
// Destroying it closes it at once and drops unwritten output; see Loop::close_after_flush().
class Stream {
 public:
  static constexpr std::size_t kReadSize = std::size_t{256} << 10;
  // A producer that stops at this much pending_output() or more is sure to get on_drained().
  static constexpr std::size_t kDrainMark = std::size_t{16} << 10;

  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  // With no handler, input and a hang-up wait for the next one. A new handler gets on_input()
  // later in this turn if in() still holds bytes then.
  virtual void set_handler(StreamHandler* handler) = 0;

  [[nodiscard]] Buffer& in() { return in_; }
  // Reading stops while in() holds this much or more; kReadSize at first.
  virtual void set_input_limit(std::size_t limit) = 0;
  // Call it after consuming from in() outside on_input(). It is nearly free if reading had not
  // stopped.
  virtual void resume_input() = 0;

  // What is appended here is written at the end of the turn. Do not keep the reference.
  [[nodiscard]] virtual Buffer& out() = 0;
  // Like out().append(), but a large chunk goes straight to the socket, uncopied, if it can.
  virtual void send(std::string_view bytes) = 0;
  // Writes now what the socket will take.
  virtual void flush() = 0;
  [[nodiscard]] virtual std::size_t pending_output() const = 0;
  // Writes what the socket will take, drops the rest, and tells the peer that no more will come.
  virtual void end_output() = 0;

  // To move between threads: detach() on the old loop's thread, hand the stream over (by
  // Loop::post, say), then attach() on the new one's. In between, any thread may destroy it.
  // The handler and buffered bytes stay.
  virtual void detach() = 0;
  virtual void attach(Loop& loop) = 0;

  // The rest is for the log and the console.
  [[nodiscard]] virtual const Address& peer() const = 0;
  [[nodiscard]] virtual Address local() const = 0;
  [[nodiscard]] virtual int descriptor() const = 0;
  [[nodiscard]] virtual std::string tls_description() const = 0;  // Empty without TLS.

 protected:
  Buffer in_;
};

// Moves one stream's input to another's output, unless much is waiting there already.
inline void pass_input(Stream& from, Stream& to, bool whatever_waits = false) {
  if (from.in().empty() || (to.pending_output() >= Stream::kReadSize && !whatever_waits)) return;
  to.send(from.in().view());
  from.in().clear();
  from.resume_input();
}

}  // namespace pgbraid::io
