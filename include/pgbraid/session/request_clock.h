#pragma once

#include <algorithm>
#include <utility>

#include "pgbraid/session/timeouts.h"
#include "pgbraid/stats/counters.h"
#include "pgbraid/wire/protocol.h"

namespace pgbraid::session {

// Times one client's requests and transactions, for the statistics and for the timeouts.
class RequestClock {
 public:
  explicit RequestClock(Time connected) : request_start_(connected) {}

  // When the request under way began, or with none, when the last one ended.
  [[nodiscard]] Time request_start() const { return request_start_; }
  // The same, but no earlier than the end of the last pause or failover that kept the client
  // waiting.
  [[nodiscard]] Time counted_from() const { return std::max(request_start_, excused_until_); }
  [[nodiscard]] bool excused() const { return excused_until_ >= request_start_; }

  [[nodiscard]] Time transaction_start() const {
    return transaction_start_ != Time{} ? transaction_start_ : request_start_;
  }

  void begin_request(Time now) { request_start_ = now; }
  void excuse_until(Time time) { excused_until_ = std::max(excused_until_, time); }
  void end_request(wire::Status status, Time now, stats::Counters& counters) {
    counters.record_query(now - request_start_);
    if (transaction_start_ == Time{}) transaction_start_ = request_start_;
    if (status == wire::Status::kIdle)
      counters.record_transaction(now - std::exchange(transaction_start_, {}));
    request_start_ = now;
  }

  [[nodiscard]] Activity activity(Activity::Doing doing, wire::Status status, Time now) const {
    const Time began = transaction_start();
    return {doing,       status != wire::Status::kIdle,   now - request_start_,
            now - began, counted_from() - request_start_, std::max(began, excused_until_) - began};
  }

  // For an upgrade, which must carry every field.
  template <typename Archive>
  void serialize(Archive& archive) {
    auto& [request, transaction, excused] = *this;
    archive(request, transaction, excused);
  }

 private:
  Time request_start_;
  Time transaction_start_;  // Zero outside a transaction.
  Time excused_until_;
};

}  // namespace pgbraid::session
