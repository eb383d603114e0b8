// The part of World that plays the clients and the network, and checks the outcome.

#include "world.h"

#include <algorithm>

namespace pgbraid::exec::test {

World::User::User(World& owner, const Part& part, std::uint64_t id)
    : world(owner), session(TestContext::client(id, part.startup)), disturbed(part.may_fail) {
  session.mode = part.mode;
  garbled = !part.raw.empty();
  Values startup;
  for (const Setting& setting : part.startup) startup[setting.name] = setting.value.value_or("");
  Model direct(expected_commits, startup);
  std::string name = application_name = startup["application_name"];
  bursts.push_back({0, part.raw});
  for (const std::string& line : split_script(
           part.script + (part.script.ends_with('|') || part.script.empty() ? "S" : "|S"))) {
    if (line == "wait") {
      bursts.push_back({expected.size()});
      continue;
    }
    bursts.back().bytes += encode(line);
    direct.receive(encode(line));
    note_lines(direct.output, name, expected);
  }
  bursts.back().bytes += encode("X");
  expected_channels = direct.channels();
}

// A ParameterStatus counts only for what the client believes at the next ReadyForQuery.
void World::User::note_lines(std::string& bytes, std::string& name,
                             std::vector<std::string>& lines) const {
  constexpr std::string_view kReport = "S application_name";
  for (const std::string& line : take_lines(bytes)) {
    if (line.starts_with(kReport)) {
      name = line.substr(kReport.size());
    } else {
      lines.push_back(line[0] == 'Z' ? line + name : line);
    }
  }
}

bool World::User::can_send() const {
  return state != State::kGone && !bursts.empty() &&
         (disturbed || heard.size() >= bursts.front().after);
}

void World::User::read_replies() {
  unread += out.view();
  out.clear();
  std::size_t at = heard.size();
  for (note_lines(unread, application_name, heard); at < heard.size(); ++at) {
    const std::string& line = heard[at];
    const bool own = garbled || !line.starts_with("D ") || line[2] == 'c' ||
                     line[2] == static_cast<char>('0' + session.id);
    if (own && (disturbed || (at < expected.size() && line == expected[at]))) continue;
    require(false, "a reply differs from a direct connection's\n heard    " + join(heard) +
                       "\n expected " + join(expected));
  }
}

World::Server::Server(std::vector<std::string>& committed) : model(committed) {
  backend.defaults = TestContext::defaults();
  backend.report.set("application_name", "");
}

World::World(Plan plan) : plan_(std::move(plan)), random_(plan_.seed) {
  context.snapshot_current = plan_.snapshot_current;
  context.options.max_copies = plan_.max_copies;
  for (const Part& part : plan_.parts) users_.emplace_back(*this, part, users_.size() + 1);
  while (servers_.size() < plan_.backends) servers_.emplace_back(committed_);
}

void World::run() {
  for (std::size_t steps = 0; step(); ++steps) {
    require(steps < 200'000, "the work comes to an end");
    if (plan_.mishaps && below(150) == 0) suffer_mishap();
    for (User& user : users_) user.read_replies();
    servers_.remove_if([](const Server& server) { return server.use == Server::Use::kClosed; });
    while (servers_.size() < plan_.backends) servers_.emplace_back(committed_);
  }
  for (const User& user : users_) {
    if (user.state == User::State::kGone || user.state == User::State::kQueued) continue;
    require(false, "no client stalls\n heard    " + join(user.heard) + "\n expected " +
                       join(user.expected));
  }
  for (const Server& server : servers_)
    require(server.use == Server::Use::kIdle, "every backend returns to the pool");
}

// Takes one of the steps that are possible, if any is.
bool World::step() {
  const std::size_t count = users_.size() + servers_.size();
  const std::size_t first = below(count);
  for (std::size_t i = 0; i < count; ++i) {
    const auto at = static_cast<std::ptrdiff_t>((first + i) % count);
    const auto users = static_cast<std::ptrdiff_t>(users_.size());
    if (at < users ? step(*std::next(users_.begin(), at))
                   : step(*std::next(servers_.begin(), at - users))) {
      return true;
    }
  }
  return false;
}

std::string World::take_piece(std::string& bytes) {
  std::string piece = bytes.substr(0, 1 + below(plan_.largest_piece));
  bytes.erase(0, piece.size());
  return piece;
}

bool World::step(User& user) {
  if (user.can_send()) {
    user.in.append(take_piece(user.bursts.front().bytes));
    if (user.bursts.front().bytes.empty()) user.bursts.pop_front();
  } else if (std::exchange(user.awaits_listener, false)) {
    if (user.state == User::State::kRelaying) user.server->relay.listener_ready();
  } else if (Server* server = user.state == User::State::kQueued ? idle_server() : nullptr) {
    grant(user, *server);
  } else {
    return false;
  }
  proceed(user);
  return true;
}

bool World::step(Server& server) {
  std::string& replies = server.model.output;
  if (!server.sent.empty() && (replies.empty() || below(2) == 0)) {
    server.model.receive(take_piece(server.sent));
    return true;
  }
  if (replies.empty()) return false;
  server.in.append(take_piece(replies));
  read_replies(server);
  return true;
}

World::Server* World::idle_server() {
  Server* chosen = nullptr;
  for (Server& server : servers_) {
    if (server.use == Server::Use::kIdle && (chosen == nullptr || below(2) == 0)) chosen = &server;
  }
  return chosen;
}

void World::suffer_mishap() {
  Server& server = *std::next(servers_.begin(), static_cast<int>(below(servers_.size())));
  User& user = *std::next(users_.begin(), static_cast<int>(below(users_.size())));
  const std::size_t kind = below(6);
  if (kind == 0) {
    user.disturbed = true;
    leave(user);
  } else if (kind == 1) {
    if (server.user != nullptr) server.user->disturbed = true;
    close(server);
  } else if (kind == 2 && server.use == Server::Use::kBatch) {
    server.batch.give_up(stats::Count::kFallbackTimeout);
  } else if (server.use != Server::Use::kIdle) {
    if (server.user != nullptr) server.user->disturbed = true;
    server.model.cancel_in = 1 + static_cast<int>(below(6));
  }
}

// The client has said Terminate and is owed nothing more.
void World::finish(User& user) {
  user.read_replies();
  const bool settled = user.state == User::State::kBetweenVisits;
  leave(user);
  if (user.disturbed) return;
  require(user.heard == user.expected, "a client hears all before it leaves\n heard    " +
                                           join(user.heard) + "\n expected " + join(user.expected));
  std::vector<std::string> commits = committed_;
  std::erase_if(commits, [&user](const std::string& write) {
    return write[0] != static_cast<char>('0' + user.session.id);
  });
  require(commits == user.expected_commits, "a client commits what it would directly");
  const auto& channels = user.session.ensure_extras().channels;
  require(!settled || user.session.mode == Mode::kSession ||
              std::equal(channels.begin(), channels.end(), user.expected_channels.begin(),
                         user.expected_channels.end()),
          "a client listens to the channels that it would directly");
}

}  // namespace pgbraid::exec::test
