#include "streams.h"

namespace pgbraid::upgrade {

Result<StreamExporter::Pair> StreamExporter::prepare(const io::Stream& stream) {
  if (!static_cast<const net::Stream&>(stream).is_tls()) return Pair();
  return net::Socket::open_pair().map([](auto ends) { return Pair(std::move(ends)); });
}

StreamRecord StreamExporter::pack(std::unique_ptr<io::Stream> stream, Pair pair, bool server) {
  std::unique_ptr<net::Stream> own(static_cast<net::Stream*>(stream.release()));
  StreamRecord record{{}, own->peer(), own->local(), own->tls_description()};
  record.input = own->in().view();
  own->in().clear();
  if (!pair) {
    record.output = own->out().view();
    record.socket = own->release_socket();
    return record;
  }
  record.socket = std::move(pair->second);
  const auto bridge =
      bridges_.emplace(bridges_.end(), std::move(own), std::move(pair->first), server);
  bridge->on_end = [this, bridge] { bridges_.erase(std::list<Bridge>::iterator(bridge)); };
  return record;
}

StreamExporter::Bridge::Bridge(std::unique_ptr<net::Stream> secure, net::Socket plain, bool server)
    : secure_(std::move(secure)),
      plain_(std::make_unique<net::Stream>(secure_->loop(), std::move(plain))),
      server_(server) {
  secure_->set_input_limit(io::Stream::kReadSize);
  secure_->set_handler(this);
  plain_->set_handler(this);
}

void StreamExporter::Bridge::pump() {
  io::pass_input(*secure_, *plain_);
  io::pass_input(*plain_, *secure_);
}

void StreamExporter::Bridge::on_closed(std::string_view /*reason*/) {
  io::pass_input(*secure_, *plain_, true);
  io::pass_input(*plain_, *secure_, true);
  if (!server_ || secure_->closed()) return end();
  constexpr Duration kExitPatience = std::chrono::seconds(3);
  secure_->end_output();
  exit_deadline_ = std::make_unique<io::Timer>(secure_->loop(), [this] { end(); });
  exit_deadline_->start(kExitPatience);
}

void StreamExporter::Bridge::end() {
  net::Loop& loop = secure_->loop();
  loop.close_after_flush(std::move(secure_));
  loop.close_after_flush(std::move(plain_));
  io::call_last(on_end);
}

std::unique_ptr<net::Stream> unpack(net::Loop& loop, StreamRecord record) {
  record.socket.set_peer(std::move(record.peer));
  auto stream = std::make_unique<net::Stream>(loop, std::move(record.socket));
  if (!record.tls.empty() || !(stream->local() == record.local))
    stream->stand_for({std::move(record.local), std::move(record.tls)});
  stream->in().append(record.input);
  stream->send(record.output);
  return stream;
}

}  // namespace pgbraid::upgrade
