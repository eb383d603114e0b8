#include "mover.h"

#include <fmt/format.h>

#include <csignal>

#include "checks.h"
#include "fence.h"
#include "waiting.h"

namespace pgbraid::move {
namespace {

using namespace std::chrono_literals;

// How long the mover goes on looking for a moment at which the pause is short enough.
constexpr Duration kCutoverPatience = 60s;
// If the mover freezes, the poolers and the source end its pause this much after its limit.
constexpr std::chrono::milliseconds kFrozenMoverGrace = 750ms;

std::string checksum_sql(const Table& table) {
  return fmt::format("SELECT count(*), sum(hashtextextended(ROW({})::text, 0)) FROM {}",
                     table.columns, table.rows());
}

}  // namespace

Mover::Mover(Shards& shards, Journal& journal, Move move, const Options& options, Report& report)
    : shards_(shards),
      journal_(journal),
      move_(std::move(move)),
      options_(options),
      report_(report),
      source_(options.action == Action::kDryRun ? shards.at(move_.source)
                                                : shards.locked(move_.source)),
      target_(options.action == Action::kDryRun ? shards.at(move_.target)
                                                : shards.locked(move_.target)),
      replication_(shards, move_),
      poolers_(shards.home(), journal) {}

void Mover::step(std::string_view name, std::string_view text) {
  if (!text.empty()) report_.line(name, text);
  if (name == options_.stop_at) std::ignore = std::raise(SIGSTOP);
}

void Mover::check() {
  step("check", move_.describe());
  if (move_.state == State::kAborting)
    throw Failure("this move is partly undone; finish that with --abort");
  if (move_.state >= State::kCutover) return;
  Checks checks(shards_, move_, report_);
  const int problems = checks.run(move_.id != 0 && replication_.has_subscription());
  if (problems > 0) {
    throw Failure(fmt::format("found {} problem{}; nothing has been changed", problems,
                              problems > 1 ? "s" : ""));
  }
  rows_ = checks.rows();
}

void Mover::run() {
  if (move_.id == 0) {
    for (Connection* shard : {&shards_.home(), &source_, &target_}) install_tables(*shard);
    journal_.add(move_);
  } else {
    step("resume", move_.describe());
    resolve_cutover();
  }
  journal_.set_state(move_, move_.state);
  tables_ = tenant_tables(source_, shards_.database(), move_.tenants);
  if (move_.state != State::kSwitched) {
    poolers_.roll_call(move_);
    step("fence",
         fmt::format("adding triggers on {}, which let writes pass for now", move_.source));
    fence::raise(source_, tables_, move_.tenants);
    Sequences sequences(source_, target_, tables_);
    if (!replication_.can_resume(tables_)) {
      sequences.make_room();
      copy();
    }
    journal_.set_state(move_, State::kStreaming);
    step("stream", fmt::format("waiting for {} to catch up", move_.target));
    cut_over(sequences, verify(sequences));
  }
  clean_up();
}

// The reading waits for the cutover's transaction, if that is still open.
void Mover::resolve_cutover() {
  if (move_.state != State::kCutover) return;
  const routing::PlacementTable placements = stored_placements(source_);
  const auto found = placements.find(move_.tenants.front());
  const bool committed = found != placements.end() && found->second.move == move_.id;
  journal_.set_state(move_, committed ? State::kSwitched : State::kStreaming);
}

void Mover::copy() {
  journal_.set_state(move_, State::kCopying);
  replication_.drop(tenant_tables(target_, shards_.database(), move_.tenants));
  replication_.publish(tables_);
  step("copy",
       fmt::format("starts once the transactions now writing on {} have ended", move_.source));
  report_.begin_progress(rows_);
  replication_.copy(tables_, report_);
  report_.end_progress();
  step("copied", "");
}

// Most of the limit goes to the wait for transactions, and the rest is kept for the commits.
std::string_view Mover::try_to_hold(State state, Connection& lock) {
  const Time began = Clock::now();
  const Time drained_by = began + options_.max_pause * 6 / 10;
  const auto longest = options_.max_pause + kFrozenMoverGrace;
  journal_.set_state(move_, state, longest);
  if (!poolers_.applied_by(drained_by, move_)) return "a transaction of the tenant did not end";
  if (state == State::kCutover) step("paused", "");
  try {
    lock.query(fmt::format(
        "BEGIN; SET LOCAL idle_in_transaction_session_timeout = {}; SET LOCAL lock_timeout = {}; "
        "{}",
        longest.count(), std::max<std::int64_t>(milliseconds_in(drained_by - Clock::now()), 5),
        fence::kLockSql));
  } catch (const Failure& error) {
    if (!error.is_lock_conflict()) throw;
    return "a transaction that has written the tenant's rows did not end";
  }
  return replication_.catches_up_by(began + options_.max_pause * 3 / 4)
             ? ""
             : "the target did not catch up";
}

Duration Mover::when_in_step(State state, Sequences& sequences,
                             const std::function<void(Connection& lock)>& action) {
  Connection lock = shards_.open(move_.source);
  const Time deadline = Clock::now() + kCutoverPatience;
  for (Duration rest = options_.max_pause;; rest = std::min<Duration>(rest * 2, 2s)) {
    journal_.set_state(move_, State::kStreaming);
    if (const std::size_t silent = poolers_.roll_call(move_); silent > 0) {
      report_.line("warning", fmt::format("{} of the poolers did not answer; the fence will refuse "
                                          "their writes until they catch up",
                                          silent));
    }
    replication_.catch_up();
    sequences.catch_up();
    if (tenant_tables(source_, shards_.database(), move_.tenants) != tables_)
      throw Failure("the tenant's tables have changed during the move");

    const Time began = Clock::now();
    const std::string_view obstacle = try_to_hold(state, lock);
    if (obstacle.empty()) {
      action(lock);
      return Clock::now() - began;
    }
    lock.query("ROLLBACK");
    journal_.set_state(move_, State::kStreaming);
    if (Clock::now() > deadline) {
      throw Failure(
          fmt::format("{} within the pause, at each try for a minute; --max-pause allows "
                      "a longer one",
                      obstacle));
    }
    report_.line("waiting", fmt::format("{} in time; the tenant goes on working", obstacle));
    std::this_thread::sleep_for(rest);
  }
}

// The pause lasts only until both shards have a snapshot. Reading them can then take its time.
std::string Mover::verify(Sequences& sequences) {
  Connection original = shards_.open(move_.source);
  Connection copied = shards_.open(move_.target);
  const Duration pause = when_in_step(State::kStreaming, sequences, [&](Connection& lock) {
    for (Connection* side : {&original, &copied})
      side->query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT 1");
    lock.query("COMMIT");
    journal_.set_state(move_, State::kStreaming);
  });
  step("verify",
       fmt::format("comparing snapshots, taken in a pause of {} ms", milliseconds_in(pause)));
  for (const Table& table : tables_) {
    for (Connection* side : {&original, &copied}) side->send(checksum_sql(table));
    const Strings wanted = original.receive().at(0);
    const Strings found = copied.receive().at(0);
    if (wanted == found) continue;
    throw Failure(fmt::format(
        "{} differs: {} has {} rows with checksum {}, and {} has {} with checksum {}. Only --abort "
        "and a new move can mend that",
        table.name, move_.source, wanted[0], wanted[1], move_.target, found[0], found[1]));
  }
  std::string files = files_of(original, tables_);
  for (Connection* side : {&original, &copied}) side->query("COMMIT");
  step("verified", "counts and checksums agree");
  return files;
}

void Mover::cut_over(Sequences& sequences, const std::string& compared_files) {
  // The tenants may have left the target before.
  target_.query(fence::setting_sql(move_.tenants, false));
  const Duration pause = when_in_step(State::kCutover, sequences, [&](Connection& lock) {
    sequences.catch_up();
    step("drained", "");
    // A TRUNCATE of a tenant's own tables is published and fenced like any write.
    if (!shards_.database().tenant_column.empty() && files_of(lock, tables_) != compared_files)
      throw Failure("a table has been truncated, rewritten or repartitioned since the comparison");
    lock.query(
        fmt::format("{}; {}; COMMIT", fence::setting_sql(move_.tenants, true), placing_sql(move_)));
    step("fenced", "");
    journal_.set_state(move_, State::kSwitched);
  });
  step("switched",
       fmt::format("cut over to {}, in a pause of {} ms", move_.target, milliseconds_in(pause)));
}

void Mover::clean_up() {
  poolers_.roll_call(move_);
  replication_.drop();
  step("dropped", "");
  fence::remove(target_, tenant_tables(target_, shards_.database(), move_.tenants), move_.tenants);
  journal_.set_state(move_, State::kMoved);
  poolers_.roll_call(move_);
  report_.line("moved", fmt::format("{}. The old rows stay on {} until the same command is run "
                                    "with --purge",
                                    move_.describe(), move_.source));
}

void Mover::abort() {
  resolve_cutover();
  if (move_.state == State::kSwitched || move_.state == State::kMoved) {
    throw Failure(fmt::format(
        "it is too late to abort: the tenant has been writing on {}. {}To go back, run the command "
        "with --purge, and then move the tenant to {}",
        move_.target,
        move_.state == State::kSwitched ? "Finish the move by running it again. " : "",
        move_.source));
  }
  journal_.set_state(move_, State::kAborting);
  step("abort", move_.describe());
  target_.query(fence::setting_sql(move_.tenants, true));
  replication_.drop(tenant_tables(target_, shards_.database(), move_.tenants));
  fence::remove(source_, tenant_tables(source_, shards_.database(), move_.tenants), move_.tenants);
  journal_.remove(move_);
  poolers_.roll_call(move_);
  report_.line("aborted", fmt::format("the tenant stays on {}", move_.source));
}

void Mover::purge(const Strings& tenants) {
  if (move_.state != State::kMoved)
    throw Failure(fmt::format("the move of {} has not finished", move_.describe()));
  if (!fence::is_closed(source_, tenants)) {
    throw Failure(
        fmt::format("shard {} is not refusing the tenant's writes, so its rows there may "
                    "be in use",
                    move_.source));
  }
  step("purge", fmt::format("waiting until no pooler can still be reading from {}", move_.source));
  std::this_thread::sleep_for(routing::kPlacementLease - journal_.time_in_state(move_));
  source_.query(deleting_sql(tenant_tables(source_, shards_.database(), tenants)));
  journal_.note_purged(move_, tenants);
  poolers_.roll_call(move_);
  report_.line("purged", fmt::format("the old rows are gone from {}", move_.source));
}

}  // namespace pgbraid::move
