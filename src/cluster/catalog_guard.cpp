#include "pgbraid/cluster/catalog_guard.h"

#include <fmt/format.h>

#include "pgbraid/session/own_sql.h"

namespace pgbraid::cluster {
namespace {

// Reading the catalog takes at most a fifth of the connection's time, and a migration does not
// cause it at each step.
constexpr int kArmingRestFactor = 4;
constexpr Duration kLeastArmingRest = std::chrono::milliseconds(50);

// The order of the queries that arm it.
enum ArmingQuery : std::uint8_t { kPrepare, kFirstSample, kFingerprint, kFacts, kTables, kQueries };

std::string_view first_row(const SideConnection::Answer& answer) {
  return answer && !answer->empty() ? std::string_view(answer->front()) : "";
}

}  // namespace

void CatalogGuard::tend(Time now) {
  if (state_ == State::kArming || (armed() && catalog_.version() == catalog_version_)) return;
  const engine::CatalogWatch::SnapshotRef snapshot = catalog_.snapshot();
  catalog_version_ = snapshot ? snapshot->version() : 0;
  if (armed() && snapshot && snapshot->tripwire().id == tripwire_) return;
  if (armed()) disarm();
  if (!snapshot) return cache_.suspend("no client has yet given the pooler the catalog");
  if (now < next_arming_) return;
  arming_began_ = now;
  arm(snapshot->tripwire());
}

// Whatever changes after the first sample makes a later one differ from it.
void CatalogGuard::arm(const catalog::TripwireSql& tripwire) {
  state_ = State::kArming;
  tripwire_ = tripwire.id;
  answers_.clear();
  const std::string rights = fmt::format("({})", session::text_of(session::Own::kReadRights));
  for (std::string text : {cache::prepare_sample(tripwire, rights), cache::sample_query(""),
                           std::string(cache::catalog_fingerprint_query()),
                           cache::server_facts_query(source_.publication),
                           cache::Tables::query(source_.publication, source_.tenant_column)}) {
    connection_.query(std::move(text), [this](SideConnection::Answer answer) {
      answers_.push_back(std::move(answer));
      if (answers_.size() == kQueries) on_armed();
    });
  }
}

void CatalogGuard::on_armed() {
  const std::vector<SideConnection::Answer> answers = std::move(answers_);
  const Time now = Clock::now();
  next_arming_ = now + std::max(kLeastArmingRest, kArmingRestFactor * (now - arming_began_));
  state_ = State::kUnarmed;
  for (const ArmingQuery query : {kFingerprint, kFacts}) {
    if (!answers[query]) return on_failure_(answers[query].error().message);
  }
  const auto facts = cache::read_server_facts(first_row(answers[kFacts]));
  if (!facts) return on_failure_(facts.error());
  // The server never sends what a transaction wrote before its table was published, though it
  // commits later. A new slot waits for such transactions.
  if (facts->publication_version != facts_.publication_version)
    return on_failure_("the publication has changed, so the change feed starts again");
  if (!answers[kTables]) return on_failure_(answers[kTables].error().message);
  auto tables = cache::Tables::read(*answers[kTables], source_.tenant_column);
  if (!tables) return on_failure_(tables.error());

  // A tripwire that names a dropped function, or lacks a new object, waits for the next snapshot.
  auto first = cache::read_sample(first_row(answers[kFirstSample]), *facts);
  if (!answers[kPrepare] || !first || first->has_new_objects) {
    const SideConnection::Answer& failed = answers[answers[kPrepare] ? kFirstSample : kPrepare];
    next_arming_ += failed ? kLeastArmingRest : 20 * kLeastArmingRest;
    catalog_.request_check();
    return cache_.suspend(
        failed ? "the catalog has changed, and is yet to be read again" : failed.error().message,
        last_quiet_);
  }
  std::string fingerprint = fmt::format("{} {} {} {}", first_row(answers[kFingerprint]),
                                        first->rights, first->other_catalogs, first->configured_at);
  if (fingerprint != fingerprint_) cache_.clear();
  fingerprint_ = std::move(fingerprint);
  first_ = std::move(*first);
  state_ = State::kArmed;
  cache_.resume(std::make_shared<const cache::Coverage>(
      cache::Coverage{std::move(*tables), tripwire_, first_.rights}));
}

std::optional<cache::Sample> CatalogGuard::check(const SideConnection::Answer& answer) {
  auto sample = cache::read_sample(first_row(answer), facts_);
  const bool quiet =
      sample && !sample->has_new_objects && sample->analysed_at == first_.analysed_at &&
      sample->configured_at == first_.configured_at &&
      (sample->rights.empty() ||
       (sample->rights == first_.rights && sample->other_catalogs == first_.other_catalogs));
  if (quiet) {
    last_quiet_ = cache_.log.latest() + 1;
    return sample;
  }
  disarm();
  return std::nullopt;
}

void CatalogGuard::disarm() {
  state_ = State::kUnarmed;
  cache_.suspend("the catalog may have changed, and is being read again", last_quiet_);
}

}  // namespace pgbraid::cluster
