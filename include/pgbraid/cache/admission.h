#pragma once

#include "pgbraid/base/hash.h"

namespace pgbraid::cache {

// Decides whether the misses of one shape are worth caching, as one worker has seen them. Caching a
// result costs the server a sample and a second planning, which only a later hit repays.
class Admission {
 public:
  // The read has no entry. While the shape's entries go unused, it must have been seen before.
  [[nodiscard]] bool admits_new(Digest key);
  // The read's entry has been voided. While that happens before any hit, few are filled again.
  [[nodiscard]] bool admits_again(bool was_used);
  void note_hit();

 private:
  static constexpr int kFirstCredit = 32;

  int credit_ = kFirstCredit;  // So many more entries may be made on trust.
  int wasted_ = 0;             // Entries voided unused, less the hits.
  unsigned turn_ = 0;
};

}  // namespace pgbraid::cache
