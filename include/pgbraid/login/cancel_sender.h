#pragma once

#include <memory>
#include <string>
#include <vector>

#include "pgbraid/io/timer.h"
#include "pgbraid/login/dial.h"

namespace pgbraid::login {

// Sends one CancelRequest. It has succeeded when the other side closes the connection, for the
// backend has been signalled by then. After a failure the cancel may still arrive, at any time.
class CancelSender final : public io::AsyncOperation, private io::StreamHandler {
 public:
  // Runs once, never from a constructor, and may destroy the sender.
  using Done = io::Callback<Result<>>;

  // To a server, by ServerSession's route and cancel_key. A zero timeout is none.
  CancelSender(net::Loop& loop, ServerRoute route, std::string key, Duration timeout, Done done);
  // To a peer, in the clear.
  CancelSender(net::Loop& loop, net::Resolver& resolver, const config::Endpoint& endpoint,
               std::string key, Duration timeout, Done done);

 private:
  CancelSender(net::Loop& loop, std::string key, Duration timeout, Done done);

  void on_input() override;
  void on_closed(std::string_view reason) override;
  void dial_next();
  void finish(Result<> outcome);

  net::Loop& loop_;
  std::string key_;
  Done done_;
  io::Timer timeout_;
  std::vector<ServerRoute> untried_;  // The next is at the back.
  std::unique_ptr<net::Stream> stream_;
  io::Pending work_;
};

}  // namespace pgbraid::login
