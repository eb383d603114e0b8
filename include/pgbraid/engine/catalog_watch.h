#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/base/clock.h"
#include "pgbraid/catalog/scan.h"
#include "pgbraid/catalog/snapshot.h"
#include "pgbraid/engine/check_schedule.h"

namespace pgbraid::engine {

// Keeps one database's catalog snapshot, and says when it may be relied on. Safe on any thread.
//
// A check is one pass of a catalog::Scan, which confirms the snapshot or leads to a new one. There
// is no timer: its steps run on backends that clients have just released (see catalog_check.h).
class CatalogWatch {
 public:
  using SnapshotRef = catalog::Snapshot::Ref;

  // Entries that name the same database on their servers may be one database, so DDL through any
  // of them counts for all. Call it before anything else.
  void set_dbname(std::string_view dbname);
  void set_harmless_functions(const std::vector<std::string>& patterns);
  // Nothing if the database is no shard.
  void set_shard_scope(std::optional<catalog::ShardScope> scope);

  [[nodiscard]] bool current(Time now) const {
    return now < valid_until_.load() && verified_changes_.load() == unnamed_changes();
  }
  // When the latest check that confirmed or built the snapshot began.
  [[nodiscard]] Time confirmed_at() const { return confirmed_at_.load(); }
  // Read it after current() and confirmed_at(), which then speak of this snapshot or an older one.
  // It is 0 if there is none.
  [[nodiscard]] std::uint64_t version() const { return version_.load(); }
  [[nodiscard]] SnapshotRef snapshot() const;
  // Counts the changes that have been seen. A backend used before a change is scrubbed after it.
  [[nodiscard]] std::uint64_t changes() const {
    return ddl_.load()->load() + found_changes_.load();
  }
  // Whether the server refused the latest check, and with what words. There is then no snapshot.
  [[nodiscard]] bool refused() const { return refused_.load(); }
  [[nodiscard]] std::optional<std::string> refusal() const;

  // Statements are refused or let through by the snapshot, so there must be one from the start.
  void require_snapshot() { required_ = true; }
  [[nodiscard]] bool lacks_required_snapshot() const {
    return required_ && version() == 0 && !refused();
  }
  // DDL may have committed. What it redefines is void until a check that begins later has ended.
  void note_change(const sql::Redefinitions& redefinitions = {.everything = true});
  // Asks for a check as soon as the schedule allows. It voids nothing.
  void request_check() { requested_ = true; }

  // Whether a step of a check is due. `doubted` says that a statement has named something which the
  // snapshot lacks.
  [[nodiscard]] bool step_due(Time now, bool doubted);
  // For a database with several hosts whose roles are not watched. Says whether a step may run on
  // this backend: on a standby's only if no primary's has been offered lately.
  [[nodiscard]] bool admits_host(bool standby, Time now);
  // Whether the defaults of a new session are to be compared with a backend's now. It is true for
  // one caller a second.
  [[nodiscard]] bool take_defaults_check(Time now);

  [[nodiscard]] bool claimed() const { return claimed_.load(); }
  // Only the holder of the claim may call the methods that follow it.
  [[nodiscard]] bool try_claim() { return !claimed_.exchange(true); }
  void release_claim() { claimed_ = false; }
  // Begins a check unless one is under way, and returns the statements of its next step.
  [[nodiscard]] std::vector<std::string> next_step(Time now);
  enum class Progress : std::uint8_t { kMoreSteps, kConfirmed, kNeedsBuild };
  // After a failure, call abandon_check().
  [[nodiscard]] Result<Progress> accept_step(const std::vector<std::vector<catalog::Row>>& answers,
                                             Time now);
  // Ends a check that needs a build. That takes long at scale, so call it off the loops. Returns
  // the database's mark if it has changed (see catalog::Snapshot::database_mark).
  [[nodiscard]] std::optional<std::vector<std::string>> build_snapshot();
  // With `refusal`, the server would give the same error again.
  void abandon_check(Time now, std::optional<std::string> refusal);

 private:
  // The check that is under way.
  struct Check {
    Time began;
    Time step_began;
    std::uint64_t unnamed_changes = 0;  // As of its beginning.
  };

  // Counts the changes that void the whole snapshot. The order of the reads can only overstate it.
  [[nodiscard]] std::uint64_t unnamed_changes() const {
    const std::uint64_t named = named_changes_.load();
    return ddl_.load()->load() - named;
  }
  void publish(SnapshotRef snapshot);
  void finish_check(SnapshotRef built, Time now, Duration building);

  std::atomic<std::atomic<std::uint64_t>*> ddl_{nullptr};  // Counts DDL through any entry.
  std::atomic<std::uint64_t> named_changes_{0};            // Of those, what only voided names here.
  std::atomic<std::uint64_t> found_changes_{0};
  std::atomic<std::uint64_t> verified_changes_{0};
  std::atomic<std::uint64_t> version_{0};
  std::atomic<Time> valid_until_{};
  std::atomic<Time> confirmed_at_{};
  std::atomic<Time> next_defaults_check_{};
  std::atomic<Time> standbys_barred_until_{};
  std::atomic<bool> claimed_{false};
  std::atomic<bool> requested_{false};
  std::atomic<bool> required_{false};
  std::atomic<bool> refused_{false};
  std::atomic<int> visits_unseen_{0};
  CheckSchedule schedule_;

  // These belong to the holder of the claim.
  catalog::Scan scan_;
  std::optional<Check> check_;
  std::vector<std::string> built_with_harmless_;
  SnapshotRef built_;  // The latest that was built, with nothing void.

  mutable std::mutex mutex_;  // Guards the rest.
  SnapshotRef snapshot_;
  std::optional<sql::Redefinitions> since_check_began_;
  std::vector<std::string> harmless_;
  std::optional<catalog::ShardScope> shard_scope_;
  std::string refusal_;
};

}  // namespace pgbraid::engine
