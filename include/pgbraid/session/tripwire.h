#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "pgbraid/base/clock.h"
#include "pgbraid/session/context.h"
#include "pgbraid/session/ledger.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::session {

class Backend;

// Keeps DDL from elsewhere from letting one client's state reach another on a backend.
//
// A statement that the catalog snapshot calls inert gets no probe and no scrub, but the snapshot
// may be stale. So each backend has a prepared statement that depends on all that the snapshot
// watches, and that returns the time at which the server last analysed it. While that time stands,
// none of those objects has changed. The statement is run before the backend goes to another
// client, and before the replies of a batch are passed on.
//
// The tripwire is armed once that time is known. It is proven once the snapshot has been confirmed
// after that, which shows that it was armed on the catalog that the snapshot describes.
//
// Invariant: no client follows another on the backend until the tripwire has been found quiet, or
// the backend has been scrubbed.
class Tripwire {
 public:
  // Stands for the members of a batch.
  static constexpr std::uint64_t kSeveralClients = UINT64_MAX;

  enum class Answer : std::uint8_t { kAwaited, kQuiet, kFired };
  // What the server does if it has fired, to keep what was sent behind it from taking effect.
  enum class Reaction : std::uint8_t {
    kNone,          // Nothing behind it can commit.
    kForbidWrites,  // Later transactions are READ ONLY, until the next scrub.
    kFail,          // It raises an error, which shows in the server's log.
  };

  explicit Tripwire(Backend& backend) : backend_(backend) {}

  [[nodiscard]] bool proven(const Context& context) const;
  [[nodiscard]] Time armed_at() const { return armed_at_; }

  // A statement of this client's is being sent, on the word of the context's snapshot.
  void note_use(std::uint64_t client, bool watched, const Context& context);
  void note_scrubbed();
  // The backend is about to serve this client. Returns whether check() must come first. If a check
  // could prove nothing, it demands a scrub instead.
  [[nodiscard]] bool hand_over_to(std::uint64_t client, const Context& context);

  // Writes the statement into the open transaction, in which the settings are `in_force`. Its
  // entries have Purpose::kTripwire. It must hold that proven().
  void check(Reaction reaction, const Settings& in_force, Context& context);
  // Of the last check.
  [[nodiscard]] Answer answer() const { return answer_; }

  [[nodiscard]] bool wants_arming(const Context& context) const;
  // Prepares the statement and runs it, in the open transaction.
  void arm(Context& context);
  // The replies to arm() are in. `now` must have been read from the clock since.
  void finish_arming(Time now, Context& context);

  // Takes a reply to an entry with Purpose::kTripwire.
  void on_reply(const wire::Frame& reply);
  // The server has dropped the statement or its plan.
  void disarm() { analysed_at_.clear(); }
  // Has the server drop it.
  void close(Receiver receiver);

 private:
  // What has been sent since the last check or scrub.
  struct Unchecked {
    std::uint64_t client = 0;
    std::uint64_t snapshot = 0;  // Its version; 0 if no check could vouch for what has run.
  };

  [[nodiscard]] bool armed(const Context& context) const;
  void run(Reaction reaction, const Settings& in_force, Context& context);

  Backend& backend_;
  std::optional<Unchecked> unchecked_;
  Digest prepared_;          // The catalog::TripwireSql::id of the statement on the server.
  std::string analysed_at_;  // As the server gives it; empty unless it is armed.
  Time armed_at_ = Time::max();
  Time next_arming_;

  Context* context_ = nullptr;  // These two are of the last run.
  Time sent_at_;
  Answer answer_ = Answer::kQuiet;
};

}  // namespace pgbraid::session
