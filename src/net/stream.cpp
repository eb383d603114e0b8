#include "pgbraid/net/stream.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "open_poll.h"
#include "pgbraid/net/offload.h"
#include "silence_watch.h"
#include "tls_session.h"

namespace pgbraid::net {
namespace {

// From this size on, a copy costs more than a write of its own.
constexpr std::size_t kDirectSendSize = std::size_t{32} << 10;
// This is more than a socket's receive buffer holds. It bounds the reading from a peer that refuses
// our output but keeps sending.
constexpr std::size_t kMostReadAfterHangup = std::size_t{64} << 20;

Transfer transfer_of(ssize_t result) {
  if (result > 0) return {static_cast<std::size_t>(result)};
  if (result == 0) return {0, true};
  if (errno == EAGAIN || errno == EINTR) return {};
  return {0, true, errno};
}

// The C library's recv() and send() are cancellation points, which costs two atomic operations a
// call. No thread is ever cancelled here.
Transfer receive_plain(int fd, std::span<char> room) {
  return transfer_of(syscall(SYS_recvfrom, fd, room.data(), room.size(), 0, nullptr, nullptr));
}

Transfer send_plain(int fd, std::string_view bytes) {
  return transfer_of(syscall(SYS_sendto, fd, bytes.data(), bytes.size(), MSG_NOSIGNAL, nullptr, 0));
}

}  // namespace

Stream::Stream(Loop& loop, Socket socket) : socket_(std::move(socket)) { attach(loop); }

Stream::~Stream() {
  detach();
  if (!tls_) return;
  if (state_ == State::kOpen) tls_->send_close_notify();
  tls_->step.reset();
  tls_->done = nullptr;
  tls_->orphan = std::move(socket_);
}

void Stream::attach(io::Loop& loop) {
  loop_ = &static_cast<Loop&>(loop);
  in_.shrink();
  if (const int error = open_poll(poll_, *loop_, socket_.fd(), this))
    end_with(State::kEnded, error);
  update_watch();
  if (due_ != 0 || !out_.empty() || closed()) mark_dirty();
}

void Stream::detach() {
  if (gone_ != nullptr) *std::exchange(gone_, nullptr) = true;
  if (slot_ != kNoSlot) loop_->dirty_[std::exchange(slot_, kNoSlot)] = nullptr;
  poll_.reset();
  if (silence_watch_) silence_watch_->stop();
  watched_ = 0;
  loop_ = nullptr;
}

void Stream::set_handler(io::StreamHandler* handler) {
  handler_ = handler;
  if (handler == nullptr) return;
  if (state_ == State::kReported) state_ = State::kEnded;
  if (!in_.empty() || due_ != 0 || closed()) schedule(kInputDue);
}

void Stream::join_dirty_list() {
  if (loop_ == nullptr) return;
  slot_ = static_cast<std::uint32_t>(loop_->dirty_.size());
  loop_->dirty_.push_back(this);
}

void Stream::schedule(Due due) {
  due_ |= due;
  mark_dirty();
}

// Clears a scheduled event, and returns whether it was set.
bool Stream::take_due(Due due) { return (std::exchange(due_, due_ & ~due) & due) != 0; }

void Stream::update_watch() {
  if (state_ == State::kHandshake) return;
  if (closed()) return watch(0);
  watch((input_stopped_ ? UV_DISCONNECT : UV_READABLE) | (output_blocked_ ? UV_WRITABLE : 0));
}

void Stream::watch(int events) {
  if (events == watched_ || !poll_) return;
  watched_ = static_cast<std::uint8_t>(events);
  uv_poll_start(poll_.get(), events, [](uv_poll_t* poll, int status, int ready) {
    static_cast<Stream*>(poll->data)->on_ready(status, ready);
  });
}

void Stream::on_ready(int status, int events) {
  if (state_ == State::kHandshake) return step_handshake();
  if (status < 0 || (events & UV_DISCONNECT) != 0) {
    end_with(State::kBroken, 0);
  } else {
    if ((events & UV_WRITABLE) != 0) write_output();
    if ((events & UV_READABLE) != 0) read_input();
  }
  tell_handler();
}

bool Stream::serve() {
  if (state_ == State::kHandshake) return false;
  if (!output_blocked_) write_output();
  if (due_ == 0 && !closed()) return false;
  if (take_due(kTlsReadDue)) read_input();
  return tell_handler();
}

// Makes a call to the handler. False if the stream must not be touched afterwards.
template <typename Call>
bool Stream::call_handler(Call call) {
  bool gone = false;
  gone_ = &gone;
  call();
  if (gone) return false;
  gone_ = nullptr;
  return true;
}

// True if the handler was called. Any call may change the handler or start a handshake.
bool Stream::tell_handler() {
  if (state_ == State::kBroken) read_after_hangup();
  const auto listening = [this] {
    return handler_ != nullptr && state_ != State::kHandshake && state_ != State::kReported;
  };
  bool called = false;
  if (listening() && take_due(kInputDue) && !in_.empty()) {
    if (!call_handler([this] { handler_->on_input(); })) return true;
    called = true;
  }
  if (listening() && take_due(kDrainDue) && !output_blocked_ && !closed()) {
    if (!call_handler([this] { handler_->on_drained(); })) return true;
    called = true;
  }
  in_.shrink();
  resume_input();
  // A handler that was set just now must see the buffered input before it is told of the end.
  if (listening() && state_ == State::kEnded && (due_ & kInputDue) == 0) {
    state_ = State::kReported;
    handler_->on_closed(close_reason());
    return true;
  }
  return called;
}

// Reading stops only when a ready socket meets a full buffer, so a handler that catches up within
// the turn costs no change of the event mask.
void Stream::read_input() {
  if (state_ != State::kOpen) return;
  if (in_.size() >= input_limit_) {
    input_stopped_ = true;
    return update_watch();
  }
  const std::size_t most = std::min(kReadSize, input_limit_ - in_.size());
  if (read_some(most) == most && tls_ && tls_->has_input()) schedule(kTlsReadDue);
}

void Stream::restart_input() {
  if (in_.size() >= input_limit_) return;
  input_stopped_ = false;
  update_watch();
  if (is_tls() && tls_->has_input()) schedule(kTlsReadDue);
}

void Stream::read_after_hangup() {
  std::size_t total = 0;
  while (state_ == State::kBroken) {
    const std::size_t got = read_some(kReadSize);
    total += got;
    if (got == 0 || total >= kMostReadAfterHangup) end_with(State::kEnded, 0);
  }
}

std::size_t Stream::read_some(std::size_t most) {
  const std::span<char> room = in_.prepare(most).first(most);
  const Transfer got = tls_ ? tls_->read(room) : receive_plain(socket_.fd(), room);
  in_.commit(got.bytes);
  if (got.bytes > 0) due_ |= kInputDue;
  if (got.ended) end_with(State::kEnded, got.error);
  return got.bytes;
}

void Stream::send(std::string_view bytes) {
  if (bytes.size() >= kDirectSendSize && state_ == State::kOpen && !output_blocked_) {
    write_output();
    if (out_.empty() && !closed()) {
      bytes.remove_prefix(write_some(bytes));
      if (bytes.empty() || closed()) return;
      output_blocked_ = true;
      update_watch();
    }
  }
  out().append(bytes);
}

void Stream::flush() {
  if (state_ != State::kHandshake && !output_blocked_) write_output();
}

void Stream::write_output() {
  if (out_.empty() || closed()) return out_.clear();
  const bool awaited = output_blocked_ || out_.size() >= kDrainMark;
  const std::size_t sent = write_some(out_.view());
  if (closed()) return;
  out_.consume(sent);
  output_blocked_ = !out_.empty();
  update_watch();
  if (awaited && !output_blocked_) schedule(kDrainDue);
}

std::size_t Stream::write_some(std::string_view bytes) {
  const Transfer sent = tls_ ? tls_->write(bytes) : send_plain(socket_.fd(), bytes);
  if (sent.ended) end_with(State::kBroken, sent.error);
  if (silence_watch_ && loop_ != nullptr) silence_watch_->note_output(*loop_);
  return sent.bytes;
}

void Stream::limit_silence(Duration limit) {
  silence_watch_ = std::make_unique<SilenceWatch>(socket_.fd(), limit,
                                                  [this] { end_with(State::kBroken, ETIMEDOUT); });
}

void Stream::end_output() {
  flush();
  out_.clear();
  shutdown(socket_.fd(), SHUT_WR);
}

void Stream::finish_output() {
  if (tls_) tls_->send_close_notify();
  shutdown(socket_.fd(), SHUT_WR);
}

void Stream::end_with(State state, int error) {
  state_ = std::max(state_, state);
  if (error_ == 0) error_ = error;
  out_.clear();
  output_blocked_ = false;
  update_watch();
  mark_dirty();
}

std::string Stream::close_reason() const {
  if (tls_ && !tls_->failure().empty()) return tls_->failure();
  return error_ != 0 ? error_text(error_) : "unexpected eof";
}

void Stream::accept_tls(std::shared_ptr<const TlsContext> context, TlsDone done) {
  begin_handshake(std::move(context), std::move(done));
  reject_early_input();
  if (!tls_->failure().empty()) return step_handshake();
  watch(UV_READABLE);
}

void Stream::accept_direct_tls(std::shared_ptr<const TlsContext> context, TlsDone done) {
  begin_handshake(std::move(context), std::move(done));
  tls_->open_with(in_.view());
  in_.clear();
  step_handshake();
}

void Stream::connect_tls(std::shared_ptr<const TlsContext> context, const std::string& host,
                         TlsDone done) {
  begin_handshake(std::move(context), std::move(done));
  reject_early_input();
  tls_->expect_host(host);
  step_handshake();
}

void Stream::begin_handshake(std::shared_ptr<const TlsContext> context, TlsDone done) {
  flush();
  auto session = std::make_shared<TlsSession>(std::move(context), socket_.fd());
  session->done = std::move(done);
  if (closed()) session->fail_with(close_reason());
  if (output_blocked_) session->fail_with("the peer is not reading");
  if (tls_) session->fail_with("TLS is already in use");
  tls_ = std::move(session);
  state_ = State::kHandshake;
  due_ = 0;
}

// Plain-text bytes that precede the handshake could come from an attacker on the network.
void Stream::reject_early_input() {
  if (!in_.empty()) tls_->fail_with("received unencrypted data before the TLS handshake");
  in_.clear();
}

void Stream::step_handshake() {
  watch(0);
  tls_->step = offload(
      *loop_, WorkKind::kHandshake, [session = tls_] { return session->handshake(); },
      [this](TlsSession::Step step) {
        if (step == TlsSession::Step::kWantRead) return watch(UV_READABLE);
        if (step == TlsSession::Step::kWantWrite) return watch(UV_WRITABLE);
        end_handshake(step == TlsSession::Step::kDone);
      });
}

void Stream::end_handshake(bool succeeded) {
  tls_->step.reset();
  TlsDone done = std::exchange(tls_->done, nullptr);
  if (!succeeded) {
    end_with(State::kReported, 0);
    return done(fail(tls_->failure()));
  }
  state_ = State::kOpen;
  update_watch();
  // The peer's first message may have come with the end of the handshake.
  if (tls_->has_input()) schedule(kTlsReadDue);
  if (!out_.empty()) mark_dirty();
  done({});
}

TlsInfo Stream::tls_info() const { return is_tls() ? tls_->info() : TlsInfo(); }

}  // namespace pgbraid::net
