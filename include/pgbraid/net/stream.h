#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "pgbraid/base/buffer.h"
#include "pgbraid/net/loop.h"
#include "pgbraid/net/socket.h"
#include "pgbraid/net/tls.h"

namespace pgbraid::net {

class SilenceWatch;
class TlsSession;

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

// A connected socket, with or without TLS. It holds no buffer while idle.
// Destroying it closes the socket at once and drops unwritten output; see close_after_flush().
class Stream {
 public:
  static constexpr std::size_t kReadSize = std::size_t{256} << 10;
  // A producer that stops at this much pending_output() or more is sure to get on_drained().
  static constexpr std::size_t kDrainMark = std::size_t{16} << 10;

  using TlsDone = Callback<Result<>>;

  Stream(Loop& loop, Socket socket);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  // With no handler, input and a hang-up wait for the next one. A new handler gets on_input()
  // later in this turn if in() still holds bytes then.
  void set_handler(StreamHandler* handler);

  [[nodiscard]] Buffer& in() { return in_; }
  // Reading stops while in() holds this much or more; kReadSize at first.
  void set_input_limit(std::size_t limit) {
    input_limit_ = limit;
    resume_input();
  }
  // Call after consuming from in() outside on_input(). Nearly free if reading had not stopped.
  void resume_input() {
    if (input_stopped_) restart_input();
  }

  // What is appended here is written at the end of the turn. Do not keep the reference.
  [[nodiscard]] Buffer& out() {
    mark_dirty();
    return out_;
  }
  // Like out().append(), but a large chunk goes straight to the socket, uncopied, if it can.
  void send(std::string_view bytes);
  // Writes now what the socket will take.
  void flush();
  [[nodiscard]] std::size_t pending_output() const { return closed() ? 0 : out_.size(); }
  // True once a hang-up or failure is known, which may be before on_closed(). Output is dropped.
  [[nodiscard]] bool closed() const { return state_ >= State::kBroken; }
  // Makes a TCP stream fail once its peer has acknowledged no output for this long.
  void limit_silence(Duration limit);

  // Each of these starts a handshake, whose steps run off the loop. The handler hears nothing
  // until `done` has run; after a failure it hears nothing more, and the stream is of no use.
  // accept_tls and connect_tls first write out() in the clear, and fail if in() is not empty.
  void accept_tls(std::shared_ptr<const TlsContext> context, TlsDone done);
  void connect_tls(std::shared_ptr<const TlsContext> context, const std::string& host,
                   TlsDone done);
  // For a peer that opened with a handshake: in() holds its first bytes, unconsumed. Fails unless
  // the peer asks for our ALPN name.
  void accept_direct_tls(std::shared_ptr<const TlsContext> context, TlsDone done);
  [[nodiscard]] bool is_tls() const { return tls_ != nullptr && state_ != State::kHandshake; }
  // Worked out at each call; empty without TLS.
  [[nodiscard]] TlsInfo tls_info() const;

  // To move between threads: detach() on the old loop's thread, hand the stream over (by
  // Loop::post, say), then attach() on the new one's. In between, any thread may destroy it.
  // The handler and buffered bytes stay. Not during a handshake.
  void detach();
  void attach(Loop& loop);

  [[nodiscard]] Loop& loop() const { return *loop_; }
  [[nodiscard]] const Address& peer() const { return socket_.peer(); }
  [[nodiscard]] Address local() const { return socket_.local(); }
  [[nodiscard]] const Socket& socket() const { return socket_; }

 private:
  friend class Loop;
  friend class LingeringClose;
  friend void close_after_flush(std::unique_ptr<Stream> stream);

  enum class State : std::uint8_t {
    kOpen,
    kHandshake,
    kBroken,    // A write failed or the peer hung up; the kernel may still hold input.
    kEnded,     // All input is read; the handler has yet to be told.
    kReported,  // Nothing more will happen.
  };
  // The work that is scheduled for the end of the turn, as bits.
  enum Due : std::uint8_t { kInputDue = 1, kDrainDue = 2, kTlsReadDue = 4 };
  static constexpr std::uint32_t kNoSlot = UINT32_MAX;

  void mark_dirty() {
    if (slot_ == kNoSlot) join_dirty_list();
  }
  void join_dirty_list();
  void schedule(Due due);
  bool take_due(Due due);
  void restart_input();
  void update_watch();
  void watch(int events);
  void on_ready(int status, int events);
  bool serve();
  bool tell_handler();
  template <typename Call>
  bool call_handler(Call call);
  void read_input();
  void read_after_hangup();
  std::size_t read_some(std::size_t most);
  void write_output();
  std::size_t write_some(std::string_view bytes);
  void end_with(State state, int error);
  [[nodiscard]] std::string close_reason() const;
  void finish_output();

  void begin_handshake(std::shared_ptr<const TlsContext> context, TlsDone done);
  void reject_early_input();
  void step_handshake();
  void end_handshake(bool succeeded);

  Loop* loop_ = nullptr;
  StreamHandler* handler_ = nullptr;
  Socket socket_;
  Handle<uv_poll_s> poll_;  // After socket_: the watch must end before the descriptor closes.
  std::shared_ptr<TlsSession> tls_;
  std::unique_ptr<SilenceWatch> silence_watch_;
  Buffer in_;
  Buffer out_;
  std::size_t input_limit_ = kReadSize;
  bool* gone_ = nullptr;          // During a callback, points to a flag that detach() sets.
  std::uint32_t slot_ = kNoSlot;  // Its place in the loop's dirty list.
  int error_ = 0;
  State state_ = State::kOpen;
  std::uint8_t watched_ = 0;  // The events libuv has been asked for; a change costs system calls.
  std::uint8_t due_ = 0;
  bool input_stopped_ = false;
  bool output_blocked_ = false;
};

// Sends a stream's pending output and closes it, within a few seconds whatever the peer does. Input
// is read and dropped meanwhile: closing with unread input would reset the connection, and the peer
// could lose that output. The stream must be attached.
void close_after_flush(std::unique_ptr<Stream> stream);

}  // namespace pgbraid::net
