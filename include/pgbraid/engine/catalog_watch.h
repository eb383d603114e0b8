#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "pgbraid/base/clock.h"
#include "pgbraid/catalog/snapshot.h"
#include "pgbraid/session/question.h"

namespace pgbraid::engine {

// Keeps one database's catalog snapshot, and says when it may be relied on. Safe on any thread.
//
// There is no timer: a check runs on a backend that a client has just released, so it happens only
// while there is traffic and never needs a backend of its own.
class CatalogWatch {
 public:
  using SnapshotRef = std::shared_ptr<const catalog::Snapshot>;

  // One look at the catalog, from the fingerprint to the scan, if that is needed.
  struct Look {
    Time began;
    std::uint64_t changes = 0;  // As of then.
  };

  // Entries that name the same database on their servers may be one database, so DDL through any
  // of them counts for all. Call it before anything else.
  void set_dbname(std::string_view dbname);
  // Counts the DDL that has been seen. A backend used before a change is scrubbed after it.
  [[nodiscard]] std::uint64_t changes() const { return changes_.load()->load(); }
  [[nodiscard]] bool current(Time now) const {
    return now < valid_until_.load() && verified_changes_.load() == changes();
  }
  // Read it after current(), which then speaks of this snapshot or an older one.
  [[nodiscard]] std::uint64_t version() const { return version_.load(); }
  [[nodiscard]] SnapshotRef snapshot() const;

  // Statements are refused or let through by the snapshot, so there must be one from the start.
  void require_snapshot() { required_ = true; }
  [[nodiscard]] bool lacks_required_snapshot() const { return required_ && version() == 0; }
  // DDL has committed.
  std::uint64_t note_change() { return ++*changes_.load(); }
  // Whether the caller is to look now; it must then call one of the endings below.
  // `doubted` says that a statement has named something which the snapshot lacks.
  [[nodiscard]] std::optional<Look> begin_look(Time now, bool doubted);
  // Ends the look if the snapshot is still true. Otherwise a scan must follow.
  [[nodiscard]] bool confirm(Look& look, std::string_view fingerprint, Time now);
  [[nodiscard]] static const std::vector<session::Question>& scan_questions();
  // Takes long at scale, so call it off the loops.
  [[nodiscard]] Result<> finish_scan(const Look& look, const session::RowSets& rows);
  void give_up(const Look& look, Time now);

 private:
  void end_look(const Look& look, Time now, bool verified);

  std::atomic<std::atomic<std::uint64_t>*> changes_{nullptr};
  std::atomic<std::uint64_t> verified_changes_{0};
  std::atomic<std::uint64_t> version_{0};
  std::atomic<Time> valid_until_{};
  std::atomic<Time> next_look_{};
  std::atomic<Time> earliest_look_{};  // Holds even after DDL, so that a migration is not slowed.
  std::atomic<bool> looking_{false};
  std::atomic<bool> required_{false};
  std::atomic<int> visits_unseen_{0};
  mutable std::mutex mutex_;
  SnapshotRef snapshot_;  // Guarded by mutex_.
};

}  // namespace pgbraid::engine
