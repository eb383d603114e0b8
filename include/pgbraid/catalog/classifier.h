#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "pgbraid/base/clock.h"
#include "pgbraid/catalog/snapshot.h"
#include "pgbraid/catalog/verdict.h"

namespace pgbraid::catalog {

// Decides what a SQL text can do to a session, and caches recent verdicts. Each worker has one for
// each database.
class Classifier {
 public:
  Classifier() = default;
  explicit Classifier(Duration generation) : generation_(generation) {}
  // Unless there is a snapshot and it is `current`, a text that depends on the catalog is
  // Class::kUnknown. An old snapshot still supplies the effects and settings. A cache hit allocates
  // nothing.
  [[nodiscard]] std::shared_ptr<const Verdict> classify(std::string_view text, sql::Dialect dialect,
                                                        const Snapshot* snapshot,
                                                        bool current = true);

 private:
  // Verdicts are keyed by the text's shape. A null entry means that the verdict depends on the
  // literals, so each text of that shape has an entry of its own.
  using Verdicts = absl::flat_hash_map<Digest, std::shared_ptr<const Verdict>>;

  const std::shared_ptr<const Verdict>* recall(Digest key);
  void remember(Digest key, std::shared_ptr<const Verdict> verdict);

  // When `recent_` is full or old it replaces `older_`, so an entry lasts as long as it is used,
  // and memory follows the texts in use.
  Duration generation_ = std::chrono::minutes(1);
  Time recent_since_;
  Verdicts recent_;
  Verdicts older_;
  // The verdicts that this generation has made, by Verdict::shape and whether the snapshot is
  // current.
  absl::flat_hash_map<Digest, std::weak_ptr<const Verdict>> by_shape_;
  std::size_t recent_bytes_ = 0;
  std::uint64_t snapshot_version_ = 0;
};

}  // namespace pgbraid::catalog
