#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "pgbraid/exec/batch.h"
#include "pgbraid/exec/batch_statements.h"
#include "pgbraid/sql/parameterize.h"

namespace pgbraid::exec {

// The requests in a Batch. It writes each under its own client's settings, and sorts the server's
// replies back to the members. The Batch decides when they get them.
//
// Steps of one text share a statement (see BatchStatements) and a Describe. That comes after every
// request has arrived, so it is as fresh as each client's own would be.
//
// Invariant: a member is given only a whole reply that ended without error.
class BatchRequests {
 public:
  // How the transaction begins. The timeouts are in milliseconds.
  struct Opening {
    session::Own begin = session::Own::kBeginReadOnly;
    wire::Value lock_timeout;  // Nothing stands for the default.
    wire::Value statement_timeout;
    // It has one read, which is parsed and planned afresh, and whose reply may be large.
    bool lone_read = false;
    bool explains = false;  // That read comes with an Explanation.
  };
  // What the server says just before it runs a read.
  struct Explanation {
    std::string rights;  // As Own::kReadRights gives it.
    std::string plan;    // In JSON.
  };
  // Why the replies from some step on are of no use.
  struct Failure {
    stats::Count cause = stats::Count::kFallbackError;
    std::span<const Digest> culprits;  // The shapes that may be to blame.
  };

  explicit BatchRequests(session::Backend& backend) : backend_(backend), statements_(backend) {}

  [[nodiscard]] session::Backend& backend() { return backend_; }
  [[nodiscard]] session::Context& context() { return *context_; }
  [[nodiscard]] ShapeHistory& history() { return *history_; }

  void begin(session::Context& context, ShapeHistory& history, Opening opening);
  // Whether the backend's tripwire was proven at the beginning.
  [[nodiscard]] bool has_tripwire() const { return has_tripwire_; }
  // If the tripwire does not watch the request, it runs under a savepoint that is then rolled back.
  std::size_t add(BatchMember& member, const session::ClientSession& client,
                  const request::Request& request, Duration cost);
  // Sets back the settings that the last request may have changed for the transaction.
  void restore(const std::vector<std::string>& names);
  // Reads the server's clock, and checks the tripwire if there is one.
  void write_end();
  [[nodiscard]] std::size_t size() const { return steps_.size(); }
  [[nodiscard]] const ShapeHistory::BatchRun& run() const { return run_; }

  [[nodiscard]] const Explanation& explanation() const { return explanation_; }

  // These three are as in session::ReplyConsumer.
  void on_rows(std::string_view bytes) { gather(bytes); }
  void on_reply(const session::Entry* entry, const wire::Frame& reply);
  void on_outcome(const session::Entry& entry, session::Outcome outcome);
  // The server has answered everything. Tells the history how it went.
  void finish(Time now);

  // Takes no more replies.
  void stop(stats::Count cause);
  [[nodiscard]] bool stopped() const { return stopped_.has_value(); }
  // Gives the first failure that the replies have shown, once.
  [[nodiscard]] std::optional<Failure> take_failure() { return std::exchange(failure_, {}); }
  [[nodiscard]] bool has_answers() const { return answered_ > 0; }

  // Each member is told once, by the first of these that applies to it. A member may make any other
  // leave, or even have the backend closed.
  void pass_answers(std::string_view notices = {});
  // The member whose request was being answered gets the cause of the stop, and `others` if given.
  void send_back_unanswered(std::optional<stats::Count> others = {});
  void send_back_all(stats::Count cause);
  void report_unknown_outcome();
  void leave(std::size_t place) { steps_[place].member = nullptr; }

 private:
  struct Step {
    BatchMember* member = nullptr;  // Only on the last step of a request, until it has been told.
    Digest shape;                   // Of its request.
    bool simple = false;
    bool parses = false;
    bool writes = false;
    bool generic = false;  // It may run with a generic plan that its client did not ask for.
    bool last = false;     // It ends its request.
    std::size_t description = kNoDescription;  // Into descriptions_, if the client wants one.
    std::size_t reply_begin = 0;               // These two are into replies_, for the last step.
    std::size_t reply_end = 0;
  };
  // A RowDescription that one step asks for, and later ones reuse.
  struct Description {
    Digest statement;
    std::string formats;
    std::string bytes;
  };
  static constexpr std::size_t kNoDescription = SIZE_MAX;

  void open(const session::SettingsRef& first);
  void put_in_force(const session::SettingsRef& settings);
  void write_step(const session::ClientSession& client, const request::Step& sent, Step& step);
  void write_explanation(const request::Step& sent);
  // Gives the name to bind to, which is valid until the next call.
  std::string_view find_copy(const session::ClientSession& client,
                             const session::Statement& statement, Digest environment);
  std::size_t describe_once(Digest statement, std::string_view formats);

  void gather(std::string_view bytes);
  void end_step();
  void blame_current(stats::Count cause);
  [[nodiscard]] BatchMember* take_member(std::size_t place) {
    return std::exchange(steps_[place].member, nullptr);
  }

  session::Backend& backend_;
  BatchStatements statements_;
  session::Context* context_ = nullptr;
  ShapeHistory* history_ = nullptr;
  Opening opening_;
  Time began_;
  bool has_tripwire_ = false;
  std::vector<Step> steps_;
  ShapeHistory::BatchRun run_;

  // These concern the writing of requests.
  session::SettingsRef in_force_;
  session::SettingsRef at_savepoint_;  // Null until there is a savepoint.
  std::vector<Description> descriptions_;
  std::size_t described_ = 0;  // How many of those are this batch's; the rest keep their storage.
  sql::Parameterized query_;
  std::string name_;

  // These concern the replies.
  bool prefix_pending_ = false;
  bool broken_ = false;  // A reply has shown a failure.
  std::optional<stats::Count> stopped_;
  std::optional<Failure> failure_;
  std::size_t answered_ = 0;       // So many steps have their whole reply.
  std::size_t passed_ = 0;         // The members of so many steps have been given theirs.
  bool reply_begun_ = false;       // The next step's first messages are in `replies_`.
  std::size_t request_begin_ = 0;  // Where in `replies_` the reply to its request starts.
  Buffer replies_;
  Explanation explanation_;
};

// Whether a statement_timeout and an isolation level under these settings are no stricter than a
// batch's, and the request's statements mean there what they would to its client.
[[nodiscard]] bool fits_in_batch(const request::Request& request,
                                 const session::ClientSession& client,
                                 const session::Defaults& defaults);
// Whether a string in it may stand for the start of the transaction, as 'now' does.
[[nodiscard]] bool may_name_the_present(const request::Request& request);

}  // namespace pgbraid::exec
