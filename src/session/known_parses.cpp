#include "pgbraid/session/known_parses.h"

#include <absl/strings/numbers.h>

namespace pgbraid::session {
namespace {

// What is learnt can be learnt again, so a full table simply starts afresh.
constexpr std::size_t kMostKnownBytes = std::size_t{8} << 20;

std::size_t weight_of(const KnownParses::Known& known) {
  return sizeof known + 2 * known.description.parameters.size() + known.description.row.size();
}

}  // namespace

void KnownParses::note(Digest key, Known known) {
  const std::size_t weight = weight_of(known);
  if (weight > kMostKnownBytes / 64) return;
  auto entry = std::make_shared<const Known>(std::move(known));
  const std::lock_guard lock(mutex_);
  if (bytes_ + weight > kMostKnownBytes) {
    known_.clear();
    bytes_ = 0;
  }
  auto& slot = known_[key];
  if (slot) bytes_ -= weight_of(*slot);
  bytes_ += weight;
  slot = std::move(entry);
}

std::shared_ptr<const KnownParses::Known> KnownParses::find(Digest key) const {
  const std::lock_guard lock(mutex_);
  const auto found = known_.find(key);
  return found == known_.end() ? nullptr : found->second;
}

void KnownParses::forget() {
  const std::lock_guard lock(mutex_);
  known_.clear();
  bytes_ = 0;
}

void KnownParses::note_horizon(Digest database, const std::vector<wire::Row>& answer) {
  Horizon horizon{database};
  if (!absl::SimpleAtoi(sole_value(answer), &horizon.xid)) return;
  const std::lock_guard lock(mutex_);
  horizon_ = horizon;
}

std::optional<Horizon> KnownParses::horizon() const {
  const std::lock_guard lock(mutex_);
  return horizon_;
}

}  // namespace pgbraid::session
