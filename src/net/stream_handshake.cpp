// The part of Stream that starts TLS.

#include <uv.h>

#include "pgbraid/net/offload.h"
#include "pgbraid/net/stream.h"
#include "tls_session.h"

namespace pgbraid::net {

void Stream::accept_tls(std::shared_ptr<const TlsContext> context, TlsDone done) {
  begin_handshake(std::move(context), std::move(done));
  require_silence();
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
  require_silence();
  tls_->expect_host(host);
  step_handshake();
}

void Stream::begin_handshake(std::shared_ptr<const TlsContext> context, TlsDone done) {
  flush();
  auto session = std::make_shared<TlsSession>(std::move(context), socket_.fd());
  session->done = std::move(done);
  if (closed()) session->doom(close_reason());
  if (output_blocked_) session->doom("the peer is not reading");
  if (tls_) session->doom("TLS is already in use");
  tls_ = std::move(session);
  state_ = State::kHandshake;
  due_ = 0;
}

// Anyone on the path could have written bytes that came before the handshake.
void Stream::require_silence() {
  if (!in_.empty()) tls_->doom("received unencrypted data before the TLS handshake");
  in_.clear();
}

void Stream::step_handshake() {
  watch(0);
  tls_->step = offload(
      *loop_, Lane::kHandshake, [session = tls_] { return session->handshake(); },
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
  if (tls_->has_input()) owe(kTlsReadDue);
  if (!out_.empty()) mark_dirty();
  done({});
}

TlsInfo Stream::tls_info() const { return is_tls() ? tls_->info() : TlsInfo(); }

}  // namespace pgbraid::net
