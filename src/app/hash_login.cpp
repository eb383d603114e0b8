#include "hash_login.h"

#include "pgbraid/auth/responder.h"
#include "pgbraid/login/server_login.h"
#include "pgbraid/login/setup.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::app {

Result<std::string> log_in_with_hash(const config::Snapshot& snapshot,
                                     const config::Database& database,
                                     const config::Endpoint& endpoint, const StoredLogin& login) {
  const auto setup = login::prepare_logins(snapshot);
  if (!setup) return fail(setup.error());
  const auto& tls = setup->server_tls->of(database.name);
  auto credentials = auth::Credentials::from_secret(login.password);
  if (auto verifier = auth::read_verifier(login.password))
    credentials.scram = auth::ScramKeys{std::move(*verifier), ""};

  net::Loop loop;
  net::Resolver resolver;
  Result<std::string> found;
  const auto on_outcome = [&](engine::LoginOutcome outcome) {
    if (outcome) {
      wire::write_empty(outcome->stream->out(), wire::front::kTerminate);
      outcome->stream->flush();
      found = "logged in as " + login.user;
    } else if (outcome.error().error.message.ends_with(auth::kSameSecretWithoutKey)) {
      found = "the server holds the same SCRAM secret for " + login.user;
    } else {
      found = fail(outcome.error().error.message);
    }
    loop.stop();
  };
  const login::ServerLogin server_login(loop,
                                        {.endpoint = endpoint,
                                         .dbname = database.dbname,
                                         .user = login.user,
                                         .credentials = std::move(credentials),
                                         .parameters = {{"application_name", "pgbraid check"}},
                                         .ssl_mode = tls.mode,
                                         .tls = tls.context,
                                         .resolver = &resolver,
                                         .timeout = std::chrono::seconds(5)},
                                        on_outcome);
  loop.run();
  return found;
}

}  // namespace pgbraid::app
