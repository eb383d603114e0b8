#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <string>
#include <vector>

#include "pgbraid/cache/admission.h"
#include "pgbraid/cache/database_cache.h"
#include "pgbraid/engine/freshness_gate.h"
#include "pgbraid/engine/tenancy/routed_client.h"
#include "pgbraid/exec/shared_read.h"
#include "pgbraid/stats/snapshot.h"

namespace pgbraid::engine {

class LocalDatabase;

// Equal for reads that can share one result, on a server with these defaults. The request must be
// fit for exec::can_share.
[[nodiscard]] Digest read_key(const request::Request& request, const RoutedClient& routed,
                              const LocalPool& pool, const session::Defaults& defaults);

// One worker's use of one database's result cache: which reads try it, and what came of each shape.
//
// A read that it admits waits at the gate. It then either has a hit, or fills the entry by way of
// an exec::SharedRead.
class LocalCache {
 public:
  LocalCache(Worker& worker, LocalDatabase& database);

  FreshnessGate gate;

  // Whether a read could be cached, and costs enough for that. If not, the reason is noted.
  [[nodiscard]] bool considers(const request::Request& request, const RoutedClient& routed,
                               bool costly);
  // Whether a read that it considers should wait for a proof. If not, it counts as a miss.
  [[nodiscard]] bool admits(Digest key, const catalog::Verdict& verdict);
  // After a proof: gives the entry that answers the read, or null. A transaction that has read on a
  // `server` takes only entries from there; zero stands for any.
  [[nodiscard]] cache::EntryRef find(Digest key, const catalog::Verdict& verdict, Digest server);
  void note_miss(const catalog::Verdict& verdict);

  // Gives what keeps the result of a read that is about to be sent on this backend. It is null if
  // nothing could vouch for that result.
  [[nodiscard]] std::function<void(const exec::SharedRead::Result&)> prepare_fill(
      const request::Request& request, const RoutedClient& routed, const session::Backend& backend);

  void add_rows(std::vector<stats::CacheShapeRow>& rows) const;

 private:
  struct Shape {
    std::string text;
    std::string remark;  // Why it is not cached, or why a tenant's writes void others' entries.
    const char* fixed_remark = nullptr;  // In place of `remark`, and set with no allocation.
    Time refused_until;                  // Its plan has shown that it cannot be cached.
    int refusals = 0;                    // In a row.
    cache::Admission admission;
    std::uint64_t hits = 0;
    std::uint64_t misses = 0;
    Duration saved{};
  };
  struct Fill;

  [[nodiscard]] Shape& shape_of(const catalog::Verdict& verdict);
  [[nodiscard]] Result<std::string> keep(const Fill& fill, const exec::SharedRead::Result& result);
  void note_fill(const catalog::Verdict& verdict, Result<std::string> outcome);
  void tend_catalog();

  Worker& worker_;
  LocalDatabase& database_;
  absl::flat_hash_map<Digest, Shape> shapes_;
  // Hits release no backend on which the catalog could be checked, so one of this pool is borrowed.
  std::weak_ptr<LocalPool> last_pool_;
  const LocalPool* last_pool_address_ = nullptr;
  Time last_used_;
  io::Timer catalog_timer_;
};

}  // namespace pgbraid::engine
