#include "pgbraid/login/ping.h"

#include "pgbraid/io/timer.h"
#include "pgbraid/login/dial.h"
#include "pgbraid/net/connect.h"

namespace pgbraid::login {
namespace {

class Ping final : public io::AsyncOperation, private io::StreamHandler {
 public:
  Ping(net::Loop& loop, net::Resolver& resolver, const config::Endpoint& endpoint,
       Duration patience, io::Callback<Result<>> done)
      : loop_(loop),
        patience_(patience),
        done_(std::move(done)),
        timeout_(loop, [this] { try_next("it does not answer"); }) {
    timeout_.start(patience_);
    work_ = locate(loop, resolver, endpoint, [this](Result<std::vector<io::Address>> found) {
      if (found) untried_ = std::move(*found);
      try_next(found ? "it has no address" : found.error());
    });
  }

 private:
  void try_next(const std::string& failure) {
    if (untried_.empty()) return finish(fail(failure));
    stream_.reset();
    timeout_.start(patience_);
    work_ = net::connect(loop_, untried_.back(), {}, [this](auto stream) {
      if (!stream) return try_next(stream.error());
      stream_ = std::move(*stream);
      stream_->set_handler(this);
      stream_->end_output();
    });
    untried_.pop_back();
  }

  void on_input() override { finish({}); }
  void on_closed(std::string_view /*reason*/) override { finish({}); }

  void finish(Result<> outcome) {
    timeout_.stop();
    work_.reset();
    stream_.reset();
    io::call_last(done_, std::move(outcome));
  }

  net::Loop& loop_;
  const Duration patience_;
  io::Callback<Result<>> done_;
  io::Timer timeout_;
  std::vector<io::Address> untried_;
  std::unique_ptr<net::Stream> stream_;
  io::Pending work_;
};

}  // namespace

io::Pending ping(net::Loop& loop, net::Resolver& resolver, const config::Endpoint& endpoint,
                 Duration patience, io::Callback<Result<>> done) {
  return std::make_unique<Ping>(loop, resolver, endpoint, patience, std::move(done));
}

}  // namespace pgbraid::login
