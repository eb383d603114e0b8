#include "pgbraid/login/cancel_sender.h"

#include "pgbraid/wire/startup.h"

namespace pgbraid::login {

CancelSender::CancelSender(net::Loop& loop, std::string key, Duration timeout, Done done)
    : loop_(loop),
      key_(std::move(key)),
      done_(std::move(done)),
      timeout_(loop, [this] { finish(fail("the cancel request timed out")); }) {
  if (timeout > Duration::zero()) timeout_.start(timeout);
}

CancelSender::CancelSender(net::Loop& loop, ServerRoute route, std::string key, Duration timeout,
                           Done done)
    : CancelSender(loop, std::move(key), timeout, std::move(done)) {
  untried_.push_back(std::move(route));
  dial_next();
}

CancelSender::CancelSender(net::Loop& loop, net::Resolver& resolver,
                           const config::Endpoint& endpoint, std::string key, Duration timeout,
                           Done done)
    : CancelSender(loop, std::move(key), timeout, std::move(done)) {
  work_ = locate(loop, resolver, endpoint, [this](const Result<std::vector<io::Address>>& found) {
    if (!found) return finish(fail(found.error()));
    for (auto it = found->rbegin(); it != found->rend(); ++it) untried_.push_back({*it});
    dial_next();
  });
}

void CancelSender::dial_next() {
  ServerRoute route = std::move(untried_.back());
  untried_.pop_back();
  work_ = dial(loop_, std::move(route), [this](Dialed dialed) {
    if (!dialed) return untried_.empty() ? finish(fail(dialed.error().text)) : dial_next();
    stream_ = std::move(*dialed);
    wire::write_cancel_request(stream_->out(), key_);
    stream_->set_handler(this);
  });
}

void CancelSender::on_input() { stream_->in().clear(); }

void CancelSender::on_closed(std::string_view /*reason*/) { finish({}); }

void CancelSender::finish(Result<> outcome) {
  timeout_.stop();
  work_.reset();
  stream_.reset();
  std::exchange(done_, nullptr)(std::move(outcome));
}

}  // namespace pgbraid::login
