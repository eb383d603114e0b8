#pragma once

#include <optional>
#include <span>
#include <string>

#include "pgbraid/session/script.h"
#include "pgbraid/session/sequence_keeper.h"

namespace pgbraid::session {

// The end of one of the client's requests.
struct Ready {
  wire::Status status = wire::Status::kIdle;
  bool failed = false;       // It met an error, so some of its statements may not have run.
  sql::Effects effects = 0;  // Of the visit so far.
};

// What a link needs from the connection that it serves.
class LinkHost {
 public:
  [[nodiscard]] virtual Buffer& output() = 0;
  // Like output().append(), for what may be large.
  virtual void send(std::string_view bytes) = 0;
  // In session mode: the body of a NotificationResponse from the client's own backend.
  virtual void send_notification(std::string_view body) = 0;
  // A ReadyForQuery is about to be written, or withheld.
  virtual void on_ready(const Ready& ready) = 0;
  // A statement is being sent that fails while any session is connected to this database.
  virtual void vacate_database(const std::string& dbname) = 0;
  // A statement that objection() has seen, and that changes settings or the transaction's state, is
  // not being executed straight after its Bind. It may run later, or never.
  virtual void on_out_of_order() = 0;
  // Subscribe the client to these channels for the time being, wait until the shared listener has
  // caught up, then call Link::listener_ready(). With `afresh`, drop what was gathered for
  // channels that the client does not have yet.
  virtual void sync_listener(std::span<const std::string> channels, bool afresh) = 0;
  // Why the statement may not run on this backend, if it may not. Only asked of a guarded link.
  [[nodiscard]] virtual std::optional<wire::Error> objection(const catalog::Verdict& verdict,
                                                             Arguments& arguments) = 0;

 protected:
  ~LinkHost() = default;
};

// One visit of a client to a backend: turns the client's messages into the server's and their
// ledger entries, passes on the replies, and afterwards finds out what the visit left.
// A visit ends when the server is idle with nothing outstanding; in session mode, never.
class Link final : public Audience {
 public:
  enum class Phase : std::uint8_t {
    kOver,
    kServing,
    kProbing,
    kWithholding,  // The last ReadyForQuery waits for the shared listener.
    kTerminated,   // The client has said goodbye; replies still drain.
    kFailed,       // Both connections must close; see failure().
  };
  struct Terms {
    bool guarded = false;   // Ask the host about each statement.
    bool lockstep = false;  // End the visit at the first chance, so that each is routed afresh.
  };

  explicit Link(Backend& backend) : backend_(backend) {}

  // The backend must be at rest. `first` may hold the verdict on the first text in the input.
  void begin(Client& client, Context& context, LinkHost& host, Terms terms, Classified first);
  // Forwards what it can from the front of `in`. Call it again after every hear().
  void feed(Buffer& in);
  [[nodiscard]] Result<void, Breakdown> hear(Buffer& in);
  void listener_ready();
  // Lets go of the client, and must come between any two visits. Unless the backend is then quiet,
  // it must be closed.
  void abandon();

  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] const wire::Error& failure() const { return failure_; }
  // After kFailed: a cancel or a timeout hit the prefix, so nothing of the client's has run, and
  // it has had no reply. Gives whether its request was sent up to the end.
  [[nodiscard]] std::optional<bool> interrupted() const;
  // The cancel that is on its way stands for the client's statement_timeout.
  void blame_timeout() { answer_.timed_out = true; }
  // How much input must be at hand for feed() to get further.
  [[nodiscard]] std::size_t wanted() const { return wanted_; }
  // Whether the server may be working on something of the client's.
  [[nodiscard]] bool running() const {
    return progress_.unanswered > 0 || (phase_ == Phase::kServing && !backend_.ledger.empty());
  }
  [[nodiscard]] bool owes_ready() const { return progress_.unanswered > 0; }
  // Whether a whole request is running that may commit a write with no more input.
  [[nodiscard]] bool may_commit() const {
    return progress_.may_commit && !backend_.ledger.open() && progress_.copy == Copy::kNone;
  }
  // Whether the client may have a portal to come back to.
  [[nodiscard]] bool may_have_portal() const { return progress_.may_have_portal; }
  // Whether the server awaits nothing but the client's next request.
  [[nodiscard]] bool quiet() const {
    return backend_.ledger.empty() && !backend_.ledger.open() && body_left_ == 0;
  }

  void on_rows(const Entry& entry, std::string_view bytes) override;
  void on_reply(const Entry* entry, const wire::Frame& reply) override;
  void on_fate(Entry& entry, Fate fate) override;

 private:
  // What became of the message at the front of the input.
  enum class Step : std::uint8_t { kForwarded, kDropped, kWait, kNeedWhole, kStop };
  enum class Copy : std::uint8_t {
    kNone,
    kAwaited,  // Nothing is sent until the server starts reading or has answered everything.
    kReading,
  };
  // What later messages must wait for.
  enum class Hold : std::uint8_t { kNone, kNextGroup, kNextMessage };
  enum class Listener : std::uint8_t { kUnasked, kAsked, kReady };
  enum class Check : std::uint8_t { kNone, kAwaited, kFailed };  // Of a statement's columns.

  // Each of these four is made afresh when what it describes ends.

  // The visit.
  struct Progress {
    bool started = false;  // The prefix, if any, is written.
    bool served = false;   // A message of the client's has been dealt with.
    bool prefix_pending = false;
    bool withheld = false;  // The last ReadyForQuery has yet to be written.
    bool listen_committed = false;
    bool shows_channels = false;  // The backend listens on the client's channels.
    bool may_commit = false;
    bool may_have_portal = false;
    bool awaits_execute = false;  // The last portal bound changes settings or the transaction.
    Hold hold = Hold::kNone;
    Copy copy = Copy::kNone;
    std::size_t groups = 0;
    std::size_t unanswered = 0;    // ReadyForQuery messages due to the client.
    std::size_t parked_syncs = 0;  // Sent during COPY, where the server would ignore them.
    std::size_t owed_syncs = 0;
    std::uint64_t prefix_end = 0;  // These two are counts of ledger entries.
    std::uint64_t flushed = 0;
  };
  // The message at the front of the input, which may have to wait more than once.
  struct Head {
    bool followed = false;  // More input lies behind it.
    bool vetted = false;    // The host has been asked about it.
    bool mirrored = false;  // The statements that it names are in place.
    Listener listener = Listener::kUnasked;
    Check check = Check::kNone;
  };
  // The replies up to the client's next ReadyForQuery.
  struct Answer {
    bool lone_read = false;  // They are to one inert read, so they can be withheld.
    bool muted = false;      // The client has had an error, and hears no more of them.
    bool timed_out = false;
    bool failed = false;
  };
  // What has been sent since the client's last Sync or simple query.
  struct Group {
    bool extended = false;  // The client has sent an extended-protocol message.
    bool bound = false;
    bool executed = false;  // Outside a transaction block.
    bool opens = false;     // It may leave a transaction open.
    bool closes = false;    // It has a COMMIT or ROLLBACK.
    bool writes = false;    // It has something other than a read that is seen through.
    bool stateful = false;
    bool unpredictable = false;
    int statements = 0;
    StatementRef unnamed;
  };

  [[nodiscard]] Scene scene() { return {*client_, backend_, *context_, traces_}; }
  [[nodiscard]] bool pooled() const { return client_->mode != Mode::kSession; }
  Step fail(wire::Error error);

  // link_input.cpp: framing, waiting and COPY.
  bool pass_whole(Buffer& in);
  std::size_t stream_body(std::string_view bytes);
  Step take(const wire::Frame& frame, std::string_view input);
  [[nodiscard]] bool must_wait(char type);
  void start(const wire::Frame& frame, std::string_view input);
  void write_deferred(const catalog::Verdict* first);
  Step take_during_copy(const wire::Frame& frame);
  Step take_while_skipping(const wire::Frame& frame);
  void flush_server();
  void end_if_only_prepared();

  // link_requests.cpp: one function for each message.
  Step take_query(const wire::Frame& frame);
  void send_query(std::string_view text, const VerdictRef& verdict);
  Step take_function_call(const wire::Frame& frame);
  Step take_parse(const wire::Frame& frame);
  Step take_bind(const wire::Frame& frame);
  Step take_describe(const wire::Frame& frame);
  Step take_execute(const wire::Frame& frame);
  Step take_close(const wire::Frame& frame);
  Step take_sync();
  Step forward(const wire::Frame& frame, Entry entry);
  [[nodiscard]] Entry simple_entry(Kind kind);
  void end_group();
  [[nodiscard]] const StatementRef* look_up(std::string_view name);
  [[nodiscard]] bool awaits_literal_settings(std::string_view text);
  void check_execute_order(bool in_order);
  std::optional<Step> place_target(const catalog::Verdict& verdict);
  std::optional<Step> place(const StatementRef& statement, std::string_view name,
                            std::string& placed);

  // link_admission.cpp: what must happen before a statement runs.
  std::optional<Step> admit(const catalog::Verdict& verdict, Arguments& arguments, bool simple);
  [[nodiscard]] std::optional<wire::Error> over_limit(const catalog::Verdict& verdict) const;
  bool listener_synced(const catalog::Verdict& verdict);
  std::optional<Step> await_check(bool unverified, bool simple);
  Step refuse(wire::Error error, bool simple);
  void note_statement(const catalog::Verdict& verdict, Arguments& arguments);
  void note_commands(const catalog::Verdict& verdict);

  // link.cpp: replies, and the end of the visit.
  void pass_on(const Entry& entry, const wire::Frame& reply);
  void pass_on_error(const Entry& entry, const wire::Frame& reply);
  void on_ready_for_client();
  void write_ready();
  void advance();
  [[nodiscard]] bool needs_probe();
  [[nodiscard]] bool needs_listener() const;
  void ask(bool again);
  void conclude();

  Backend& backend_;
  Client* client_ = nullptr;
  Context* context_ = nullptr;
  LinkHost* host_ = nullptr;
  Terms terms_;
  Phase phase_ = Phase::kOver;
  wire::Error failure_;

  Classified first_;
  Progress progress_;
  Head head_;
  Answer answer_;
  std::size_t wanted_ = 0;
  std::size_t body_left_ = 0;  // Of a message that is streaming through.
  bool dropping_body_ = false;
  Group group_;
  // The verdicts of portals whose Execute needs more than forwarding.
  VerdictRef unnamed_portal_;
  NameTable<VerdictRef> portals_;
  wire::Error refusal_;
  Traces traces_;
  Environment environment_;
  Script script_;
  Probe probe_;
  SequenceKeeper sequences_;
};

}  // namespace pgbraid::session
