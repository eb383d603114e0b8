#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "pgbraid/io/stream.h"
#include "pgbraid/net/loop.h"
#include "pgbraid/net/socket.h"
#include "pgbraid/net/tls.h"

namespace pgbraid::net {

class SilenceWatch;
class TlsSession;

// A connected socket, with or without TLS. It holds no buffer while idle.
class Stream final : public io::Stream {
 public:
  using TlsDone = io::Callback<Result<>>;

  Stream(Loop& loop, Socket socket);
  ~Stream() override;

  void set_handler(io::StreamHandler* handler) override;
  void set_input_limit(std::size_t limit) override {
    input_limit_ = limit;
    resume_input();
  }
  void resume_input() override {
    if (input_stopped_) restart_input();
  }
  [[nodiscard]] Buffer& out() override {
    mark_dirty();
    return out_;
  }
  void send(std::string_view bytes) override;
  void flush() override;
  [[nodiscard]] std::size_t pending_output() const override { return closed() ? 0 : out_.size(); }
  void end_output() override;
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

  // The connection that a socket stands for, if another process carries its bytes.
  struct Origin {
    io::Address local;
    std::string tls;
  };
  void stand_for(Origin origin) { origin_ = std::make_unique<const Origin>(std::move(origin)); }
  // Takes the socket out of a stream without TLS, which is then of no more use.
  [[nodiscard]] Socket release_socket() {
    detach();
    return std::move(socket_);
  }

  // Neither may be called during a handshake, and the loop must be a net::Loop.
  void detach() override;
  void attach(io::Loop& loop) override;

  [[nodiscard]] const io::Address& peer() const override { return socket_.peer(); }
  void set_peer(io::Address peer) { socket_.set_peer(std::move(peer)); }
  [[nodiscard]] io::Address local() const override {
    return origin_ ? origin_->local : socket_.local();
  }
  [[nodiscard]] int descriptor() const override { return socket_.fd(); }
  [[nodiscard]] std::string tls_description() const override {
    return origin_ ? origin_->tls : tls_info().description;
  }
  [[nodiscard]] Loop& loop() const { return *loop_; }
  [[nodiscard]] const Socket& socket() const { return socket_; }

 private:
  friend class Loop;
  friend class LingeringClose;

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
  io::StreamHandler* handler_ = nullptr;
  Socket socket_;
  Handle<uv_poll_s> poll_;  // After socket_: the watch must end before the descriptor closes.
  std::shared_ptr<TlsSession> tls_;
  std::unique_ptr<SilenceWatch> silence_watch_;
  std::unique_ptr<const Origin> origin_;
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

}  // namespace pgbraid::net
