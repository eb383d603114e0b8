#include "pgbraid/runtime/server_check.h"

#include "pgbraid/login/ping.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Duration kCheckPatience = 250ms;
constexpr Duration kCheckRest = 500ms;
constexpr int kMostChecks = 128;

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
  const engine::Registry& registry = worker_.shared().registry;
  for (const auto& database : registry.databases()) {
    if (!database->hosts().hosts.empty()) continue;
    const engine::DatabaseLayout layout = database->layout();
    for (const config::Endpoint& host : layout.config->endpoints) ping(host);
  }
  for (const auto& pool : registry.pools()) retry_login(pool);
  const auto unwanted = [](auto& slot) {
    return !std::exchange(slot.second.wanted, false) && slot.second.due != Time::max();
  };
  for (auto slot = hosts_.begin(); slot != hosts_.end();) {
    const bool gone = unwanted(*slot);
    if (gone) failed_.set({slot->first.first, slot->first.second}, "");
    slot = gone ? hosts_.erase(slot) : std::next(slot);
  }
  for (auto slot = logins_.begin(); slot != logins_.end();)
    slot = unwanted(*slot) ? logins_.erase(slot) : std::next(slot);

  if (under_way_ == before && waiting_.empty()) return done();
  if (waiting_.empty()) patience_.start(kCheckPatience);
  waiting_.push_back(std::move(done));
}

bool ServerCheck::begin(Check& check) {
  check.wanted = true;
  if (worker_.now() < check.due || under_way_ >= kMostChecks) return false;
  check.due = Time::max();
  ++under_way_;
  return true;
}

// With more hosts than can be checked at once, each rests for longer, so that all get their turn.
void ServerCheck::end(Check& check, Duration rest) {
  const auto full_rounds = static_cast<int>((hosts_.size() + logins_.size()) / kMostChecks);
  check.due = worker_.now() + rest + full_rounds * 1min;
  check.work.reset();
  check.slot.reset();
  check.pool.reset();
  if (--under_way_ == 0) tell_waiting();
}

void ServerCheck::tell_waiting() {
  patience_.stop();
  for (const auto& done : std::exchange(waiting_, {})) done();
}

void ServerCheck::ping(const config::Endpoint& host) {
  Check& check = hosts_[{host.host, host.port}];
  if (!begin(check)) return;
  check.work = login::ping(network_.loop, network_.resolver, host, pool::ConnectHistory::kOutage,
                           [this, &check, host](const Result<>& outcome) {
                             failed_.set(host, outcome ? "" : outcome.error());
                             end(check, kCheckRest);
                           });
}

// A server that has rejected a login is asked no more often than server_login_retry allows.
void ServerCheck::retry_login(const std::shared_ptr<engine::SharedPool>& shared) {
  pool::Pool& pool = *shared->pool;
  if (!pool.connects().failing() || shared->superseded || shared->database->removed) return;
  Check& check = logins_[shared.get()];
  check.wanted = true;
  if (pool.paused() || pool.connecting() > 0 || worker_.now() < pool.connects().retry_at()) return;
  pool::Slot slot = pool.try_dedicated_slot();
  if (!slot || !begin(check)) return;
  check.slot = std::move(slot);
  check.pool = worker_.local(shared);
  const auto on_login = [this, &check, run = pool.connects().run()](engine::LoginOutcome outcome) {
    if (outcome) {
      wire::write_empty(outcome->stream->out(), wire::front::kTerminate);
      outcome->stream->flush();
    }
    pool::Pool& tried = *check.pool->shared->pool;
    tried.note_check(run, outcome ? "" : engine::pack(outcome.error().error));
    const bool rejected = !outcome && outcome.error().kind == engine::LoginFailure::Kind::kRejected;
    end(check, std::max(kCheckRest, rejected ? tried.limits().login_retry : Duration{}));
  };
  check.work = network_.connect(*check.pool, {}, engine::Network::Use::kDedicated, on_login);
}

}  // namespace pgbraid::runtime
