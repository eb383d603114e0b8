#include "pgbraid/cache/admission.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace pgbraid::cache {
namespace {

constexpr int kCreditPerHit = 2;
constexpr int kMostCredit = 256;
constexpr int kMostWasted = 32;
constexpr unsigned kRefillInterval = 16;  // Of a shape that has wasted that many.

bool comes_again(Digest key) {
  thread_local std::vector<std::uint32_t> seen(std::size_t{1} << 16U);
  const auto mark = static_cast<std::uint32_t>(key.high);
  return std::exchange(seen[key.low % seen.size()], mark) == mark;
}

}  // namespace

bool Admission::admits_new(Digest key) {
  const bool again = comes_again(key);
  if (credit_ == 0) return again;
  --credit_;
  return true;
}

bool Admission::admits_again(bool was_used) {
  if (was_used) return true;
  if (wasted_ == kMostWasted) return ++turn_ % kRefillInterval == 0;
  ++wasted_;
  return true;
}

void Admission::note_hit() {
  credit_ = std::min(credit_ + kCreditPerHit, kMostCredit);
  wasted_ = std::max(wasted_ - 1, 0);
}

}  // namespace pgbraid::cache
