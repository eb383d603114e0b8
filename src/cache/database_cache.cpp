#include "pgbraid/cache/database_cache.h"

namespace pgbraid::cache {

CoverageRef DatabaseCache::coverage() const {
  const std::lock_guard lock(mutex_);
  return coverage_;
}

FeedStatus DatabaseCache::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

void DatabaseCache::keep(Digest key, Entry entry, const CoverageRef& coverage) {
  const std::lock_guard lock(mutex_);
  if (!coverage || coverage != coverage_) return;
  entry.answered = log.latest();
  entry.usage = usage_;
  store_->insert(key, std::make_shared<const Entry>(std::move(entry)));
}

void DatabaseCache::note_missed(Time now) {
  const std::lock_guard lock(mutex_);
  if (live_) return;
  if (!first_missed_) first_missed_ = now;
  status_.missed_for = now - *first_missed_;
}

void DatabaseCache::resume(CoverageRef coverage) {
  const std::lock_guard lock(mutex_);
  coverage_ = std::move(coverage);
  status_.obstacle.clear();
  status_.missed_for = {};
  first_missed_.reset();
  live_ = true;
}

// Samples are taken one at a time, so only the next after an entry's may have begun before it.
void DatabaseCache::suspend(std::string obstacle, SampleNumber last_quiet) {
  const std::lock_guard lock(mutex_);
  live_ = false;
  coverage_.reset();
  status_ = {.obstacle = std::move(obstacle), .missed_for = status_.missed_for};
  drop_answered_since(last_quiet > 0 ? last_quiet - 1 : 0);
}

void DatabaseCache::set_lag(std::uint64_t bytes, Duration time) {
  const std::lock_guard lock(mutex_);
  status_.lag_bytes = bytes;
  status_.lag = time;
}

void DatabaseCache::drop_answered_since(SampleNumber sample) {
  if (usage_->entries == 0) return;
  store_->erase_if([&](const Entry& entry) {
    return entry.usage == usage_ && (entry.answered >= sample || !is_current(entry));
  });
}

}  // namespace pgbraid::cache
