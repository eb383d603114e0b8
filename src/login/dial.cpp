#include "pgbraid/login/dial.h"

#include "pgbraid/io/timer.h"
#include "pgbraid/net/connect.h"
#include "pgbraid/wire/startup.h"

namespace pgbraid::login {
namespace {

// Connects and negotiates TLS. It is the stream's handler only while it awaits the answer to
// SSLRequest.
class Dialer final : public io::AsyncOperation, private io::StreamHandler {
 public:
  Dialer(net::Loop& loop, ServerRoute route, io::Callback<Dialed> done)
      : route_(std::move(route)),
        done_(std::move(done)),
        connecting_(net::connect(loop, route_.address, route_.socket_options,
                                 [this](auto stream) { on_connected(std::move(stream)); })) {}

 private:
  using Kind = DialError::Kind;

  void on_connected(Result<std::unique_ptr<net::Stream>> stream) {
    if (!stream) return give_up(Kind::kUnreachable, std::move(stream.error()));
    stream_ = std::move(*stream);
    if (!route_.tls) return succeed();
    wire::write_ssl_request(stream_->out());
    stream_->set_handler(this);
  }

  // Nothing proves who sent these bytes, so not even an error's text is passed on.
  void on_input() override {
    const std::string_view answer = stream_->in().view();
    if (answer.empty()) return;
    if (answer != "S" && answer != "N") {
      return give_up(Kind::kUnreachable, "unexpected answer to the SSL request");
    }
    const bool accepted = answer == "S";
    stream_->in().consume(1);
    stream_->set_handler(nullptr);
    if (!accepted) {
      return route_.tls_required ? give_up(Kind::kTlsDeclined, "server refused SSL") : succeed();
    }
    stream_->connect_tls(route_.tls, route_.host, [this](const Result<>& outcome) {
      if (!outcome) return give_up(Kind::kHandshake, "TLS handshake error: " + outcome.error());
      succeed();
    });
  }

  void on_closed(std::string_view reason) override {
    give_up(Kind::kUnreachable, std::string(reason));
  }

  void succeed() { std::exchange(done_, nullptr)(std::move(stream_)); }

  void give_up(Kind kind, std::string text) {
    stream_.reset();
    std::exchange(done_, nullptr)(tl::unexpected(DialError{kind, std::move(text)}));
  }

  ServerRoute route_;
  io::Callback<Dialed> done_;
  std::unique_ptr<net::Stream> stream_;
  io::Pending connecting_;
};

}  // namespace

io::Pending dial(net::Loop& loop, ServerRoute route, io::Callback<Dialed> done) {
  return std::make_unique<Dialer>(loop, std::move(route), std::move(done));
}

io::Pending locate(net::Loop& loop, net::Resolver& resolver, const config::Endpoint& endpoint,
                   net::Resolver::Resolved done) {
  if (!endpoint.is_unix()) {
    return resolver.resolve(loop, endpoint.host, static_cast<std::uint16_t>(endpoint.port),
                            std::move(done));
  }
  const std::string path = endpoint.host + "/.s.PGSQL." + std::to_string(endpoint.port);
  auto found = io::Address::unix_path(path).map([](const auto& one) { return std::vector{one}; });
  return io::call_soon(loop, [found, done = std::move(done)]() mutable {
    std::exchange(done, nullptr)(std::move(found));
  });
}

}  // namespace pgbraid::login
