// The part of World that does what a worker does between its sockets and the session module.

#include "world.h"

namespace pgbraid::exec::test {

void World::proceed(User& user) {
  while ((user.state == User::State::kBetweenVisits && serve_locally(user)) ||
         (user.state == User::State::kRelaying && drive_relay(user))) {
  }
}

bool World::serve_locally(User& user) {
  using Next = LocalReply::Next;
  if (user.in.empty()) return false;
  const DeferralPolicy policy{.keeps_backend = user.server != nullptr,
                              .no_backend_free = below(2) == 0,
                              .awaits_tenant = below(4) == 0};
  const Next next =
      user.local_reply.serve(user.in, user.out, user.session, context, policy, user.request).next;
  require(next != Next::kMalformed || user.disturbed, "valid messages are accepted");
  if (next == Next::kNeedBackend && user.server != nullptr) {
    begin_visit(user);
    return true;
  }
  if (next == Next::kNeedBackend) user.state = User::State::kQueued;
  if (next == Next::kTerminate || next == Next::kMalformed) finish(user);
  return next == Next::kHandled || next == Next::kCompleted;
}

void World::grant(User& user, Server& server) {
  server.batch.begin(context, history_, {});
  if (below(3) == 0 || !join_batch(user, server)) {
    server.use = Server::Use::kClient;
    server.user = &user;
    user.server = &server;
    user.batchable = true;
    return begin_visit(user);
  }
  for (User& other : users_) {
    if (other.state == User::State::kQueued) join_batch(other, server);
  }
  server.use = Server::Use::kBatch;
  require(server.batch.seal() > Duration::zero(), "a batch is given time");
  flush(server);
}

bool World::join_batch(User& user, Server& server) {
  user.request.refresh(user.in.view(), user.session, context);
  const bool fit = can_batch(user.request, user.session, *server.backend.defaults);
  if (!user.batchable || !fit || user.session.mode == Mode::kSession) return false;
  user.state = User::State::kBatched;
  user.server = &server;
  user.place = server.batch.add(user, user.session, user.request, {});
  return true;
}

void World::User::on_batch_reply(std::string_view reply) {
  require(state == State::kBatched, "a member is answered once");
  state = State::kBetweenVisits;
  server = nullptr;
  request.refresh(in.view(), session, world.context);
  request.apply_parses(session, world.context);
  in.consume(request.size());
  out.append(reply);
  wire::write_ready(out, wire::Status::kIdle);
  ++world.batched_reads;
  world.proceed(*this);
}

void World::User::on_fall_back(stats::Count /*cause*/) {
  require(state == State::kBatched, "a member is answered once");
  state = State::kQueued;
  server = nullptr;
  batchable = false;
}

void World::begin_visit(User& user) {
  user.state = User::State::kRelaying;
  const bool routed = below(8) == 0;
  Relay& relay = user.server->relay;
  user.request.refresh(user.in.view(), user.session, context);
  relay.begin(user.session, context, user, {routed, routed}, user.request);
  require(!relay.running() && relay.quiet(), "a visit starts with nothing left of the last");
}

bool World::drive_relay(User& user) {
  Server& server = *user.server;
  Relay& relay = server.relay;
  for (std::size_t before = SIZE_MAX; std::exchange(before, user.in.size()) != user.in.size();) {
    relay.feed(user.in);
    flush(server);
  }
  if (relay.phase() == Relay::Phase::kTerminated && !relay.owes_ready()) finish(user);
  if (relay.phase() == Relay::Phase::kFailed) {
    require(user.disturbed, "a relay does not fail: " + relay.failure().message);
    leave(user);
  }
  if (user.state != User::State::kRelaying || relay.phase() != Relay::Phase::kOver) return false;

  relay.end();
  user.state = User::State::kBetweenVisits;
  if (user.session.pins == 0) {
    user.server = nullptr;
    tidy(server);
  }
  return true;
}

void World::leave(User& user) {
  const User::State state = std::exchange(user.state, User::State::kGone);
  Server* server = std::exchange(user.server, nullptr);
  if (server == nullptr) return;
  if (state == User::State::kBatched) return server->batch.leave(user.place);
  server->user = nullptr;
  server->relay.end();
  constexpr Pins kIndelible = pin::kForever | pin::kUnread | pin::kPrepared;
  if (server->backend.reuse.must_close() || (user.session.pins & kIndelible) != 0)
    return close(*server);
  user.session.mode == Mode::kSession ? server->query.reset("DISCARD ALL", context)
                                      : server->query.clean_up(context);
  server->use = Server::Use::kInternalQuery;
  flush(*server);
}

void World::read_replies(Server& server) {
  const bool relaying = server.user != nullptr && server.relay.phase() != Relay::Phase::kOver;
  const auto heard = server.use == Server::Use::kBatch ? server.batch.read_replies(server.in, {})
                     : relaying                        ? server.relay.read_replies(server.in)
                                                       : server.query.read_replies(server.in);
  if (!heard) require(false, "every reply matches the ledger: " + heard.error().why);
  flush(server);
  if (relaying) return proceed(*server.user);
  if (!server.backend.ledger.empty()) return;
  if (server.use == Server::Use::kInternalQuery && !server.query.take_answers())
    return close(server);
  if (server.use == Server::Use::kInternalQuery || server.use == Server::Use::kBatch) tidy(server);
}

void World::flush(Server& server) {
  server.sent += server.backend.outbox.view();
  server.backend.outbox.clear();
}

void World::tidy(Server& server) {
  server.user = nullptr;
  server.model.cancel_in = 0;
  if (server.backend.reuse.must_close() || !server.backend.at_rest()) return close(server);
  // What needs no answer, such as a Flush, may still be on its way.
  server.model.receive(std::exchange(server.sent, {}));
  require(server.model.at_rest() && server.model.output.empty() && server.in.empty(),
          "a backend that returns to the pool is at rest");
  most_statements = std::max(most_statements, server.model.statement_count());
  server.use = Server::Use::kIdle;
}

void World::close(Server& server) {
  if (std::exchange(server.use, Server::Use::kClosed) == Server::Use::kBatch)
    server.batch.give_up(stats::Count::kFallbackLostBackend);
  if (User* user = std::exchange(server.user, nullptr)) {
    user->state = User::State::kGone;
    user->server = nullptr;
  }
}

}  // namespace pgbraid::exec::test
