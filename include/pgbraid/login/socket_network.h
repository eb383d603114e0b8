#pragma once

#include "pgbraid/engine/network.h"
#include "pgbraid/login/password_cache.h"
#include "pgbraid/login/setup.h"
#include "pgbraid/net/resolver.h"

namespace pgbraid::login {

// Reaches servers for one worker through real sockets.
class SocketNetwork final : public engine::Network {
 public:
  SocketNetwork(net::Loop& own_loop, net::Resolver& shared_resolver,
                PasswordCache& shared_passwords, LoginSetup first_setup)
      : loop(own_loop),
        resolver(shared_resolver),
        passwords(shared_passwords),
        setup(std::move(first_setup)) {}

  net::Loop& loop;
  net::Resolver& resolver;
  PasswordCache& passwords;
  LoginSetup setup;  // A reload replaces it.
  // If set, it is given each connect to start when it sees fit.
  using Connect = absl::AnyInvocable<io::Pending()>;
  absl::AnyInvocable<io::Pending(engine::LocalPool&, Connect)> gate;

  [[nodiscard]] io::Pending connect(engine::LocalPool& pool, wire::Parameters parameters, Use use,
                                    io::Callback<engine::LoginOutcome> done) override;
  [[nodiscard]] io::Pending cancel(const engine::ServerSession& session, Duration timeout,
                                   io::Callback<Result<>> done) override;
  [[nodiscard]] io::Pending resolve(const config::Endpoint& endpoint,
                                    io::Callback<Result<std::vector<io::Address>>> done) override;
  [[nodiscard]] token::Authority* token_authority() const override { return setup.tokens.get(); }
};

}  // namespace pgbraid::login
