#include "pgbraid/engine/catalog_watch.h"

#include <array>
#include <utility>

#include "pgbraid/base/hash.h"

namespace pgbraid::engine {
namespace {

// A database that sees a query now and then is served well enough by probes.
constexpr int kVisitsBeforeFirstCheck = 8;
constexpr Duration kDefaultsCheckInterval = std::chrono::seconds(1);

}  // namespace

void CatalogWatch::set_dbname(std::string_view dbname) {
  // Names that share a counter only cause each other a needless check.
  static std::array<std::atomic<std::uint64_t>, 16384> counters;
  auto* counter = &counters[digest(dbname).low % counters.size()];
  if (ddl_.exchange(counter) != counter) valid_until_ = Time{};
}

void CatalogWatch::set_harmless_functions(const std::vector<std::string>& patterns) {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(harmless_, patterns) == patterns) return;
  }
  note_change();
}

void CatalogWatch::set_shard_scope(std::optional<catalog::ShardScope> scope) {
  const std::lock_guard lock(mutex_);
  if (shard_scope_ == scope) return;
  shard_scope_ = std::move(scope);
  if (shard_scope_) require_snapshot();
  request_check();
}

CatalogWatch::SnapshotRef CatalogWatch::snapshot() const {
  const std::lock_guard lock(mutex_);
  return snapshot_;
}

std::optional<std::string> CatalogWatch::refusal() const {
  const std::lock_guard lock(mutex_);
  return refused() ? std::optional(refusal_) : std::nullopt;
}

// The mutex must be held.
void CatalogWatch::publish(SnapshotRef snapshot) {
  snapshot_ = std::move(snapshot);
  version_ = snapshot_ ? snapshot_->version() : 0;
}

void CatalogWatch::note_change(const sql::Redefinitions& redefinitions) {
  const std::lock_guard lock(mutex_);
  if (snapshot_ && !snapshot_->is_changed_by(redefinitions)) return;
  ++*ddl_.load();
  if (!redefinitions.everything) ++named_changes_;
  if (!since_check_began_) since_check_began_.emplace();
  since_check_began_->add(redefinitions);
  if (snapshot_) publish(snapshot_->after(redefinitions));
  request_check();
}

bool CatalogWatch::step_due(Time now, bool doubted) {
  using Urgency = CheckSchedule::Urgency;
  const bool changed = requested_.load() || verified_changes_.load() != unnamed_changes();
  const Urgency urgency = changed   ? Urgency::kChange
                          : doubted ? Urgency::kDoubt
                                    : Urgency::kRoutine;
  if (!schedule_.due(now, urgency) || claimed_.load()) return false;
  if (visits_unseen_.load() < kVisitsBeforeFirstCheck) ++visits_unseen_;
  return required_ || visits_unseen_.load() >= kVisitsBeforeFirstCheck;
}

bool CatalogWatch::admits_host(bool standby, Time now) {
  constexpr Duration kPrimaryRemembered = std::chrono::seconds(10);
  if (!standby) standbys_barred_until_ = now + kPrimaryRemembered;
  return !standby || now >= standbys_barred_until_.load();
}

bool CatalogWatch::take_defaults_check(Time now) {
  Time due = next_defaults_check_.load();
  return now >= due && (required_ || visits_unseen_.load() >= kVisitsBeforeFirstCheck) &&
         next_defaults_check_.compare_exchange_strong(due, now + kDefaultsCheckInterval);
}

std::vector<std::string> CatalogWatch::next_step(Time now) {
  if (!check_) {
    const std::lock_guard lock(mutex_);
    requested_ = false;
    since_check_began_.reset();
    check_ = {now, now, unnamed_changes()};
    scan_.begin(shard_scope_);
  }
  check_->step_began = now;
  return scan_.next_step();
}

Result<CatalogWatch::Progress> CatalogWatch::accept_step(
    const std::vector<std::vector<catalog::Row>>& answers, Time now) {
  if (const Result<> accepted = scan_.accept(answers); !accepted) return fail(accepted.error());
  if (!scan_.done()) {
    // Until there is a snapshot to rely on, clients lose more by waiting for one than by its steps.
    schedule_.note_step(current(now) ? check_->step_began : now, now);
    return Progress::kMoreSteps;
  }
  {
    const std::lock_guard lock(mutex_);
    if (!built_ || scan_.changed() || harmless_ != built_with_harmless_)
      return Progress::kNeedsBuild;
  }
  finish_check(built_, now, {});
  return Progress::kConfirmed;
}

std::optional<std::vector<std::string>> CatalogWatch::build_snapshot() {
  {
    const std::lock_guard lock(mutex_);
    built_with_harmless_ = harmless_;
  }
  const Time began = Clock::now();
  const SnapshotRef before = built_;
  SnapshotRef built = catalog::Snapshot::build(scan_.take_contents(), built_with_harmless_);
  const bool changed = before && built->identity() != before->identity();
  if (before && !changed && built->tripwire().id == before->tripwire().id) built = before;
  if (changed) ++found_changes_;
  std::vector<std::string> mark = built->database_mark();
  const Time now = Clock::now();
  finish_check(std::move(built), now, now - began);
  if (mark == (before ? before->database_mark() : std::vector<std::string>())) return std::nullopt;
  return mark;
}

void CatalogWatch::finish_check(SnapshotRef built, Time now, Duration building) {
  const Check check = std::exchange(check_, std::nullopt).value();
  {
    const std::lock_guard lock(mutex_);
    // DDL can change what a snapshot does not hold, such as a column's type. So one that has been
    // void comes back under a new version.
    if (built == built_ && snapshot_ != built) built = built->after({});
    built_ = built;
    publish(since_check_began_ ? built->after(*since_check_began_) : built);
    refused_ = false;
  }
  valid_until_ = CheckSchedule::expiry(check.began, now, scan_.catalog_rows());
  verified_changes_ = check.unnamed_changes;
  confirmed_at_ = check.began;
  schedule_.note_check(check.began, now, scan_.rows_examined(), building);
}

void CatalogWatch::abandon_check(Time now, std::optional<std::string> refusal) {
  check_.reset();
  schedule_.note_failure(now, refusal.has_value());
  if (!refusal) return;
  valid_until_ = Time{};
  built_ = nullptr;
  const std::lock_guard lock(mutex_);
  publish(nullptr);
  refusal_ = std::move(*refusal);
  refused_ = true;
}

}  // namespace pgbraid::engine
