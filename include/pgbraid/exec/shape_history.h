#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "pgbraid/base/clock.h"
#include "pgbraid/request/request.h"

namespace pgbraid::exec {

// How statements of each shape have behaved in one pool, as one worker has seen them.
class ShapeHistory {
 public:
  struct Forecast {
    // What it adds to a batch, if it has been quick and small lately.
    std::optional<Duration> cost;
    bool long_running = false;
    bool barred = false;
    bool known = false;
    bool costly = false;  // It takes the server much longer than a round trip does.
  };

  // What a batch held, and how long it took.
  struct BatchRun {
    std::vector<Digest> shapes;   // Each once.
    std::vector<Digest> generic;  // Of the statements that may have run with a generic plan.
    int generic_runs = 0;
    int other_runs = 0;
    Duration forecast{};
    Duration on_server{};  // By its own clock, so without the waits to be woken and heard.
    bool writes = false;

    // Keeps the vectors' storage.
    void clear();
  };

  [[nodiscard]] Forecast forecast(Digest shape, Time now) const;
  // The same for a write. Its lone runs say little, as most of their time may be the commit's.
  [[nodiscard]] Forecast forecast_write(Digest shape, Time now) const;
  // Whether a generic plan, the one that the server makes for any values, seems to be bad for it.
  [[nodiscard]] bool needs_custom_plans(Digest shape, Time now) const;
  // How long to wait for a batch of this forecast cost before its reads are sent singly.
  [[nodiscard]] Duration patience(Duration cost) const;

  // How long the server takes to answer a request that costs it nothing.
  void note_round_trip(Duration took) {
    if (round_trip_ == Duration::zero() || took < round_trip_) round_trip_ = took;
  }
  // A statement had a backend to itself.
  void ran_alone(Digest shape, Duration took, std::size_t reply_size, Time now);
  void ran_on_server(Digest shape, Duration took) { record_of(shape).note_server_time(took); }
  // A batch was given up on. Whichever of its reads is as slow when sent singly is to blame.
  void note_stall(Time now) { last_stall_ = now; }
  // A batch was answered in full.
  void ran_together(const BatchRun& run, Duration took, Time now);
  // The statement broke a batch. It is kept out for a time, and then has custom plans for longer.
  void bar(Digest shape, Time now);
  // A write has failed or waited in a group. It is barred if that happens often.
  void note_failed_write(Digest shape, Time now);

 private:
  // Lasts for a time that doubles whenever it is imposed again soon after.
  class Penalty {
   public:
    [[nodiscard]] bool holds(Time now) const { return now < until_; }
    void impose(Duration first_length, Time now);

   private:
    Time until_{};
    std::uint8_t strikes_ = 0;
  };

  struct Record {
    // Waiting for a core only ever adds time, so this follows low samples fast and high ones
    // slowly.
    Duration cost{};

    Duration alone{};       // The same for its lone runs only, each of which is planned.
    Duration write_cost{};  // What it adds to a group of writes.
    Duration typical{};
    std::optional<Duration> on_server;  // By the server's clock, following low samples fast.
    Penalty bar;
    Penalty custom_plans;
    std::uint16_t owed_runs = 0;     // So many runs in groups would make up for its failures there.
    std::uint8_t small_replies = 0;  // So many runs in a row have had one, up to a limit.
    std::uint8_t streak = 0;  // Rises with each quick and small run, and falls with any other.
    std::uint8_t doubt = 0;   // Rises with each batch that was slow for its generic plans.

    void note_server_time(Duration took);
  };

  Record& record_of(Digest shape);
  [[nodiscard]] bool is_costly(const Record& record) const;
  void judge_plans(const BatchRun& run, Time now);

  absl::flat_hash_map<std::uint64_t, Record> records_;
  Time last_stall_;
  Duration round_trip_{};
  Duration batch_time_{};  // A moving average.
};

// Under which a ShapeHistory knows the visit that the request begins. A transaction is known by its
// first statement, apart from that statement on its own.
[[nodiscard]] inline std::optional<Digest> history_key(const request::Request& request,
                                                       const session::ClientSession& client) {
  const std::optional<Digest> shape = request.shape();
  return !shape || client.status == wire::Status::kIdle ? shape : Digest{shape->high, shape->low};
}

}  // namespace pgbraid::exec
