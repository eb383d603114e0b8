#include "pgbraid/engine/catalog_watch.h"

#include <algorithm>
#include <array>

#include "pgbraid/base/hash.h"

namespace pgbraid::engine {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLookInterval = 1s;
constexpr Duration kLeastLookGap = 20ms;
// Looks take at most a fifth of one backend's time, however large the catalog.
constexpr int kRestFactor = 4;
// A database that sees a query now and then is served well enough by probes.
constexpr int kVisitsBeforeFirstScan = 8;
constexpr std::size_t kScanPreamble = 5;

}  // namespace

void CatalogWatch::set_dbname(std::string_view dbname) {
  // Names that share a counter only cause each other a needless look.
  static std::array<std::atomic<std::uint64_t>, 16384> counters;
  auto* counter = &counters[digest(dbname).low % counters.size()];
  if (changes_.exchange(counter) != counter) valid_until_ = Time{};
}

CatalogWatch::SnapshotRef CatalogWatch::snapshot() const {
  const std::lock_guard lock(mutex_);
  return snapshot_;
}

std::optional<CatalogWatch::Look> CatalogWatch::begin_look(Time now, bool doubted) {
  const bool urgent = doubted || verified_changes_.load() != changes();
  if (now < (urgent ? earliest_look_.load() : next_look_.load()) || looking_.load())
    return std::nullopt;
  if (version() == 0 && !required_ && ++visits_unseen_ < kVisitsBeforeFirstScan)
    return std::nullopt;
  if (looking_.exchange(true)) return std::nullopt;
  return Look{now, changes()};
}

bool CatalogWatch::confirm(Look& look, std::string_view fingerprint, Time now) {
  const SnapshotRef known = snapshot();
  if (known && known->fingerprint() == fingerprint) {
    end_look(look, now, true);
    return true;
  }
  // The scan has yet to start, so it will show every change counted so far.
  look.changes = known ? note_change() : changes();
  return false;
}

const std::vector<session::Question>& CatalogWatch::scan_questions() {
  static const auto kQuestions = [] {
    std::vector<session::Question> questions{{"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"},
                                             {"SET LOCAL search_path = pg_catalog"},
                                             {"SET LOCAL standard_conforming_strings = on"},
                                             {"SET LOCAL statement_timeout = 0"},
                                             {"SET LOCAL jit = off"}};
    for (const std::string_view query : catalog::SnapshotBuilder::queries())
      questions.push_back({std::string(query)});
    questions.push_back({"COMMIT"});
    return questions;
  }();
  return kQuestions;
}

Result<> CatalogWatch::finish_scan(const Look& look, const session::RowSets& rows) {
  catalog::SnapshotBuilder builder;
  for (std::size_t query = 0; query < catalog::SnapshotBuilder::queries().size(); ++query) {
    for (const wire::Row& row : rows.at(kScanPreamble + query)) builder.add(query, row);
  }
  auto built = builder.finish();
  if (!built) {
    give_up(look, Clock::now());
    return fail(built.error());
  }
  {
    const std::lock_guard lock(mutex_);
    snapshot_ = *built;
  }
  version_ = (*built)->version();
  end_look(look, Clock::now(), true);
  return {};
}

void CatalogWatch::give_up(const Look& look, Time now) { end_look(look, now, false); }

void CatalogWatch::end_look(const Look& look, Time now, bool verified) {
  const Duration took = now - look.began;
  const Duration rest = std::max(kRestFactor * took, verified ? kLeastLookGap : kLookInterval);
  earliest_look_ = now + rest;
  next_look_ = std::max(look.began + kLookInterval, now + std::min(rest, kLookInterval));
  if (verified) {
    // Long enough for the next look to be started and answered.
    valid_until_ = next_look_.load() + kLookInterval / 2;
    verified_changes_ = look.changes;
  }
  looking_ = false;
}

}  // namespace pgbraid::engine
