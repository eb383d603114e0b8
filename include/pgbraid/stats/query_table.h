#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <utility>

#include "pgbraid/stats/query_row.h"

namespace pgbraid::stats {

// One run of a statement.
struct Call {
  Way way = Way::kAlone;
  bool failed = false;
  std::uint64_t rows = 0;
  Duration backend_time{};  // Its share, if it ran with others.
  Duration wait{};
  Duration latency{};  // From its arrival to its answer. It is never negative.
};

// One worker's figures for each statement shape, over all its databases.
//
// Invariant: it holds at most kMostShapes shapes, and every call is counted in one row: its
// shape's, or else the one that sums the rest.
class QueryTable {
 public:
  static constexpr std::size_t kMostShapes = 1024;

  struct Shape {
    std::uint64_t id;
    std::uint64_t database_key;  // A hash of `database`.
    const std::string& database;
    const std::string& text;
  };

  struct Entry {
    // Counts the call. Looking up its client's names would cost more than all the rest, so that is
    // done only for a sample: whenever the shape's recent weight has grown by a 64th. The result is
    // then the weight that the call stands for, and otherwise zero.
    [[nodiscard]] std::uint64_t count(const Call& call) {
      ++row.calls;
      ++row.ways[static_cast<std::size_t>(call.way)];
      row.rows += call.rows;
      row.errors += call.failed ? 1 : 0;
      row.backend_time += call.backend_time;
      row.wait_time += call.wait;
      row.latencies.record(call.latency);
      if (weight() <= next_sample) return 0;
      next_sample = weight() + (weight() - forgotten) / 64;
      return weight() - std::exchange(sampled, weight());
    }
    // Its backend time, with a little for each call, as some take none.
    [[nodiscard]] std::uint64_t weight() const {
      return static_cast<std::uint64_t>(row.backend_time.count()) + row.calls * 1024;
    }

    struct Mark {
      std::uint64_t calls = 0;
      Duration backend_time{};
    };

    std::uint64_t next_sample = 0;  // The weight past which the next sample is taken.
    QueryRow row;
    std::uint64_t sampled = 0;    // The weight at the last sample.
    std::uint64_t forgotten = 0;  // The part of the weight that no longer keeps it in the table.
    Mark older, newer;            // The totals at the last two ticks.
  };

  explicit QueryTable(Time now);

  // The entry in which to count a call of that shape. It is valid until the next use of this.
  [[nodiscard]] Entry& entry_for(const Shape& shape, Duration backend_time) {
    Slot& slot = slots_[key_of(shape) % slots_.size()];
    return slot.key == key_of(shape) ? *slot.entry : look_up(shape, backend_time);
  }
  // Call it about once a second.
  void age(Time now);
  // Adds the `most` rows that have used the most backend time lately.
  void add_rows(std::vector<QueryRow>& rows, std::size_t most, Time now) const;

 private:
  struct Slot {
    std::uint64_t key = 0;
    Entry* entry = nullptr;
  };

  // Never zero, which marks an empty slot.
  [[nodiscard]] static std::uint64_t key_of(const Shape& shape) {
    return (shape.id ^ shape.database_key) | std::uint64_t{1} << 63U;
  }
  [[nodiscard]] Entry& look_up(const Shape& shape, Duration backend_time);
  void evict();

  absl::flat_hash_map<std::uint64_t, std::unique_ptr<Entry>> entries_;
  std::array<Slot, 1024> slots_ = {};          // A direct-mapped cache of `entries_`.
  std::array<std::uint64_t, 64> missed_ = {};  // The latest keys for which there was no room.
  Entry rest_;
  Time older_tick_;
  Time newer_tick_;
};

}  // namespace pgbraid::stats
