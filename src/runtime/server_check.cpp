#include "pgbraid/runtime/server_check.h"

#include "pgbraid/login/ping.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Duration kCheckPatience = 250ms;
constexpr Duration kCheckRest = 500ms;
constexpr int kMostChecks = 128;
constexpr int kMostDoublings = 4;

bool is_failing(const engine::SharedPool& shared) {
  return shared.pool->connects().failing() && !shared.superseded && !shared.database->removed;
}

}  // namespace

void FailedPings::set(const config::Endpoint& host, std::string error) {
  const std::lock_guard lock(mutex_);
  errors_.erase({host.host, host.port});
  if (!error.empty()) errors_[{host.host, host.port}] = std::move(error);
}

std::string FailedPings::get(const config::Endpoint& host) const {
  const std::lock_guard lock(mutex_);
  const auto found = errors_.find({host.host, host.port});
  return found == errors_.end() ? "" : found->second;
}

ServerCheck::ServerCheck(engine::Worker& worker, login::SocketNetwork& network, FailedPings& failed)
    : worker_(worker),
      network_(network),
      failed_(failed),
      patience_(worker.loop(), [this] { tell_waiting(); }) {}

void ServerCheck::run(std::function<void()> done) {
  const int before = under_way_;
  for (const auto& database : worker_.shared().registry.databases()) {
    if (!database->hosts().hosts.empty()) continue;
    const engine::DatabaseLayout layout = database->layout();
    for (const config::Endpoint& host : layout.config->endpoints) ping(host);
  }
  line_up_failing_pools();
  for (auto slot = hosts_.begin(); slot != hosts_.end();) {
    auto& [key, host] = *slot;
    try_next_login(host);
    const bool gone = !std::exchange(host.wanted, false) && host.ping.due != Time::max() &&
                      host.login.due != Time::max();
    if (gone) failed_.set({key.first, key.second}, "");
    slot = gone ? hosts_.erase(slot) : std::next(slot);
  }

  if (under_way_ == before && waiting_.empty()) return done();
  if (waiting_.empty()) patience_.start(kCheckPatience);
  waiting_.push_back(std::move(done));
}

bool ServerCheck::may_begin(const Check& check) const {
  return worker_.now() >= check.due && under_way_ < kMostChecks;
}

void ServerCheck::begin(Check& check) {
  check.due = Time::max();
  ++under_way_;
}

// With more hosts than can be checked at once, each rests for longer, so that all get their turn.
void ServerCheck::rest(Check& check, Duration least) {
  check.due = worker_.now() + least + static_cast<int>(hosts_.size() / kMostChecks) * 1min;
}

void ServerCheck::end_one() {
  if (--under_way_ == 0) tell_waiting();
}

void ServerCheck::tell_waiting() {
  patience_.stop();
  for (const auto& done : std::exchange(waiting_, {})) done();
}

void ServerCheck::ping(const config::Endpoint& endpoint) {
  Host& host = hosts_[{endpoint.host, endpoint.port}];
  host.wanted = true;
  if (!may_begin(host.ping)) return;
  begin(host.ping);
  host.ping.work =
      login::ping(network_.loop, network_.resolver, endpoint, pool::ConnectHistory::kOutage,
                  [this, &host, endpoint](const Result<>& outcome) {
                    failed_.set(endpoint, outcome ? "" : outcome.error());
                    host.ping.work.reset();
                    rest(host.ping, kCheckRest);
                    end_one();
                  });
}

// A host's line is filled again only once every pool in it has had its turn. A pool that may use
// any of several hosts stands in the line of the first.
void ServerCheck::line_up_failing_pools() {
  std::map<HostKey, decltype(Host::untried)> lines;
  decltype(backoffs_) still_failing;
  for (const auto& shared : worker_.shared().registry.pools()) {
    if (!is_failing(*shared)) continue;
    still_failing.insert(backoffs_.extract(shared.get()));
    const engine::DatabaseLayout layout = shared->database->layout();
    const auto index = static_cast<std::size_t>(std::max(shared->host, 0));
    if (index >= layout.config->endpoints.size()) continue;
    const config::Endpoint& endpoint = layout.config->endpoints[index];
    lines[{endpoint.host, endpoint.port}].push_back(shared);
  }
  backoffs_ = std::move(still_failing);
  for (auto& [key, line] : lines) {
    Host& host = hosts_[key];
    host.wanted = true;
    if (host.untried.empty()) host.untried = std::move(line);
  }
}

void ServerCheck::try_next_login(Host& host) {
  while (may_begin(host.login) && !host.untried.empty()) {
    const std::shared_ptr<engine::SharedPool> shared = host.untried.front().lock();
    host.untried.pop_front();
    if (!shared || !is_failing(*shared)) continue;
    pool::Pool& pool = *shared->pool;
    const Time due = std::max(pool.connects().retry_at(), backoffs_[shared.get()].until);
    if (pool.paused() || pool.connecting() > 0 || worker_.now() < due) continue;
    host.slot = pool.try_dedicated_slot();
    if (!host.slot) continue;
    begin(host.login);
    host.pool = worker_.local(shared);
    host.login.work =
        network_.connect(*host.pool, {}, engine::Network::Use::kDedicated,
                         [this, &host, run = pool.connects().run()](engine::LoginOutcome outcome) {
                           on_login(host, run, std::move(outcome));
                         });
  }
}

// A host that is down or full gets a rest. Any other goes on with its next pool, but one that it
// has rejected waits longer each time: every rejection is a line in the server's log.
void ServerCheck::on_login(Host& host, std::uint64_t run, engine::LoginOutcome outcome) {
  if (outcome) {
    wire::write_empty(outcome->stream->out(), wire::front::kTerminate);
    outcome->stream->flush();
  }
  pool::Pool& tried = *host.pool->shared->pool;
  tried.note_check(run, outcome ? "" : engine::pack(outcome.error().error));
  const bool rejected = !outcome && outcome.error().kind == engine::LoginFailure::Kind::kRejected;
  if (rejected) {
    Backoff& backoff = backoffs_[host.pool->shared.get()];
    const Duration first = std::max(kCheckRest, tried.limits().login_retry);
    backoff = {worker_.now() + first * (1 << backoff.doublings),
               std::min(backoff.doublings + 1, kMostDoublings)};
  }
  host.login.work.reset();
  host.slot.reset();
  host.pool.reset();
  host.login.due = {};
  outcome || rejected ? try_next_login(host) : rest(host.login, kCheckRest);
  end_one();
}

}  // namespace pgbraid::runtime
