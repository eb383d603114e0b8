#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "pgbraid/base/clock.h"
#include "pgbraid/base/hash.h"

namespace pgbraid::batch {

// How statements of each shape have behaved in one pool, as one worker has seen them.
class History {
 public:
  struct Forecast {
    // What it adds to a batch, if it has been quick and small lately.
    std::optional<Duration> cost;
    bool long_running = false;
    bool barred = false;
  };

  [[nodiscard]] Forecast forecast(Digest shape, Time now) const;
  // How long to wait for a batch of this forecast cost before its reads are sent singly.
  [[nodiscard]] Duration patience(Duration cost) const;

  // How long the server takes to answer a request that costs it nothing.
  void note_round_trip(Duration took) {
    if (round_trip_ == Duration::zero() || took < round_trip_) round_trip_ = took;
  }
  // A statement had a backend to itself.
  void ran_alone(Digest shape, Duration took, std::size_t reply_size, Time now);
  // A batch was given up on. Whichever of its reads is as slow when sent singly is to blame.
  void note_stall(Time now) { last_stall_ = now; }
  // A batch was answered in full.
  void ran_together(std::span<const Digest> shapes, Duration forecast, Duration took);
  // The statement broke a batch. It is kept out for a time that doubles if that recurs.
  void bar(Digest shape, Time now);

 private:
  struct Record {
    // Waiting for a core only ever adds time, so this follows low samples fast and high ones
    // slowly.
    Duration cost{};
    Duration typical{};
    Time barred_until{};
    std::uint8_t streak = 0;  // Rises with each quick and small run, and falls with any other.
    std::uint8_t strikes = 0;
  };

  Record& record_of(Digest shape);

  absl::flat_hash_map<std::uint64_t, Record> records_;
  Time last_stall_;
  Duration round_trip_{};
  Duration batch_time_{};  // A moving average.
};

}  // namespace pgbraid::batch
