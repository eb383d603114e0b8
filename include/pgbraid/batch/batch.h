#pragma once

#include <cstdint>
#include <vector>

#include "pgbraid/batch/history.h"
#include "pgbraid/batch/pipeline.h"
#include "pgbraid/batch/plans.h"
#include "pgbraid/session/backend.h"
#include "pgbraid/session/request.h"
#include "pgbraid/sql/parameterize.h"

namespace pgbraid::batch {

// The sender of a read. Its request stays in its input until it hears one of these, exactly once.
class Rider {
 public:
  // The parts are, in order, all that a server would send, but for the ReadyForQuery.
  virtual void on_batch_reply(std::initializer_list<std::string_view> parts) = 0;
  // The read must be sent again, singly. It is inert, so that is harmless.
  virtual void on_fall_back(stats::Count cause) = 0;

 protected:
  ~Rider() = default;
};

// Whether the request could travel in a batch without anyone being able to tell.
[[nodiscard]] bool may_ride(const session::Request& request, const catalog::Verdict& verdict,
                            const session::Client& client, const session::Defaults& defaults);
[[nodiscard]] bool may_ride(const Pipeline& pipeline, const session::Client& client,
                            const session::Defaults& defaults);

// The reads of many clients on one backend, in one READ ONLY, READ COMMITTED transaction with
// short timeouts and one Sync. Each takes its own snapshot, under its own client's settings.
//
// Reads of one text share a statement (see Plans), and a Describe. That comes after every request
// has arrived, so it is as fresh as each client's own would be.
//
// Invariant: a rider is given only a whole reply that ended without error.
class Batch final : public session::Audience {
 public:
  explicit Batch(session::Backend& backend) : backend_(backend), plans_(backend) {}

  // The backend must be at rest.
  void begin(session::Context& context, History& history, Time now);
  // The request has been classified under the present picture. Returns the rider's seat.
  std::size_t add(Rider& rider, const session::Client& client, const session::Request& request,
                  const catalog::Verdict& verdict, Duration cost);
  std::size_t add(Rider& rider, const session::Client& client, const Pipeline& pipeline,
                  Duration cost);
  // While the pool has backends to `spare`, reads are better off side by side unless very quick.
  [[nodiscard]] bool full(bool spare) const;
  // Ends the transaction, and says how long to wait before give_up().
  [[nodiscard]] Duration seal();

  [[nodiscard]] Result<void, session::Breakdown> hear(Buffer& in, Time now);
  // The backend is at rest again, or spoilt.
  [[nodiscard]] bool done() const { return backend_.ledger.empty(); }
  // The rider wants nothing more.
  void leave(std::size_t seat) { seats_[seat].rider = nullptr; }
  // Sends every unanswered rider back. The backend's replies must still be heard.
  void give_up(stats::Count cause);

  void on_rows(const session::Entry& entry, std::string_view bytes) override;
  void on_reply(const session::Entry* entry, const wire::Frame& reply) override;
  void on_fate(session::Entry& entry, session::Fate fate) override;

 private:
  struct Seat {
    Rider* rider = nullptr;
    Digest shape;
    bool simple = false;
    bool parses = false;
    bool continues = false;  // It has no rider: its reply goes with that of the next seat.
    std::size_t description = kNoDescription;  // Into descriptions_, if the rider wants one.
  };
  // A RowDescription that one seat asks for, and later ones reuse.
  struct Description {
    Digest statement;
    std::string formats;
    std::string bytes;
  };
  static constexpr std::size_t kNoDescription = SIZE_MAX;

  void open(const session::Client& first);
  std::size_t seat_read(Seat seat, const session::Client& client, const session::Request& request,
                        const catalog::Verdict& verdict);
  // Returns whether it may run with a generic plan that its client did not ask for.
  bool write_read(const session::Client& client, const session::Request& request,
                  const catalog::Verdict& verdict, Seat& seat);
  // Gives the name to bind to, which is valid until the next call.
  std::string_view find_copy(const session::StatementRef& statement, Digest environment);
  std::size_t describe_once(Digest statement, std::string_view formats);
  void deliver();
  void gather(std::string_view bytes);
  void blame_current(stats::Count cause);

  session::Backend& backend_;
  Plans plans_;
  session::Context* context_ = nullptr;
  History* history_ = nullptr;
  Time began_;
  Time now_;
  std::vector<Seat> seats_;
  History::Trip trip_;

  std::vector<Description> descriptions_;
  std::size_t described_ = 0;  // How many of those are this batch's; the rest keep their storage.
  sql::Parameterized query_;
  std::string name_;
  std::size_t current_ = 0;  // The seat whose reply is arriving.

  const session::Settings* settings_ = nullptr;  // In force, while reads are being added.
  bool prefix_pending_ = false;
  bool broken_ = false;
  Buffer earlier_;  // The replies to the reads before it in its pipeline.
  Buffer reply_;    // The current seat's rows and notices, and its CommandComplete.
};

}  // namespace pgbraid::batch
