#include "pgbraid/cluster/placement_follower.h"

#include <fmt/format.h>

#include <algorithm>

#include "pgbraid/engine/worker.h"
#include "pgbraid/log/log.h"

namespace pgbraid::cluster {
namespace {

using namespace std::chrono_literals;
using routing::MoveStatus;
using routing::PlacementReading;

constexpr Duration kFollowerTick = 50ms;
constexpr Duration kRenewalPeriod = 1s;
// The shards are asked once the lease from the home shard has no more than this left.
constexpr Duration kRenewalMargin = routing::kPlacementLease - 2 * kRenewalPeriod;
// During a pause the home shard is read at every tick, and given up on sooner.
constexpr Duration kReadingPatience = 2s;
constexpr Duration kPausedReadingPatience = 500ms;

constexpr const char* kMayReplicateSql =
    "SELECT 1 FROM pg_catalog.pg_roles WHERE rolname = SESSION_USER AND (rolsuper OR "
    "rolreplication)";

bool in_doubt(const MoveStatus& move) {
  return move.state == routing::kCutoverState && !move.pausing;
}

Result<PlacementReading> reading_of(const SideConnection::Answer& answer) {
  return answer ? routing::parse_placements(*answer) : fail(answer.error().message);
}

// A user whose pool on the shard has connections, if there is one.
std::optional<std::string> working_user(engine::Registry& registry, const std::string& shard) {
  const auto database = registry.database(shard);
  if (!database) return std::nullopt;
  for (const auto& pool : registry.pools(database->get())) {
    if (pool->pool->in_use() > 0 && pool->pool->login_error().empty()) return pool->user;
  }
  return std::nullopt;
}

}  // namespace

PlacementFollower::PlacementFollower(engine::Worker& worker,
                                     std::shared_ptr<engine::SharedDatabase> database)
    : worker_(worker),
      database_(std::move(database)),
      view_(*database_->placements()),
      tick_timer_(worker.loop(), [this] { tick(); }),
      acknowledge_timer_(worker.loop(), [this] { acknowledge(); }) {
  tick_timer_.repeat(kFollowerTick);
}

const config::Database& PlacementFollower::entry() const {
  return worker_.local(database_)->config();
}

config::DatabasePtr PlacementFollower::home_entry() const {
  return worker_.config().database(entry().shards[entry().home()].name);
}

bool PlacementFollower::expects_moves() const {
  const config::DatabasePtr home = home_entry();
  return !home || routing::expects_moves(entry(), *home);
}

void PlacementFollower::offer_user(const std::string& user) {
  latest_user_ = user;
  if (!user_.empty()) return users_.offer(user);
  user_ = user;
  tick();
}

void PlacementFollower::tick() {
  if (user_.empty() || database_->removed || !entry().sharded()) return;
  const Time now = Clock::now();
  if (resting_under_) {
    if (resting_under_->first.get() == &entry() && resting_under_->second == home_entry()) return;
    resting_under_.reset();
    view_.all_confirmed_until = now + routing::kPlacementLease;
    publish();
  }
  const Duration patience = pause_ ? kPausedReadingPatience : kReadingPatience;
  if (connection_ &&
      (home_->superseded || home_->database->name != entry().shards[entry().home()].name))
    disconnect();
  if (connection_ && reading_ && now - read_began_ > kReadingPatience)
    on_lost({SideConnection::Failure::Kind::kBroken, {"08006", "it did not answer in time"}});
  if (reading_ && now - read_began_ > patience) orphan_pause();
  if (!connection_ && now >= next_connect_) connect();
  if (connection_ && !reading_ && (pause_ || now - read_began_ >= kRenewalPeriod)) read_home();

  // The home shard's first answer may show that no other need be asked.
  if (connection_ && revision_ <= 0 && now - connected_at_ < kPausedReadingPatience &&
      !expects_moves())
    return;

  // Each shard is read once in any case, as another may have been the home shard before.
  for (const config::Shard& shard : entry().shards) {
    const ShardReader& reader = readers_[shard.name];
    if (reader.query && now - reader.began > patience)
      on_shard_read(shard.name, fail("it did not answer in time"));
    const bool wanted = reader.revision < 0 || now + kRenewalMargin > view_.all_confirmed_until ||
                        std::ranges::any_of(view_.moves, [&](const MoveStatus& move) {
                          return move.source == shard.name && !move.slot.empty();
                        });
    if (wanted && !reader.query && now - reader.began >= kRenewalPeriod) ask(shard.name);
  }
}

void PlacementFollower::rest_unless_movable() {
  connection_->query(kMayReplicateSql, [this](const SideConnection::Answer& answer) {
    if (!answer || revision_ != 0 || database_->removed || !entry().sharded() || expects_moves())
      return;
    if (!answer->empty() && !home_entry()->user.empty()) return;
    resting_under_.emplace(worker_.local(database_)->layout().config, home_entry());
    disconnect();
    view_.all_confirmed_until = Time::max();
    publish();
  });
}

void PlacementFollower::connect() {
  const auto home = engine::Target::named(worker_, entry().shards[entry().home()].name, user_);
  if (!home) return;
  const auto* primary = home->primary();
  next_connect_ = Clock::now() + (primary == nullptr ? kFollowerTick : kRenewalPeriod);
  if (primary == nullptr) return home->watch_hosts();
  home_ = (*primary)->shared;
  connected_at_ = Clock::now();
  connection_ = std::make_unique<SideConnection>(
      *primary, SideConnection::Handlers{[this](const auto& failure) { on_lost(failure); },
                                         [this](const auto& /*notification*/) { read_home(); }});
  // The mover sees this pooler before the pooler sees anything of the mover's.
  connection_->query(fmt::format("LISTEN {}; SELECT pg_advisory_lock_shared({}, 0)",
                                 routing::kPlacementChannel, routing::move_lock::kFollower),
                     [this](const SideConnection::Answer& answer) {
                       if (!answer)
                         on_lost({SideConnection::Failure::Kind::kRefused, answer.error()});
                     });
  read_home();
}

void PlacementFollower::disconnect() {
  SideConnection::discard(std::move(connection_));
  reading_ = stale_ = installed_ = false;
  revision_ = -1;
  acknowledgement_.clear();
  acknowledge_timer_.stop();
  orphan_pause();
}

void PlacementFollower::vacate(const engine::SharedDatabase& database) {
  if (!connection_ || home_->database.get() != &database) return;
  disconnect();
  next_connect_ = Clock::now() + kRenewalPeriod;
}

void PlacementFollower::on_lost(const SideConnection::Failure& failure) {
  if (std::exchange(last_complaint_, failure.error.message) != failure.error.message) {
    log::warning("cannot follow the placements of database {} on shard {}: {}", database_->name,
                 home_->database->name, failure.error.message);
  }
  if (failure.kind == SideConnection::Failure::Kind::kRefused) {
    user_ = users_.next(worker_.shared().registry, *home_->database, user_, Clock::now())
                .value_or(user_);
  }
  disconnect();
}

void PlacementFollower::read_home() {
  stale_ = reading_;
  if (std::exchange(reading_, true)) return;
  read_began_ = Clock::now();
  const auto read = [this] {
    connection_->query(routing::read_placements_sql(revision_),
                       [this](const SideConnection::Answer& answer) {
                         installed_ = answer.has_value();
                         on_home_read(reading_of(answer));
                       });
  };
  if (installed_) return read();
  connection_->query(std::string(routing::kHasPlacementsSql),
                     [this, read](const SideConnection::Answer& answer) {
                       if (!answer) return on_home_read(fail(answer.error().message));
                       answer->empty() ? on_home_read(PlacementReading{}) : read();
                     });
}

void PlacementFollower::on_home_read(const Result<PlacementReading>& reading) {
  reading_ = false;
  if (!reading) {
    // A server that answered with a version that is not ours will go on doing so.
    if (installed_) view_.error = reading.error();
    publish();
    return on_lost({SideConnection::Failure::Kind::kBroken, {"58000", reading.error()}});
  }
  last_complaint_.clear();
  view_.error.clear();
  view_.merge(reading->placements);
  for (const MoveStatus& move : reading->moves) {
    const bool known = std::ranges::count(view_.moves, move.id, &MoveStatus::id) > 0;
    if (!known && !move.slot.empty()) subscribe_to_target(worker_.shared(), database_, move);
  }
  view_.moves = reading->moves;

  const Time until = read_began_ + routing::kPlacementLease;
  std::set<std::string> doubted;
  for (const MoveStatus& move : view_.moves) {
    if (in_doubt(move)) doubted.insert(move.source);
  }
  if (doubted.empty()) view_.all_confirmed_until = until;
  for (const config::Shard& shard : entry().shards) {
    if (!doubted.empty() && !doubted.contains(shard.name))
      view_.confirmed_until[shard.name] = until;
  }

  const bool is_new = std::exchange(revision_, reading->revision) != reading->revision;
  for (const std::string& shard : doubted) {
    if (!pause_ && !readers_[shard].query) ask(shard);
  }
  if (is_new && revision_ == 0 && entry().sharded() && !expects_moves()) rest_unless_movable();
  if (is_new && pause_state_ == PauseState::kAtRest) pause_state_ = PauseState::kDraining;
  follow_pause();
  acknowledge();
  if (stale_) read_home();
}

void PlacementFollower::follow_pause() {
  const auto wanted = std::ranges::find_if(view_.moves, &MoveStatus::pausing);
  if (wanted != view_.moves.end()) {
    if (!pause_ || pause_->move() != wanted->id || pause_state_ == PauseState::kOrphaned) {
      pause_ = std::make_shared<MovePause>(worker_.shared(), database_, *wanted);
      pause_state_ = PauseState::kDraining;
    }
    return publish();
  }
  const bool undecided = pause_ && std::ranges::any_of(view_.moves, [this](const MoveStatus& move) {
                           return move.id == pause_->move() && in_doubt(move);
                         });
  if (undecided) orphan_pause();
  publish(undecided ? nullptr : std::move(pause_));
}

void PlacementFollower::acknowledge() {
  if (!connection_ || revision_ <= 0) return;
  const bool draining = pause_ && pause_state_ == PauseState::kDraining;
  if (!publishing_.expired() || (draining && !pause_->at_rest()))
    return acknowledge_timer_.start(1ms);
  if (draining) pause_state_ = PauseState::kAtRest;

  const routing::ShardMap& shards = *worker_.local(database_)->layout().shards;
  const bool lacks_shard = std::ranges::any_of(view_.moves, [&](const MoveStatus& move) {
    return !move.slot.empty() && !shards.index_of(move.target);
  });
  std::string keys = fmt::format(
      "{}, {}", lacks_shard ? routing::move_lock::kUnknownShard : routing::move_lock::kApplied,
      revision_);
  if (keys == acknowledgement_) return;
  if (!acknowledgement_.empty())
    connection_->query(fmt::format("SELECT pg_advisory_unlock_shared({})", acknowledgement_));
  connection_->query(fmt::format("SELECT pg_advisory_lock_shared({})", keys));
  acknowledgement_ = std::move(keys);
}

// The source's answer waits for the mover's transaction there, if that is still open.
void PlacementFollower::orphan_pause() {
  if (!pause_ || std::exchange(pause_state_, PauseState::kOrphaned) == PauseState::kOrphaned)
    return;
  ask(std::string(pause_->source()));
}

bool PlacementFollower::decides_pause(const std::string& shard) const {
  return pause_ && pause_state_ == PauseState::kOrphaned && pause_->source() == shard;
}

void PlacementFollower::ask(const std::string& shard) {
  readers_[shard].began = Clock::now();
  query(shard, std::string(routing::kHasPlacementsSql),
        [this, shard](const SideConnection::Answer& found) {
          if (!found) return on_shard_read(shard, fail(found.error().message));
          if (found->empty()) return on_shard_read(shard, PlacementReading{});
          query(shard, routing::read_placements_sql(readers_[shard].revision, decides_pause(shard)),
                [this, shard](const SideConnection::Answer& answer) {
                  on_shard_read(shard, reading_of(answer));
                });
        });
}

void PlacementFollower::query(const std::string& shard, const std::string& sql,
                              io::Callback<SideConnection::Answer> done) {
  const auto target = engine::Target::named(
      worker_, shard, working_user(worker_.shared().registry, shard).value_or(latest_user_));
  if (!target) return done(tl::unexpected(wire::Error{"58000", target.error()}));
  readers_[shard].query = std::make_unique<engine::PooledQuery>(
      *target, std::vector<session::Question>{{sql}},
      [done = std::move(done)](const session::Answers& answers,
                               session::Backend* /*backend*/) mutable {
        if (!answers) return done(tl::unexpected(answers.error()));
        std::vector<std::string> lines;
        for (const wire::Row& row : answers->front()) lines.push_back(row.front().value_or(""));
        done(std::move(lines));
      });
}

void PlacementFollower::on_shard_read(const std::string& shard,
                                      const Result<PlacementReading>& reading) {
  ShardReader& reader = readers_[shard];
  reader.query.reset();
  reader.revision = reading ? reading->revision : std::max(reader.revision, 0);
  if (reading) {
    view_.merge(reading->placements);
    view_.confirmed_until[shard] = reader.began + routing::kPlacementLease;
    for (const auto& [slot, bytes] : reading->slot_bytes) slot_bytes_[slot] = bytes;
  }
  publish(decides_pause(shard) ? std::move(pause_) : nullptr);
}

void PlacementFollower::publish(std::shared_ptr<MovePause> ending) {
  config::NameMap<std::int64_t> held;
  for (MoveStatus& move : view_.moves) move.slot_bytes = held[move.slot] = slot_bytes_[move.slot];
  slot_bytes_ = std::move(held);

  const auto view = std::make_shared<const routing::PlacementView>(view_);
  // The rows of a tenant that has just arrived may not have reached its new shard's replicas.
  if (database_->placements()->table != view->table) worker_.shared().registry.assume_writes();
  database_->set_placements(view);
  const std::shared_ptr<void> token = std::make_shared<bool>();
  publishing_ = token;
  worker_.shared().broadcast(
      [view, database = database_, token](engine::Worker& worker) {
        engine::LocalDatabase* local = worker.find(database.get());
        if (local == nullptr || local->placements() == nullptr) return;
        const routing::PlacementViewPtr before = local->set_placements(view);
        if (before->table != view->table) follow_moved_tenants(worker, *local, *before);
        if (before->table != view->table || worker.now() >= before->all_confirmed_until)
          worker.reroute();
      },
      [ending = std::move(ending)]() mutable { ending.reset(); });
}

}  // namespace pgbraid::cluster
