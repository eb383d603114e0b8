#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "pgbraid/base/clock.h"
#include "pgbraid/catalog/picture.h"
#include "pgbraid/catalog/verdict.h"

namespace pgbraid::catalog {

// Classifies texts for one database on one thread, and remembers the recent answers.
class Classifier {
 public:
  Classifier() = default;
  explicit Classifier(Duration generation) : generation_(generation) {}
  // Without a picture that is `current`, whatever depends on the catalog is Class::kUnknown; an old
  // picture still supplies effects and settings. Allocates nothing when the answer is remembered.
  [[nodiscard]] std::shared_ptr<const Verdict> classify(std::string_view text, sql::Dialect dialect,
                                                        const Picture* picture,
                                                        bool current = true);

 private:
  // By shape. A null entry says that the shape is literal-bound: its texts have their own entries.
  using Verdicts = absl::flat_hash_map<Digest, std::shared_ptr<const Verdict>>;

  const std::shared_ptr<const Verdict>* recall(Digest key);
  void remember(Digest key, std::shared_ptr<const Verdict> verdict);

  // When `recent_` is full or old it replaces `older_`, so an entry lasts as long as it is used,
  // and memory follows the texts in use.
  Duration generation_ = std::chrono::minutes(1);
  Time recent_since_;
  Verdicts recent_;
  Verdicts older_;
  std::size_t recent_bytes_ = 0;
  std::uint64_t picture_version_ = 0;
};

}  // namespace pgbraid::catalog
