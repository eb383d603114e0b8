#include "pgbraid/pool/connect_history.h"

namespace pgbraid::pool {
namespace {

constexpr Duration kQuickRetry = std::chrono::milliseconds(250);
// However many clients log in, a server that rejects them is tried no more often than this.
constexpr Duration kLeastRetry = std::chrono::milliseconds(50);
// After this long with no attempt, the server may have been up meanwhile.
constexpr Duration kUnobserved = std::chrono::seconds(10);

}  // namespace

void ConnectHistory::note_attempt(Time now) {
  if (failed_at_.load() < now - kUnobserved) failing_since_ = kNever;
}

void ConnectHistory::note_failure(OpenFailure kind, Time began, Time now, Duration login_retry) {
  const bool rejected = kind == OpenFailure::kRejected;
  const Time retry_at = now + (rejected ? std::max(login_retry, kQuickRetry) : kQuickRetry);
  failing_since_ = rejected ? kNever : std::min(failing_since_.load(), began);
  retry_at_ = retry_at;
  rejects_until_ = rejected ? retry_at : kLongAgo;
  rejected_ = rejected;
  failed_at_ = now;
}

void ConnectHistory::note_silence(Time now) {
  note_failure(OpenFailure::kUnreachable, now - kOutage, now, {});
}

void ConnectHistory::clear() {
  ++run_;
  failed_at_ = kLongAgo;
  rejected_ = false;
  failing_since_ = kNever;
  retry_at_ = kLongAgo;
  rejects_until_ = kLongAgo;
}

bool ConnectHistory::retry_soon() {
  if (rejects_until_.exchange(kLongAgo) == kLongAgo) return false;
  retry_at_ = failed_at_.load() + kLeastRetry;
  return true;
}

bool ConnectHistory::rejected_since(Time arrival) const {
  return rejected_ && failed_at_.load() >= arrival;
}

// An attempt on a silent server lasts as long as the connect timeout, so a login does not wait for
// a failure of its own for more than two seconds.
bool ConnectHistory::stays_unreachable(Time arrival, Time now) const {
  return failing_since_.load() <= now - kOutage &&
         (failed_at_.load() >= arrival || arrival <= now - kOutage);
}

}  // namespace pgbraid::pool
