#pragma once

#include <deque>

#include "pgbraid/exec/forwarder.h"
#include "pgbraid/exec/message_body.h"
#include "pgbraid/exec/visit_opening.h"
#include "pgbraid/request/request.h"

namespace pgbraid::exec {

// The executor that can run any request: it relays one client's messages to one backend and the
// replies back, for the length of a visit. The visit ends when the server is idle with nothing
// outstanding and the session's state has been read back. In session mode it never ends.
class Relay final : private session::ReplyConsumer {
 public:
  enum class Phase : std::uint8_t {
    kOver,
    kServing,
    kReadingBack,  // The session's state is being read. The client's next request waits.
    kWithholding,  // The last ReadyForQuery waits for the shared listener.
    kTerminated,   // The client has sent Terminate. Replies still drain.
    kFailed,       // Both connections must close; see failure().
    kDraining,     // The tripwire has fired. Replies are dropped, and no more is sent.
    kUndone,       // After that: nothing of the client's has had any effect. See take_back().
  };

  explicit Relay(session::Backend& backend) : backend_(backend) {}

  // The backend must be at rest, and `first` must be at the front of the input.
  void begin(session::ClientSession& client, session::Context& context, RelayHost& host,
             RelayOptions options, const request::Request& first);
  // Goes on with a visit in session mode that another process has left between_transactions().
  void resume(session::ClientSession& client, session::Context& context, RelayHost& host,
              RelayOptions options);
  // Forwards what it can from the front of `in`. Call it again after each read_replies().
  void feed(Buffer& in);
  [[nodiscard]] Result<void, session::BackendFailure> read_replies(Buffer& in);
  void listener_ready();
  // Lets go of the client, and must come between any two visits. It tells Backend::reuse what a
  // visit that is not over may have left.
  void end();

  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] const wire::Error& failure() const { return failure_; }
  // After kFailed. If a cancel or a timeout hit the prefix, nothing of the client's has run and it
  // has had no reply; the result then says whether its request had been sent up to the end.
  [[nodiscard]] std::optional<bool> interrupted() const;
  // After kUndone: makes the client and its input what they were before the visit. Gives the error
  // with which the request is to fail, if it was cancelled meanwhile.
  [[nodiscard]] std::optional<wire::Error> take_back(Buffer& in);
  // The cancel that is on its way stands for the client's statement_timeout.
  void blame_timeout() { filter_.blame_timeout(); }

  // How much input must be at hand for feed() to get further.
  [[nodiscard]] std::size_t wanted() const { return wanted_; }
  // How much of the input belongs to a message that it has begun to take.
  [[nodiscard]] std::size_t body_left() const { return body_.left(); }
  // The unnamed statement, if the request that is being relayed has parsed one.
  [[nodiscard]] const session::Statement* pending_unnamed() const {
    return forwarder_.group.unnamed.get();
  }
  [[nodiscard]] bool owes_ready() const { return filter_.owed_readies() > 0; }
  // Whether the server may be working on something of the client's.
  [[nodiscard]] bool running() const {
    return owes_ready() || (phase_ == Phase::kServing && !backend_.ledger.empty());
  }
  // Whether the server awaits nothing but the client's next request.
  [[nodiscard]] bool quiet() const {
    return backend_.ledger.empty() && !backend_.ledger.open() && body_.left() == 0;
  }
  // Whether a visit that has begun, and goes on, has nothing open or outstanding.
  [[nodiscard]] bool between_transactions() const {
    return phase_ == Phase::kServing && progress_.served && progress_.owed_syncs == 0 && quiet() &&
           !owes_ready() && backend_.status == wire::Status::kIdle;
  }
  // What the whole requests that are running may commit with no more input.
  [[nodiscard]] Writes will_commit() const {
    const bool whole = !backend_.ledger.open() && gate_.copy.state() == CopyIn::State::kNone;
    return whole ? progress_.will_commit : Writes::kNothing;
  }
  // Whether read_replies() has left a reply unread, as it waits for RelayHost::awaits_types().
  [[nodiscard]] bool holds_reply() const { return types_.holds_reply(); }
  [[nodiscard]] bool may_have_portal() const { return forwarder_.portals.may_be_open(); }
  [[nodiscard]] SentStatements& sent() { return forwarder_.sent; }
  [[nodiscard]] const SentStatements& sent() const { return forwarder_.sent; }

 private:
  using Step = Forwarder::Step;

  struct Progress {
    bool served = false;                      // A message of the client's has been dealt with.
    bool withheld = false;                    // The last ReadyForQuery has yet to be written.
    std::optional<wire::Error> cancellation;  // It has ended a run that is being undone.
    bool checks_inside = false;               // As in VisitOpening::Written.
    Writes will_commit = Writes::kNothing;
    Writes last_writes = Writes::kNothing;  // Of the group that was ended last.
    std::size_t groups = 0;
    std::size_t owed_syncs = 0;  // Syncs that the server needs and the client will not send.
  };

  [[nodiscard]] session::Visit visit() { return tracker_.visit(); }
  void fail(wire::Error error);

  Step take(const wire::Frame& frame);
  Step take_during_copy(const wire::Frame& frame);
  void open_visit();
  void end_group(bool followed);
  void end_if_only_prepared();

  void on_rows(const session::Entry& entry, std::string_view bytes) override;
  void on_reply(const session::Entry* entry, const wire::Frame& reply) override;
  void on_outcome(session::Entry& entry, session::Outcome outcome) override;
  [[nodiscard]] bool wants_whole_rows() const override { return types_.wants_rows(); }
  [[nodiscard]] bool preview(const session::Entry& entry, const wire::Frame& reply) override;
  void pass_on(const session::Entry& entry, const wire::Frame& reply);
  void complete_request(request::Completion completion);
  void drain();
  void advance();

  session::Backend& backend_;
  RelayHost* host_ = nullptr;
  Phase phase_ = Phase::kOver;
  bool lockstep_ = false;
  std::optional<VisitOpening> opening_;  // Until it has been written.
  Progress progress_;
  wire::Error failure_;

  std::size_t wanted_ = 0;
  MessageBody body_;

  session::VisitTracker tracker_{backend_};
  Handover handover_;
  // For each ReadyForQuery that the client is owed, what is known of its request so far.
  std::deque<request::Completion> awaited_;
  SendGate gate_;
  ReplyFilter filter_;
  TypeGate types_{backend_};
  Forwarder forwarder_{backend_, tracker_, gate_, filter_, types_};
};

}  // namespace pgbraid::exec
