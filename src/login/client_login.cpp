#include "pgbraid/login/client_login.h"

#include <array>

#include "pgbraid/engine/connection.h"
#include "pgbraid/log/log.h"
#include "pgbraid/login/authenticator.h"
#include "pgbraid/net/descriptors.h"
#include "pgbraid/wire/proxy_header.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::login {
namespace {

// Holds the longest startup packet or password message.
constexpr std::size_t kLoginInputLimit = std::size_t{16} << 10;
// The first byte of a TLS handshake. No packet of a permitted length starts with it.
constexpr char kTlsRecord = 0x16;

LoginAttempt attempt_on(const net::Stream& stream, wire::Startup startup) {
  LoginAttempt attempt{std::move(startup), stream.peer()};
  if (stream.is_tls()) attempt.tls = stream.tls_info();
  if (stream.peer().is_unix()) {
    if (const auto peer = stream.socket().peer_credentials()) attempt.uid = peer->uid;
  }
  return attempt;
}

}  // namespace

ClientLogin::ClientLogin(net::Loop& loop, std::uint64_t id, std::unique_ptr<net::Stream> stream,
                         LoginHost& host)
    : host_(host), id_(id), stream_(std::move(stream)), timeout_(loop, [this] { on_timeout(); }) {
  const Duration limit = host_.config()->settings.client_login_timeout;
  if (limit > Duration::zero()) timeout_.start(limit);
  stream_->set_input_limit(kLoginInputLimit);
  stream_->set_handler(this);
}

ClientLogin::~ClientLogin() = default;

void ClientLogin::on_input() { advance(); }

void ClientLogin::on_closed(std::string_view reason) {
  drop(reason);
  advance();
}

void ClientLogin::on_timeout() {
  if (state_ == State::kHandshake) {
    drop("client_login_timeout");
  } else {
    refuse({"client_login_timeout"});
  }
  advance();
}

void ClientLogin::advance() {
  if (state_ == State::kAccepted) read_proxy_header();
  while ((state_ == State::kOpening && read_first_packet()) ||
         (state_ == State::kAuthenticating && authenticate())) {
  }
  if (state_ < State::kCancelling) return stream_->resume_input();

  timeout_.stop();
  Identity identity;
  if (state_ == State::kAuthenticated) identity = authenticator_->take_identity();
  authenticator_.reset();
  if (state_ == State::kFailed) return host_.on_login_failed(*this);
  stream_->set_handler(nullptr);
  if (state_ == State::kCancelling) {
    return host_.on_cancel_request(*this, std::move(stream_), std::move(cancel_key_));
  }
  stream_->set_input_limit(net::Stream::kReadSize);
  host_.on_authenticated(*this, std::move(stream_), std::move(identity));
}

void ClientLogin::read_proxy_header() {
  using Kind = wire::ProxyHeader::Kind;
  const wire::ProxyHeader header = wire::peek_proxy_header(stream_->in().view());
  if (header.kind == Kind::kNeedMore) return;
  state_ = State::kOpening;
  if (header.kind == Kind::kAbsent) return;
  if (!config::lists_address(host_.config()->settings.proxy_protocol_from, stream_->peer().host()))
    return refuse({"a PROXY protocol header came from an address not in proxy_protocol_from"});
  if (header.kind == Kind::kMalformed)
    return refuse({fmt::format("invalid PROXY protocol header: {}", header.fault)});
  stream_->in().consume(header.size);
  if (const auto client = io::Address::parse(header.host, header.port)) stream_->set_peer(*client);
}

bool ClientLogin::read_first_packet() {
  using Kind = wire::FirstPacket::Kind;
  Buffer& in = stream_->in();
  if (in.view().starts_with(kTlsRecord) && !ssl_asked_ && !gss_asked_) {
    begin_tls(true);
    return false;
  }
  // A driver that is told to end while it connects sends Terminate first, and expects no answer.
  if (in.view().starts_with(wire::front::kTerminate)) {
    drop("client close request");
    return false;
  }
  const wire::FirstPacket packet = wire::peek_first_packet(in.view());
  switch (packet.kind) {
    case Kind::kNeedMore:
      return false;
    case Kind::kBadLength:
      refuse({"invalid length of startup packet"});
      break;
    case Kind::kSslRequest:
    case Kind::kGssEncRequest:
      in.consume(packet.size);
      offer_encryption(packet.kind);
      break;
    case Kind::kCancelRequest:
      cancel_key_ = packet.body;
      in.consume(packet.size);
      state_ = State::kCancelling;
      break;
    case Kind::kStartup:
      start(packet);
      break;
  }
  return true;
}

void ClientLogin::offer_encryption(wire::FirstPacket::Kind request) {
  const bool ssl = request == wire::FirstPacket::Kind::kSslRequest;
  if (std::exchange(ssl ? ssl_asked_ : gss_asked_, true)) {
    return refuse({"encryption was requested twice"});
  }
  if (!ssl || stream_->peer().is_unix() || !host_.client_tls()) return stream_->out().append("N");
  // Anyone on the path could have added these bytes.
  if (!stream_->in().empty()) return refuse({"received unencrypted data after SSL request"});
  stream_->out().append("S");
  begin_tls(false);
}

void ClientLogin::begin_tls(bool direct) {
  auto context = host_.client_tls();
  if (!context || stream_->peer().is_unix()) return drop("direct TLS is not available");
  ssl_asked_ = gss_asked_ = true;
  state_ = State::kHandshake;
  auto done = [this](const Result<>& outcome) { on_handshake(outcome); };
  if (direct) return stream_->accept_direct_tls(std::move(context), done);
  stream_->accept_tls(std::move(context), done);
}

void ClientLogin::on_handshake(const Result<>& outcome) {
  state_ = State::kOpening;
  if (!outcome) {
    if (host_.config()->settings.log_pooler_errors) {
      log::warning("{} TLS handshake error: {}", log_name(), outcome.error());
    }
    drop("TLS handshake error");
  }
  advance();
}

void ClientLogin::start(const wire::FirstPacket& packet) {
  const auto snapshot = host_.config();
  auto startup = wire::read_startup(packet, snapshot->settings.ignore_startup_parameters,
                                    snapshot->settings.track_extra_parameters);
  if (!startup) return refuse({startup.error().message, "", startup.error().code});
  stream_->in().consume(packet.size);
  user_ = startup->user;
  database_ = startup->database;
  if (startup->must_negotiate) wire::write_negotiation(stream_->out(), *startup);

  LoginAttempt attempt = attempt_on(*stream_, std::move(*startup));
  if (snapshot->settings.log_connections) {
    constexpr std::array kReplication{"no", "yes", "database"};
    log::info("{} login attempt: db={} user={} tls={} replication={}", log_name(), database_, user_,
              attempt.tls ? attempt.tls->description : "no",
              kReplication[static_cast<std::size_t>(attempt.startup.replication)]);
  }
  state_ = State::kAuthenticating;
  authenticator_ =
      std::make_unique<Authenticator>(host_, *stream_, std::move(attempt), [this] { advance(); });
}

bool ClientLogin::authenticate() {
  switch (authenticator_->state()) {
    case Authenticator::State::kWorking:
      return false;
    case Authenticator::State::kAccepted:
      state_ = State::kAuthenticated;
      return false;
    case Authenticator::State::kRefused:
      refuse(LoginRefusal(authenticator_->refusal()));
      return false;
    case Authenticator::State::kWantsMessage:
      break;
  }
  const wire::Frame frame = wire::peek_frame(stream_->in().view());
  if (frame.state == wire::Frame::State::kNoHeader) return false;
  if (frame.type == wire::front::kTerminate) {
    drop("client close request");
  } else if (frame.type != wire::front::kPassword) {
    refuse({fmt::format("expected password response, got message type {}",
                        static_cast<int>(static_cast<unsigned char>(frame.type)))});
  } else if (frame.state == wire::Frame::State::kBadLength ||
             frame.size > wire::kHeaderSize + auth::kMaxMessageSize) {
    refuse({"invalid length of password message"});
  } else if (frame.whole()) {
    authenticator_->on_message(frame.body());
    stream_->in().consume(frame.size);
    return true;
  }
  return false;
}

void ClientLogin::refuse(const LoginRefusal& refusal) {
  // What never named a user is more likely a health check than a client.
  if (!user_.empty() && !refusal.routine) {
    stats::incidents().note(stats::cause_of_login_refusal(refusal.message),
                            {database_, user_, stream_->peer().text()}, Clock::now());
  }
  if (host_.config()->settings.log_disconnections && !refusal.routine)
    log::info("{} closing because: {}", log_name(), refusal.message);
  if (host_.config()->settings.log_pooler_errors && !refusal.routine) {
    log::warning("{} pooler error: {}{}", log_name(), refusal.message,
                 refusal.detail.empty() ? "" : " (" + refusal.detail + ")");
  }
  wire::write_error(stream_->out(), wire::Severity::kFatal, {refusal.code, refusal.message});
  authenticator_.reset();
  stream_->set_handler(nullptr);
  // Waiting for the peer to hang up would hold a descriptor for seconds.
  if (net::descriptor_supply() == net::DescriptorSupply::kAmple) {
    net::Loop& loop = stream_->loop();
    loop.close_after_flush(std::move(stream_));
  } else {
    std::exchange(stream_, nullptr)->flush();
  }
  state_ = State::kFailed;
}

void ClientLogin::drop(std::string_view reason) {
  // A connection that never named a user is most likely a health check.
  const bool notable = !user_.empty() && host_.config()->settings.log_disconnections;
  log::print(notable ? log::Level::kInfo : log::Level::kDebug, "{} closing because: {}", log_name(),
             reason);
  authenticator_.reset();
  stream_.reset();
  state_ = State::kFailed;
}

std::string ClientLogin::log_name() const {
  return engine::log_name('C', id_, stream_.get(), database_.empty() ? "(nodb)" : database_,
                          user_.empty() ? "(nouser)" : user_);
}

}  // namespace pgbraid::login
