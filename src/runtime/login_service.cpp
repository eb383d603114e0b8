#include "pgbraid/runtime/login_service.h"

#include <algorithm>

#include "pgbraid/log/log.h"
#include "pgbraid/login/login_query.h"
#include "pgbraid/login/session_starter.h"
#include "pgbraid/login/tunnel.h"
#include "pgbraid/runtime/process.h"

namespace pgbraid::runtime {
namespace {

tl::unexpected<login::LoginRefusal> lookup_failed(const std::string& why) {
  return tl::unexpected(login::LoginRefusal{"bouncer config error", "auth_query failed: " + why});
}

// As in PgBouncer, the last row counts if there are several.
login::FoundUser read_user(const session::Answers& answers) {
  if (!answers) return lookup_failed(answers.error().message);
  const std::vector<wire::Row>& rows = answers->front();
  if (rows.empty()) return std::nullopt;
  const wire::Row& row = rows.back();
  if (row.size() != 2) return lookup_failed("it must return two columns");
  std::string name = row[0].value_or("");
  if (name.empty() || name.size() > wire::kMaxNameSize) return std::nullopt;
  return login::UserSecret{std::move(name), row[1].value_or("")};
}

template <typename Kind>
void start_connection(engine::Worker& worker, engine::AuthenticatedClient admitted,
                      login::Identity&& identity) {
  const std::uint64_t id = admitted.id;
  auto owned = std::make_unique<Kind>(std::move(admitted), std::move(identity));
  Kind& connection = *owned;
  worker.add_connection(id, std::move(owned));
  connection.begin();
}

}  // namespace

LoginService::LoginService(Process& process, engine::Worker& worker,
                           const login::SocketNetwork& network)
    : process_(process), worker_(worker), network_(network), logins_(network.loop) {}

void LoginService::receive(net::Socket socket) {
  logins_.add(std::make_unique<login::ClientLogin>(
      network_.loop, worker_.shared().next_id(),
      std::make_unique<net::Stream>(network_.loop, std::move(socket)),
      static_cast<login::LoginHost&>(*this)));
}

config::SnapshotPtr LoginService::config() const { return worker_.shared_config(); }

std::shared_ptr<const net::TlsContext> LoginService::client_tls() const {
  return network_.setup.client_tls;
}

io::Pending LoginService::look_up_secret(const login::SecretQuery& query,
                                         io::Callback<login::FoundUser> done) {
  const auto fail_soon = [&](const tl::unexpected<login::LoginRefusal>& refusal) {
    return io::call_soon(worker_.loop(), [refusal, done = std::move(done)]() mutable {
      io::call_last(done, refusal);
    });
  };
  auto target = engine::Target::named(worker_, query.database, query.auth_user);
  if (!target) return fail_soon(lookup_failed(target.error()));
  if (target->database().shared->disabled) {
    return fail_soon(tl::unexpected(login::LoginRefusal{
        fmt::format("authentication database \"{}\" is disabled", query.database)}));
  }
  return std::make_unique<login::LoginQuery>(
      std::move(*target), std::vector<session::Question>{{query.text, {query.user}}},
      [done = std::move(done)](const session::Answers& answers, session::Backend* backend) mutable {
        // The client is told why no server could be had, such as a database that does not exist.
        // An error of the query itself may quote a secret, and is for the log alone.
        if (backend == nullptr && !answers) {
          const wire::Error& error = answers.error();
          return done(tl::unexpected(
              login::LoginRefusal{error.message, "auth_query could not run", error.code}));
        }
        if (backend != nullptr) backend->reuse.require_scrub();  // auth_query may call anything.
        done(read_user(answers));
      });
}

void LoginService::on_login_failed(login::ClientLogin& login) { logins_.erase(login); }

void LoginService::on_authenticated(login::ClientLogin& login, std::unique_ptr<net::Stream> stream,
                                    login::Identity identity) {
  const std::uint64_t id = login.id();
  logins_.erase(login);
  if (identity.console) return send_to_console(id, std::move(stream), std::move(identity));

  engine::Shared& shared = worker_.shared();
  const bool closed =
      shared.draining() || (process_.refusing_unix_logins && stream->peer().is_unix());
  auto slot = closed ? fail("pooler is shutting down")
                     : shared.registry.admit(identity.database, identity.user);
  if (!slot) return turn_away(id, std::move(stream), identity, slot.error());
  const std::shared_ptr<engine::Account> account = worker_.account(slot->database(), identity.user);
  account->learn(identity.credentials);
  const engine::CancelKeys::Owner owner{id, worker_.index(),
                                        identity.protocol_version >= wire::kProtocol32};
  const bool tunnels = identity.replication != wire::Replication::kNone;
  engine::AuthenticatedClient admitted{
      id,
      std::move(stream),
      std::move(*slot),
      engine::Membership(account, !tunnels),
      engine::CancelKeys::Key(shared.cancel_keys, owner, worker_.settings().peer_id),
      worker_.now()};
  if (tunnels) {
    start_connection<login::Tunnel>(worker_, std::move(admitted), std::move(identity));
  } else {
    start_connection<login::SessionStarter>(worker_, std::move(admitted), std::move(identity));
  }
}

void LoginService::turn_away(std::uint64_t id, std::unique_ptr<net::Stream> stream,
                             const login::Identity& identity, const std::string& why) {
  const std::string name =
      engine::log_name('C', id, stream.get(), identity.database, identity.user);
  stats::incidents().note(stats::cause_of_login_refusal(why),
                          {identity.database, identity.user, stream->peer().text()}, worker_.now());
  if (worker_.settings().log_disconnections) log::info("{} closing because: {}", name, why);
  if (worker_.settings().log_pooler_errors) log::warning("{} pooler error: {}", name, why);
  wire::write_error(stream->out(), wire::Severity::kFatal, engine::pooler_error(why));
  worker_.loop().close_after_flush(std::move(stream));
}

void LoginService::send_to_console(std::uint64_t id, std::unique_ptr<net::Stream> stream,
                                   login::Identity identity) {
  engine::Shared& shared = worker_.shared();
  ConsoleAcceptor* console = process_.console;
  if (console == nullptr) return;
  const engine::Rights rights = identity.console.value_or(engine::Rights::kStats);
  auto slot = shared.registry.admit_to_console(identity.user, rights);
  if (!slot) return turn_away(id, std::move(stream), identity, slot.error());
  ConsoleLogin login{std::move(identity.user), rights, "", id};
  login.slot = std::move(*slot);
  for (const wire::Parameter& parameter : identity.parameters) {
    if (parameter.name == session::kApplicationName) login.application_name = parameter.value;
  }
  // The key is not kept here: the console gets every cancel that matches no client.
  login.cancel_key = engine::CancelKeys::Key(shared.cancel_keys, {}, worker_.settings().peer_id)
                         .bytes(identity.protocol_version >= wire::kProtocol32);
  stream->detach();
  console->adopt(std::move(stream), std::move(login));
}

void LoginService::on_cancel_request(login::ClientLogin& login, std::unique_ptr<net::Stream> stream,
                                     std::string key) {
  logins_.erase(login);
  engine::Shared& shared = worker_.shared();
  const int self = worker_.settings().peer_id;
  if (const int peer = engine::CancelKeys::peer_of(key); self > 0 && peer != self) {
    return forward_cancel(std::move(stream), peer, std::move(key));
  }
  if (deliver_cancel(shared, stream, key)) return;
  if (ConsoleAcceptor* console = process_.console) console->cancel(key);
  if (CancelForwarder* forwarder = process_.cancel_forwarder)
    forwarder->forward_cancel(std::move(stream), std::move(key));
}

bool deliver_cancel(engine::Shared& shared, std::unique_ptr<net::Stream>& requester,
                    std::string_view key) {
  const auto owner = shared.cancel_keys.find(key, shared.registry.config()->settings.peer_id > 0);
  if (!owner) return false;
  requester->detach();
  engine::Worker& home = *shared.workers[owner->worker];
  home.post([&home, id = owner->id, stream = std::move(requester)]() mutable {
    if (engine::Connection* connection = home.connection(id)) connection->cancel(std::move(stream));
  });
  return true;
}

void LoginService::forward_cancel(std::unique_ptr<net::Stream> stream, int peer, std::string key) {
  // One worker forwards them all, so that a peer's pool_size holds for the whole process.
  if (WorkerThread& first = *process_.threads.front(); !first.is_current()) {
    stream->detach();
    return first.worker().post(
        [&first, peer, stream = std::move(stream), key = std::move(key)]() mutable {
          first.login_service().forward_cancel(std::move(stream), peer, std::move(key));
        });
  }
  const auto found = worker_.config().peers.find(peer);
  auto hopped = engine::CancelKeys::hop(std::move(key));
  if (found == worker_.config().peers.end() || !hopped) {
    return log::warning(
        "dropped a cancel request for peer {}, which is not in [peers] or was not reached", peer);
  }
  const int limit = found->second.pool_size.value_or(worker_.settings().default_pool_size);
  if (limit > 0 && forwarding(peer) >= limit) {
    return log::warning("dropped a cancel request: peer {} has its pool_size of {} on the way",
                        peer, limit);
  }
  const auto entry = forwards_.insert(forwards_.end(), {peer, std::move(stream)});
  entry->sender = std::make_unique<login::CancelSender>(
      network_.loop, network_.resolver, config::Endpoint{found->second.host, found->second.port},
      std::move(*hopped), worker_.settings().cancel_wait_timeout,
      [this, entry](const Result<>& outcome) {
        if (!outcome)
          log::warning("could not pass a cancel request to peer {}: {}", entry->peer,
                       outcome.error());
        forwards_.erase(std::list<Forward>::iterator(entry));
      });
}

int LoginService::forwarding(int peer) const {
  return static_cast<int>(
      std::count_if(forwards_.begin(), forwards_.end(),
                    [peer](const Forward& forward) { return forward.peer == peer; }));
}

}  // namespace pgbraid::runtime
