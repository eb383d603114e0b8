#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "pgbraid/cache/store.h"
#include "pgbraid/cache/tables.h"

namespace pgbraid::cache {

// What the feed vouches for while its samples find the catalog unchanged. It is immutable.
struct Coverage {
  Tables tables;
  Digest tripwire;     // The catalog::TripwireSql::id that the samples run.
  std::string rights;  // As session::Own::kReadRights gives it on the feed's server.
};
using CoverageRef = std::shared_ptr<const Coverage>;

struct FeedStatus {
  std::string obstacle = "the change feed has not started";  // Empty while the cache is in use.
  std::uint64_t lag_bytes = 0;
  Duration lag{};
  Duration missed_for{};  // From the first read that has met the obstacle to the latest.
};

// One database's part of the cache: what its feed has seen, and its entries in the store. Safe on
// any thread.
//
// Invariant: the store has an entry of this database only if the catalog and the roles under which
// it was read are those of the last Coverage.
class DatabaseCache {
 public:
  explicit DatabaseCache(std::shared_ptr<Store> store) : store_(std::move(store)) {}
  DatabaseCache(const DatabaseCache&) = delete;
  DatabaseCache& operator=(const DatabaseCache&) = delete;
  ~DatabaseCache() { clear(); }

  ChangeLog log;
  // A worker has found its pool on another server than the feed's, which must connect again.
  std::atomic<bool> on_wrong_server{false};

  [[nodiscard]] Store& store() const { return *store_; }
  [[nodiscard]] const Usage& usage() const { return *usage_; }
  [[nodiscard]] bool live() const { return live_.load(); }
  // Null unless it is live.
  [[nodiscard]] CoverageRef coverage() const;
  [[nodiscard]] FeedStatus status() const;
  // Whether the feed has so far delivered nothing that the entry may have missed.
  [[nodiscard]] bool is_current(const Entry& entry) const {
    return entry.usage == usage_ && log.unchanged_since(entry.sent, entry.scopes);
  }
  // Keeps the entry, unless `coverage`, which held when its read was sent, has ended since.
  void keep(Digest key, Entry entry, const CoverageRef& coverage);

  // A read could have been cached, if the cache had been live.
  void note_missed(Time now);

  // The rest is for the feed.

  void resume(CoverageRef coverage);
  // Ends the coverage. It drops the entries that were not complete before sample `last_quiet` was
  // asked for, as they may have been read under a catalog that has since changed back.
  void suspend(std::string obstacle, SampleNumber last_quiet = 0);
  void clear() { drop_answered_since(0); }
  void set_lag(std::uint64_t bytes, Duration time);

 private:
  void drop_answered_since(SampleNumber sample);

  const std::shared_ptr<Store> store_;
  const std::shared_ptr<Usage> usage_ = std::make_shared<Usage>();
  std::atomic<bool> live_{false};
  mutable std::mutex mutex_;  // Guards the rest, and is taken before the store's.
  CoverageRef coverage_;
  FeedStatus status_;
  std::optional<Time> first_missed_;
};

}  // namespace pgbraid::cache
