#pragma once

#include <cstdint>
#include <vector>

#include "pgbraid/exec/batch_statements.h"
#include "pgbraid/exec/shape_history.h"
#include "pgbraid/request/request.h"
#include "pgbraid/session/backend.h"
#include "pgbraid/sql/parameterize.h"

namespace pgbraid::exec {

// A client whose request is in a batch. The request stays in its input until exactly one of these
// is called, which is never from within the reply parser.
class BatchMember {
 public:
  // `reply` is all that a server would send, but for the ReadyForQuery.
  virtual void on_batch_reply(std::string_view reply) = 0;
  // The request must be sent again, alone. It is inert, so that is harmless.
  virtual void on_fall_back(stats::Count cause) = 0;

 protected:
  ~BatchMember() = default;
};

// Whether the request could run in a batch without anyone being able to tell.
[[nodiscard]] bool can_batch(const request::Request& request, const session::ClientSession& client,
                             const session::Defaults& defaults);

// The executor that runs the reads of many clients on one backend, in one READ ONLY, READ COMMITTED
// transaction with short timeouts and one Sync. Each read takes its own snapshot, under its own
// client's settings. The reads of a pipeline are answered together or not at all.
//
// Reads of one text share a statement (see BatchStatements) and a Describe. That comes after every
// request has arrived, so it is as fresh as each client's own would be.
//
// Invariant: a member is given only a whole reply that ended without error.
class ReadBatch final : private session::ReplyConsumer {
 public:
  explicit ReadBatch(session::Backend& backend) : backend_(backend), statements_(backend) {}

  // The backend must be at rest.
  void begin(session::Context& context, ShapeHistory& history, Time now);
  // can_batch() must hold of the request, under the present catalog snapshot. `cost` is its
  // forecast. Returns the member's place, for leave().
  std::size_t add(BatchMember& member, const session::ClientSession& client,
                  const request::Request& request, Duration cost);
  // While the pool has backends to `spare`, reads are better off side by side unless very quick.
  [[nodiscard]] bool full(bool spare) const;
  // Ends the transaction, and says how long to wait before give_up().
  [[nodiscard]] Duration seal();

  [[nodiscard]] Result<void, session::BackendFailure> read_replies(Buffer& in, Time now);
  // Whether the server has answered everything.
  [[nodiscard]] bool done() const { return backend_.ledger.empty(); }
  // The member wants nothing more.
  void leave(std::size_t place) { reads_[place].member = nullptr; }
  // Sends every unanswered member back. The backend's replies must still be read.
  void give_up(stats::Count cause);

 private:
  struct Read {
    BatchMember* member = nullptr;  // Only on the last read of a request, until it has been told.
    Digest shape;                   // Of its request.
    bool simple = false;
    bool parses = false;
    bool last = false;                         // It ends its request.
    std::size_t description = kNoDescription;  // Into descriptions_, if the client wants one.
    std::size_t reply_size = 0;                // Of the whole request, once that is answered.
  };
  // A RowDescription that one read asks for, and later ones reuse.
  struct Description {
    Digest statement;
    std::string formats;
    std::string bytes;
  };
  static constexpr std::size_t kNoDescription = SIZE_MAX;

  void open(const session::ClientSession& first);
  // Returns whether it may run with a generic plan that its client did not ask for.
  bool write_read(const session::ClientSession& client, const request::Step& step, Read& read);
  // Gives the name to bind to, which is valid until the next call.
  std::string_view find_copy(const session::ClientSession& client,
                             const session::Statement& statement, Digest environment);
  std::size_t describe_once(Digest statement, std::string_view formats);

  void on_rows(const session::Entry& entry, std::string_view bytes) override;
  void on_reply(const session::Entry* entry, const wire::Frame& reply) override;
  void on_outcome(session::Entry& entry, session::Outcome outcome) override;
  void end_read();
  void tell_members();
  void gather(std::string_view bytes);
  void blame_current(stats::Count cause);

  session::Backend& backend_;
  BatchStatements statements_;
  session::Context* context_ = nullptr;
  ShapeHistory* history_ = nullptr;
  Time began_;
  Time now_;
  std::vector<Read> reads_;
  ShapeHistory::BatchRun run_;

  std::vector<Description> descriptions_;
  std::size_t described_ = 0;  // How many of those are this batch's; the rest keep their storage.
  sql::Parameterized query_;
  std::string name_;
  std::size_t current_ = 0;  // The read whose reply is arriving.
  std::size_t told_ = 0;     // The members of the reads before this one have been told.

  const session::Settings* settings_ = nullptr;  // In force, while reads are being added.
  bool prefix_pending_ = false;
  bool broken_ = false;
  std::optional<stats::Count> given_up_;  // Why the reads from `current_` on get no reply.
  bool reply_begun_ = false;              // The current read's first messages are in `replies_`.
  Buffer replies_;                        // Whole ones that are untold, then the current request's.
  std::size_t request_size_ = 0;          // How much of that is the current request's.
};

}  // namespace pgbraid::exec
