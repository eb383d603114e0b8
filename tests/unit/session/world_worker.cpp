// The part of World that does what a worker does between its sockets and the session module.

#include "world.h"

namespace pgbraid::session::test {

void World::proceed(User& user) {
  while ((user.state == User::State::kLobby && serve_lobby(user)) ||
         (user.state == User::State::kLinked && serve_link(user))) {
  }
}

bool World::serve_lobby(User& user) {
  using Next = Lobby::Outcome::Next;
  if (user.in.empty()) return false;
  if (user.server != nullptr) {
    begin_visit(user);
    return true;
  }
  const Latitude latitude{below(2) == 0, below(4) == 0};
  const Next next = user.lobby.serve(user.in, user.out, user.session, context, latitude).next;
  require(next != Next::kMalformed || user.disturbed, "the lobby accepts valid messages");
  if (next == Next::kNeedBackend) user.state = User::State::kQueued;
  if (next == Next::kTerminate || next == Next::kMalformed) finish(user);
  return next == Next::kAnswered;
}

void World::grant(User& user, Server& server) {
  server.batch.begin(context, history_, {});
  if (below(3) == 0 || !board(user, server)) {
    server.use = Server::Use::kClient;
    server.user = &user;
    user.server = &server;
    user.rides = true;
    return begin_visit(user);
  }
  for (User& other : users_) {
    if (other.state == User::State::kQueued) board(other, server);
  }
  server.use = Server::Use::kBatch;
  require(server.batch.seal() > Duration::zero(), "a batch is given time");
  flush(server);
}

bool World::board(User& user, Server& server) {
  const Request request = read_request(user.in.view());
  const catalog::Verdict* verdict = classify(request, user.lobby.memo, user.session, context);
  const Defaults& defaults = *server.backend.defaults;
  const auto pipeline = verdict == nullptr
                            ? batch::read_pipeline(user.in.view(), user.session, context)
                            : std::nullopt;
  const bool fit =
      pipeline ? batch::may_ride(*pipeline, user.session, defaults)
               : verdict != nullptr && batch::may_ride(request, *verdict, user.session, defaults);
  if (!user.rides || !fit || user.session.mode == Mode::kSession) return false;
  user.state = User::State::kBatched;
  user.server = &server;
  user.seat = pipeline ? server.batch.add(user, user.session, *pipeline, {})
                       : server.batch.add(user, user.session, request, *verdict, {});
  return true;
}

void World::User::on_batch_reply(std::initializer_list<std::string_view> parts) {
  require(state == State::kBatched, "a rider is answered once");
  state = State::kLobby;
  server = nullptr;
  batch::take_answered(in, std::exchange(lobby.memo, {}), session, world.context);
  for (const std::string_view part : parts) out.append(part);
  wire::write_ready(out, wire::Status::kIdle);
  ++world.batched_reads;
  world.proceed(*this);
}

void World::User::on_fall_back(stats::Count /*cause*/) {
  require(state == State::kBatched, "a rider is answered once");
  state = State::kQueued;
  server = nullptr;
  rides = false;
}

void World::begin_visit(User& user) {
  user.state = User::State::kLinked;
  const bool routed = below(8) == 0;
  Link& link = user.server->link;
  link.begin(user.session, context, user, {routed, routed}, std::exchange(user.lobby.memo, {}));
  require(!link.running() && link.quiet(), "a visit starts with nothing left of the last");
}

bool World::serve_link(User& user) {
  Server& server = *user.server;
  Link& link = server.link;
  for (std::size_t before = SIZE_MAX; std::exchange(before, user.in.size()) != user.in.size();) {
    link.feed(user.in);
    flush(server);
  }
  if (link.phase() == Link::Phase::kTerminated && !link.owes_ready()) finish(user);
  if (link.phase() == Link::Phase::kFailed) {
    require(user.disturbed, "a link does not fail: " + link.failure().message);
    leave(user);
  }
  if (user.state != User::State::kLinked || link.phase() != Link::Phase::kOver) return false;

  link.abandon();
  user.state = User::State::kLobby;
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
  if (state == User::State::kBatched) return server->batch.leave(user.seat);
  server->user = nullptr;
  server->link.abandon();
  constexpr Pins kIndelible = pin::kForever | pin::kUnread | pin::kPrepared;
  if (server->backend.spoilt || (user.session.pins & kIndelible) != 0) return close(*server);
  user.session.mode == Mode::kSession ? server->errand.reset("DISCARD ALL", context)
                                      : server->errand.clean_up(context);
  server->use = Server::Use::kErrand;
  flush(*server);
}

void World::hear(Server& server) {
  const bool linked = server.user != nullptr && server.link.phase() != Link::Phase::kOver;
  const auto heard = server.use == Server::Use::kBatch ? server.batch.hear(server.in, {})
                     : linked                          ? server.link.hear(server.in)
                                                       : server.errand.hear(server.in);
  if (!heard) require(false, "every reply matches the ledger: " + heard.error().why);
  flush(server);
  if (linked) return proceed(*server.user);
  if (!server.backend.ledger.empty()) return;
  if (server.use == Server::Use::kErrand && !server.errand.take_answers()) return close(server);
  if (server.use == Server::Use::kErrand || server.use == Server::Use::kBatch) tidy(server);
}

void World::flush(Server& server) {
  server.sent += server.backend.outbox.view();
  server.backend.outbox.clear();
}

void World::tidy(Server& server) {
  server.user = nullptr;
  server.model.cancel_in = 0;
  if (server.backend.spoilt || !server.backend.at_rest()) return close(server);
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

}  // namespace pgbraid::session::test
