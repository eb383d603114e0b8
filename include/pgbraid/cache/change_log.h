#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "pgbraid/cache/pgoutput.h"

namespace pgbraid::cache {

// The cache's logical clock. It counts the samples that the feed has taken of the server, each of
// which has a snapshot of the transactions that were visible then.
using SampleNumber = std::uint64_t;

// A set of rows that a cached result may depend on. Scopes are hashes, so two may be taken for one,
// which voids more entries than need be and never fewer.
using Scope = std::uint32_t;

// A result that may show any row of a table depends on this, which every change to it touches.
[[nodiscard]] Scope all_rows(Oid table);
// A result that shows one tenant's rows depends on these two. The second is touched by the changes
// whose tenant the feed does not show. `tenant` is spelt as the server prints it.
[[nodiscard]] Scope tenant_rows(Oid table, std::string_view tenant);
[[nodiscard]] Scope unattributed_rows(Oid table);

// When each scope of one database last changed. The feed's thread writes it, and any thread reads.
//
// Invariant: every change that the feed has delivered for a scope is visible to any query that is
// sent once latest() has reached that scope's stamp.
class ChangeLog {
 public:
  static constexpr std::size_t kScopes = std::size_t{1} << 17;

  [[nodiscard]] SampleNumber latest() const { return latest_.load(); }
  // Whether a query that was sent while latest() was `sent` has seen every delivered change.
  [[nodiscard]] bool unchanged_since(SampleNumber sent, std::span<const Scope> scopes) const;

  // These two are for the feed.
  void stamp(Scope scope, SampleNumber visible_from);
  void advance() { ++latest_; }

 private:
  std::atomic<SampleNumber> latest_{1};
  std::array<std::atomic<SampleNumber>, kScopes> stamps_{};
};

}  // namespace pgbraid::cache
