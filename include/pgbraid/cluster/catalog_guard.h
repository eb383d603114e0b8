#pragma once

#include <functional>
#include <optional>
#include <string>

#include "pgbraid/cache/database_cache.h"
#include "pgbraid/cache/sample.h"
#include "pgbraid/cluster/side_connection.h"

namespace pgbraid::cluster {

// Keeps a database's cache true to what no change feed shows: DDL, rights and the publication.
//
// It arms the statement that takes the samples, and then reads the catalog. While each sample is
// like the first, what it has read still holds. When one is not, it suspends the cache and does all
// that again; the entries survive if the catalog turns out to be the same, as after an ANALYZE.
class CatalogGuard {
 public:
  struct Source {
    std::string publication;
    std::string tenant_column;
  };

  CatalogGuard(SideConnection& connection, cache::DatabaseCache& cache,
               engine::CatalogWatch& catalog, Source source,
               std::function<void(const std::string& why)> on_failure)
      : connection_(connection),
        cache_(cache),
        catalog_(catalog),
        source_(std::move(source)),
        on_failure_(std::move(on_failure)) {}

  // Takes what the server told before the feed's slot was made.
  void start(cache::ServerFacts facts) { facts_ = std::move(facts); }
  // Whether samples can be taken.
  [[nodiscard]] bool armed() const { return state_ == State::kArmed; }
  // Arms it if that is due, or disarms it if there is a new tripwire. No sample may be under way.
  void tend(Time now);
  // Reads the row of a sample that is to have the next number. Gives nothing, and disarms, unless
  // it shows that the catalog is unchanged.
  [[nodiscard]] std::optional<cache::Sample> check(const SideConnection::Answer& answer);

 private:
  enum class State : std::uint8_t { kUnarmed, kArming, kArmed };

  void arm(const catalog::TripwireSql& tripwire);
  void on_armed();
  void disarm();

  SideConnection& connection_;
  cache::DatabaseCache& cache_;
  engine::CatalogWatch& catalog_;
  const Source source_;
  std::function<void(const std::string&)> on_failure_;

  State state_ = State::kUnarmed;
  Time next_arming_;
  Time arming_began_;
  std::uint64_t catalog_version_ = 0;  // Of the last snapshot whose tripwire has been compared.
  Digest tripwire_;
  std::vector<SideConnection::Answer> answers_;  // While it is arming.
  cache::ServerFacts facts_;
  cache::Sample first_;      // Taken when it was armed.
  std::string fingerprint_;  // Of all that the entries in the store rest on.
  cache::SampleNumber last_quiet_ = 0;
};

}  // namespace pgbraid::cluster
