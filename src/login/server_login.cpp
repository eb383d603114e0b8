#include "pgbraid/login/server_login.h"

#include "pgbraid/login/setup.h"
#include "pgbraid/net/offload.h"

namespace pgbraid::login {
namespace {

constexpr std::size_t kMaxLoginMessageSize = std::size_t{64} << 10;
constexpr std::size_t kMaxReportedParameters = 256;
constexpr const char* kConnectionFailure = "08006";

engine::LoginFailure not_reached(const std::string& place, std::string_view why) {
  return {engine::LoginFailure::Kind::kUnreachable,
          {kConnectionFailure, "could not connect to server " + place + ": " + std::string(why)}};
}

tl::unexpected<engine::LoginFailure> login_rejected(const std::string& why) {
  return tl::unexpected(engine::LoginFailure{engine::LoginFailure::Kind::kRejected,
                                             {"08P01", "server login failed: " + why}});
}

tl::unexpected<engine::LoginFailure> server_said(std::string_view body) {
  wire::Error error = wire::read_error(body);
  // Out of resources (connection slots among them), or starting, stopping or recovering.
  const bool passing = error.code.starts_with("53") || error.code == "57P01" ||
                       error.code == "57P02" || error.code == "57P03";
  const auto kind =
      passing ? engine::LoginFailure::Kind::kUnreachable : engine::LoginFailure::Kind::kRejected;
  if (error.code.size() != 5) error.code = kConnectionFailure;
  return tl::unexpected(engine::LoginFailure{kind, std::move(error)});
}

}  // namespace

ServerLogin::ServerLogin(net::Loop& loop, ServerTarget target,
                         io::Callback<engine::LoginOutcome> done)
    : loop_(loop),
      target_(std::move(target)),
      done_(std::move(done)),
      timeout_(loop,
               [this] {
                 const auto place =
                     addresses_.empty() ? target_.endpoint.host : route_.address.text();
                 next_address(not_reached(place, "connect timeout"));
               }),
      silence_(loop, [this] {
        target_.on_silence(not_reached(route_.address.text(), "it does not answer").error);
      }) {
  if (target_.timeout > Duration::zero()) timeout_.start(target_.timeout);
  work_ = locate(loop, *target_.resolver, target_.endpoint,
                 [this](Result<std::vector<io::Address>> found) {
                   if (!found)
                     return next_address(not_reached(target_.endpoint.host, found.error()));
                   addresses_ = std::move(*found);
                   try_address();
                 });
}

void ServerLogin::try_address() {
  const io::Address& address = addresses_[(target_.first_address + tried_++) % addresses_.size()];
  if (address.is_unix()) target_.ssl_mode = config::SslMode::kDisable;
  route_ = {address, target_.endpoint.host,
            target_.ssl_mode >= config::SslMode::kPrefer ? target_.tls : nullptr,
            target_.ssl_mode >= config::SslMode::kRequire,
            with_server_defaults(target_.socket_options)};
  if (route_.tls_required && !route_.tls) return finish(login_rejected("TLS is not set up"));
  version_ = target_.protocol_version;
  tls_switched_ = false;
  if (target_.timeout > Duration::zero()) timeout_.start(target_.timeout);
  if (target_.on_silence && tried_ == addresses_.size()) silence_.start(target_.silence);
  connect();
}

void ServerLogin::connect() {
  stream_.reset();
  session_ = {};
  phase_ = Phase::kAsked;
  negotiated_ = false;
  work_ = dial(loop_, route_, [this](Dialed dialed) { on_dialed(std::move(dialed)); });
}

void ServerLogin::on_dialed(Dialed dialed) {
  if (!dialed) {
    const auto& [kind, text] = dialed.error();
    if (kind == DialError::Kind::kHandshake && switch_tls(true)) return connect();
    engine::LoginFailure failure = not_reached(route_.address.text(), text);
    // A handshake also fails when a stopping server hangs up, and that will pass.
    if (kind == DialError::Kind::kTlsDeclined || text.find("certificate") != std::string::npos) {
      failure.kind = engine::LoginFailure::Kind::kRejected;
    }
    return next_address(std::move(failure));
  }
  if (route_.tls) silence_.stop();  // It has answered the request for TLS.
  stream_ = std::move(*dialed);
  net::Stream& stream = *stream_;
  responder_.emplace(target_.user, target_.credentials, stream.tls_info().server_end_point);
  wire::write_startup(stream.out(), version_, target_.user, target_.dbname, target_.parameters);
  stream.set_handler(this);
}

void ServerLogin::on_input() {
  Buffer& in = stream_->in();
  if (!in.empty()) silence_.stop();
  while (phase_ != Phase::kDeriving && phase_ != Phase::kReady) {
    const wire::Frame frame = wire::peek_frame(in.view());
    if (frame.state == wire::Frame::State::kBadLength || frame.size > kMaxLoginMessageSize) {
      // The postmaster reports a failed fork as an E and bare text.
      if (frame.type == wire::back::kErrorResponse) {
        return next_address(
            not_reached(route_.address.text(), "the server could not start a backend"));
      }
      return next_address(login_rejected("invalid message length").value());
    }
    if (!frame.whole()) break;
    if (auto handled = handle(frame); !handled) return retry_or_fail(std::move(handled.error()));
    in.consume(frame.size);
  }
  if (phase_ != Phase::kReady) return stream_->resume_input();

  stream_->set_handler(nullptr);
  route_.tls_required = stream_->is_tls();
  if (!stream_->is_tls()) route_.tls = nullptr;
  session_.stream = std::move(stream_);
  session_.host = route_.host;
  session_.address = route_.address;
  session_.route = route_;
  session_.protocol_version = version_;
  finish(std::move(session_));
}

void ServerLogin::on_closed(std::string_view reason) {
  retry_or_fail(not_reached(route_.address.text(), reason));
}

ServerLogin::Handled ServerLogin::handle(const wire::Frame& frame) {
  if (frame.type == wire::back::kErrorResponse) return server_said(frame.body());
  if (frame.type == wire::back::kNoticeResponse) return {};
  if (phase_ != Phase::kStarting) {
    if (frame.type == wire::back::kNegotiateProtocolVersion) return negotiate(frame.body());
    if (frame.type == wire::back::kAuthentication) {
      return follow(responder_.value().on_message(frame.body(), stream_->out()));
    }
  } else if (frame.type == wire::back::kParameterStatus) {
    wire::Reader reader(frame.body());
    auto& parameters = session_.parameters;
    parameters.push_back({std::string(reader.string()), std::string(reader.string())});
    if (reader.finished() && parameters.size() <= kMaxReportedParameters) return {};
  } else if (frame.type == wire::back::kBackendKeyData) {
    const std::string_view key = frame.body();
    session_.pid = wire::Reader(key).int32();
    session_.cancel_key = key;
    if (key.size() > 4 && key.size() <= 4 + wire::kMaxCancelSecretSize) return {};
  } else if (frame.type == wire::back::kReadyForQuery && frame.body() == "I") {
    phase_ = Phase::kReady;
    return {};
  }
  return login_rejected("unexpected or malformed message of type " +
                        std::to_string(static_cast<unsigned char>(frame.type)));
}

ServerLogin::Handled ServerLogin::negotiate(std::string_view body) {
  wire::Reader reader(body);
  // PostgreSQL sends the whole number; the manual once said the minor one alone.
  const std::int32_t offered = reader.int32() | wire::kProtocol30;
  if (!reader.ok() || phase_ != Phase::kAsked || std::exchange(negotiated_, true) ||
      offered < wire::kProtocol30 || offered > version_) {
    return login_rejected("invalid protocol negotiation");
  }
  version_ = offered == wire::kProtocol32 ? offered : wire::kProtocol30;
  return {};
}

ServerLogin::Handled ServerLogin::follow(const Result<auth::Step>& step) {
  phase_ = Phase::kAuthenticating;
  if (!step) return login_rejected(step.error());
  if (*step == auth::Step::kDone) phase_ = Phase::kStarting;
  if (*step != auth::Step::kKeys) return {};
  phase_ = Phase::kDeriving;
  work_ = net::offload(
      loop_, net::WorkKind::kCompute,
      [derivation = responder_.value().derivation()] { return auth::derive_keys(derivation); },
      [this](const auth::ScramKeys& keys) {
        auto handled = follow(responder_.value().on_keys(keys, stream_->out()));
        if (!handled) return retry_or_fail(std::move(handled.error()));
        on_input();
      });
  return {};
}

// `prefer` may drop TLS, and `allow` may take it up.
bool ServerLogin::switch_tls(bool used_tls) {
  const auto flexible = used_tls ? config::SslMode::kPrefer : config::SslMode::kAllow;
  if (target_.ssl_mode != flexible || std::exchange(tls_switched_, true)) return false;
  route_.tls = used_tls ? nullptr : target_.tls;
  return true;
}

void ServerLogin::retry_or_fail(engine::LoginFailure failure) {
  const std::string& code = failure.error.code;
  if (phase_ == Phase::kAsked) {
    // pg_hba.conf may want the other kind of connection.
    if (code == "28000" && switch_tls(stream_->is_tls())) return connect();
    // Some servers and poolers refuse a newer protocol, or just hang up, instead of negotiating.
    const bool about_login = code.starts_with("28") || code.starts_with("3D") ||
                             code.starts_with("53") || code.starts_with("57");
    if (version_ > wire::kProtocol30 && !negotiated_ && !about_login) {
      version_ = wire::kProtocol30;
      return connect();
    }
  }
  if (failure.kind == engine::LoginFailure::Kind::kUnreachable)
    return next_address(std::move(failure));
  finish(tl::unexpected(std::move(failure)));
}

void ServerLogin::next_address(engine::LoginFailure failure) {
  if (tried_ < addresses_.size()) return try_address();
  finish(tl::unexpected(std::move(failure)));
}

void ServerLogin::finish(engine::LoginOutcome outcome) {
  timeout_.stop();
  silence_.stop();
  work_.reset();
  stream_.reset();
  session_ = {};
  std::exchange(done_, nullptr)(std::move(outcome));
}

}  // namespace pgbraid::login
