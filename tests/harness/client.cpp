#include "harness/client.h"

#include <stdexcept>

#include "pgbraid/wire/reader.h"

namespace pgbraid::test {

Client::Client(int port, Socket socket) : port_(port), socket_(std::move(socket)) {
  if (!socket_.open()) throw std::runtime_error("nothing listens on " + std::to_string(port));
}

Client::Client(int port, const Login& login) : Client(port, Socket::connect(port)) {
  if (start(login).status() == 0) throw std::runtime_error("login failed:\n" + greeting_.text());
}

Client Client::unstarted(int port) { return {port, Socket::connect(port)}; }

Reply Client::start(const Login& login) {
  auto parameters = login.parameters;
  parameters.insert({{"user", login.user}, {"database", login.database}});
  send(msg::startup(parameters, login.protocol));
  while (true) {
    const auto& [type, body] = greeting_.messages.emplace_back(read());
    const bool challenge = type == wire::back::kAuthentication && body != msg::int32(0);
    if (challenge || type == wire::back::kReadyForQuery || type == Message::kEnd) return greeting_;
  }
}

Message Client::read() {
  const auto header = socket_.receive(wire::kHeaderSize);
  if (!header) return {};
  const auto frame = wire::peek_frame(*header);
  if (frame.state == wire::Frame::State::kBadLength) throw std::runtime_error("bad length");
  auto body = socket_.receive(frame.size - wire::kHeaderSize);
  if (!body) return {};
  if (frame.type == wire::back::kBackendKeyData) key_ = *body;
  if (frame.type == wire::back::kParameterStatus) {
    wire::Reader reader(*body);
    const std::string name(reader.string());
    parameters_[name] = reader.string();
  }
  return {frame.type, std::move(*body)};
}

Reply Client::read_until(char type, int count) {
  Reply reply;
  try {
    while (count > 0 && !reply.closed()) {
      if (reply.messages.emplace_back(read()).type == type) --count;
    }
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(std::string(error.what()) + " while awaiting '" + type + "' after:\n" +
                             reply.text().substr(0, 4000));
  }
  return reply;
}

Reply Client::exchange(std::string_view bytes) {
  send(bytes);
  return read_until(wire::back::kReadyForQuery, msg::readies(bytes));
}

void Client::cancel() const { send_cancel(port_, key_); }

void send_cancel(int port, std::string_view key) {
  auto socket = Socket::connect(port);
  socket.send(msg::frame(0, msg::int32(wire::kCancelRequestCode).append(key)).substr(1));
  socket.receive_rest();
}

}  // namespace pgbraid::test
