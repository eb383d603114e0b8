#include "pgbraid/proxy/login_service.h"

#include <algorithm>

#include "pgbraid/net/log.h"
#include "pgbraid/proxy/login_query.h"
#include "pgbraid/proxy/session_starter.h"
#include "pgbraid/proxy/tunnel.h"
#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {
namespace {

tl::unexpected<LoginRefusal> lookup_failed(const std::string& why) {
  return tl::unexpected(LoginRefusal{"bouncer config error", "auth_query failed: " + why});
}

// As in PgBouncer, the last row counts if there are several.
FoundUser read_user(const session::Answers& answers) {
  if (!answers) return lookup_failed(answers.error().message);
  const std::vector<wire::Row>& rows = answers->front();
  if (rows.empty()) return std::nullopt;
  const wire::Row& row = rows.back();
  if (row.size() != 2) return lookup_failed("it must return two columns");
  std::string name = row[0].value_or("");
  if (name.empty() || name.size() > wire::kMaxNameSize) return std::nullopt;
  return UserSecret{std::move(name), row[1].value_or("")};
}

template <typename Kind>
void start_connection(Worker& worker, AuthenticatedClient admitted, Identity&& identity) {
  const std::uint64_t id = admitted.id;
  auto resident = std::make_unique<Kind>(std::move(admitted), std::move(identity));
  Kind& connection = *resident;
  worker.lodge(id, std::move(resident));
  connection.begin();
}

}  // namespace

LoginService::LoginService(Worker& worker) : worker_(worker), logins_(worker.loop()) {}

void LoginService::receive(net::Socket socket) {
  logins_.add(std::make_unique<ClientLogin>(
      worker_.loop(), worker_.shared().next_id(),
      std::make_unique<net::Stream>(worker_.loop(), std::move(socket)),
      static_cast<LoginHost&>(*this)));
}

config::SnapshotPtr LoginService::config() const { return worker_.setup().config; }

std::shared_ptr<const net::TlsContext> LoginService::client_tls() const {
  return worker_.setup().logins.client_tls;
}

net::Pending LoginService::look_up_secret(const SecretQuery& query, net::Callback<FoundUser> done) {
  const auto fail_soon = [&](const tl::unexpected<LoginRefusal>& refusal) {
    return net::call_soon(
        worker_.loop(), [refusal, done = std::move(done)]() mutable { call_last(done, refusal); });
  };
  auto target = Target::named(worker_, query.database, query.auth_user);
  if (!target) return fail_soon(lookup_failed(target.error()));
  if (target->database().shared->disabled) {
    return fail_soon(tl::unexpected(
        LoginRefusal{fmt::format("authentication database \"{}\" is disabled", query.database)}));
  }
  return std::make_unique<LoginQuery>(
      std::move(*target), std::vector<session::Question>{{query.text, {query.user}}},
      [done = std::move(done)](const session::Answers& answers, session::Backend* backend) mutable {
        // The client is told why no server could be had, such as a database that does not exist.
        // An error of the query itself may quote a secret, and is for the log alone.
        if (backend == nullptr && !answers) {
          const wire::Error& error = answers.error();
          return done(
              tl::unexpected(LoginRefusal{error.message, "auth_query could not run", error.code}));
        }
        if (backend != nullptr) backend->reuse.require_scrub();  // auth_query may call anything.
        done(read_user(answers));
      });
}

void LoginService::on_login_failed(ClientLogin& login) { logins_.erase(login); }

void LoginService::on_authenticated(ClientLogin& login, std::unique_ptr<net::Stream> stream,
                                    Identity identity) {
  const std::uint64_t id = login.id();
  logins_.erase(login);
  if (identity.console) return send_to_console(id, std::move(stream), std::move(identity));

  Shared& shared = worker_.shared();
  const bool closed = shared.draining || (shared.refusing_unix_logins && stream->peer().is_unix());
  auto seat = closed ? fail("pooler is shutting down")
                     : shared.registry.admit(identity.database, identity.user);
  if (!seat) return turn_away(id, std::move(stream), identity, seat.error());
  const std::shared_ptr<Account> account = worker_.account(seat->database(), identity.user);
  account->learn(identity.credentials);
  const CancelKeys::Owner owner{id, worker_.index(),
                                identity.protocol_version >= wire::kProtocol32};
  const bool tunnels = identity.replication != wire::Replication::kNone;
  AuthenticatedClient admitted{
      id,
      std::move(stream),
      std::move(*seat),
      Membership(account, !tunnels),
      CancelKeys::Key(shared.cancel_keys, owner, worker_.settings().peer_id),
      worker_.now()};
  if (tunnels) {
    start_connection<Tunnel>(worker_, std::move(admitted), std::move(identity));
  } else {
    start_connection<SessionStarter>(worker_, std::move(admitted), std::move(identity));
  }
}

void LoginService::turn_away(std::uint64_t id, std::unique_ptr<net::Stream> stream,
                             const Identity& identity, const std::string& why) {
  const std::string name = log_name('C', id, stream.get(), identity.database, identity.user);
  if (worker_.settings().log_disconnections) net::log::info("{} closing because: {}", name, why);
  if (worker_.settings().log_pooler_errors) net::log::warning("{} pooler error: {}", name, why);
  wire::write_error(stream->out(), wire::Severity::kFatal, pooler_error(why));
  net::close_after_flush(std::move(stream));
}

void LoginService::send_to_console(std::uint64_t id, std::unique_ptr<net::Stream> stream,
                                   Identity identity) {
  Shared& shared = worker_.shared();
  ConsoleDoor* console = shared.console;
  if (console == nullptr) return;
  const Rights rights = identity.console.value_or(Rights::kStats);
  auto seat = shared.registry.admit_to_console(identity.user, rights);
  if (!seat) return turn_away(id, std::move(stream), identity, seat.error());
  ConsoleLogin login{std::move(identity.user), rights, "", id};
  login.seat = std::move(*seat);
  for (const wire::Parameter& parameter : identity.parameters) {
    if (parameter.name == session::kApplicationName) login.application_name = parameter.value;
  }
  // The key is not kept here: the console gets every cancel that matches no client.
  login.cancel_key = CancelKeys::Key(shared.cancel_keys, {}, worker_.settings().peer_id)
                         .bytes(identity.protocol_version >= wire::kProtocol32);
  stream->detach();
  console->adopt(std::move(stream), std::move(login));
}

void LoginService::on_cancel_request(ClientLogin& login, std::unique_ptr<net::Stream> stream,
                                     std::string key) {
  logins_.erase(login);
  Shared& shared = worker_.shared();
  const int self = worker_.settings().peer_id;
  if (const int peer = CancelKeys::peer_of(key); self > 0 && peer != self) {
    return forward_cancel(std::move(stream), peer, std::move(key));
  }
  const auto owner = shared.cancel_keys.find(key, self > 0);
  if (!owner) {
    if (ConsoleDoor* console = shared.console) console->cancel(std::move(key));
    return;
  }
  stream->detach();
  Worker& placement = *shared.workers[owner->worker];
  placement.post([&placement, id = owner->id, stream = std::move(stream)]() mutable {
    if (Connection* resident = placement.resident(id)) resident->cancel(std::move(stream));
  });
}

void LoginService::forward_cancel(std::unique_ptr<net::Stream> stream, int peer, std::string key) {
  // One worker forwards them all, so that a peer's pool_size holds for the whole process.
  if (Worker& first = *worker_.shared().workers.front(); &first != &worker_) {
    stream->detach();
    return first.post([&first, peer, stream = std::move(stream), key = std::move(key)]() mutable {
      first.login_service().forward_cancel(std::move(stream), peer, std::move(key));
    });
  }
  const auto found = worker_.config().peers.find(peer);
  auto hopped = CancelKeys::hop(std::move(key));
  if (found == worker_.config().peers.end() || !hopped) {
    return net::log::warning(
        "dropped a cancel request for peer {}, which is not in [peers] or was not reached", peer);
  }
  const int limit = found->second.pool_size.value_or(worker_.settings().default_pool_size);
  if (limit > 0 && forwarding(peer) >= limit) {
    return net::log::warning("dropped a cancel request: peer {} has its pool_size of {} on the way",
                             peer, limit);
  }
  const auto entry = forwards_.insert(forwards_.end(), {peer, std::move(stream)});
  entry->sender = std::make_unique<CancelSender>(
      worker_.loop(), worker_.shared().resolver,
      config::Endpoint{found->second.host, found->second.port}, std::move(*hopped),
      worker_.settings().cancel_wait_timeout, [this, entry](const Result<>& outcome) {
        if (!outcome)
          net::log::warning("could not pass a cancel request to peer {}: {}", entry->peer,
                            outcome.error());
        forwards_.erase(std::list<Forward>::iterator(entry));
      });
}

int LoginService::forwarding(int peer) const {
  return static_cast<int>(
      std::count_if(forwards_.begin(), forwards_.end(),
                    [peer](const Forward& forward) { return forward.peer == peer; }));
}

}  // namespace pgbraid::proxy
