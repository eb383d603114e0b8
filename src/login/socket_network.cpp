#include "pgbraid/login/socket_network.h"

#include "pgbraid/login/cancel_sender.h"
#include "pgbraid/login/connector.h"

namespace pgbraid::login {

io::Pending SocketNetwork::connect(engine::LocalPool& pool, wire::Parameters parameters, Use use,
                                   io::Callback<engine::LoginOutcome> done) {
  Connect start = [this, &pool, use, parameters = std::move(parameters),
                   done = std::move(done)]() mutable {
    return std::make_unique<Connector>(*this, pool, std::move(parameters), use, std::move(done));
  };
  return gate ? gate(pool, std::move(start)) : start();
}

io::Pending SocketNetwork::cancel(const engine::ServerSession& session, Duration timeout,
                                  io::Callback<Result<>> done) {
  return std::make_unique<CancelSender>(loop, std::any_cast<ServerRoute>(session.route),
                                        session.cancel_key, timeout, std::move(done));
}

io::Pending SocketNetwork::resolve(const config::Endpoint& endpoint,
                                   io::Callback<Result<std::vector<io::Address>>> done) {
  return locate(loop, resolver, endpoint, std::move(done));
}

}  // namespace pgbraid::login
