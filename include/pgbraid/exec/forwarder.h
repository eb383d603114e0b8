#pragma once

#include <optional>

#include "pgbraid/exec/portals.h"
#include "pgbraid/exec/sent_statements.h"
#include "pgbraid/exec/statement_placer.h"
#include "pgbraid/exec/type_gate.h"
#include "pgbraid/session/command_hooks.h"
#include "pgbraid/session/visit_tracker.h"

namespace pgbraid::exec {

// Turns each of a client's messages into the server's messages and their ledger entries. It has its
// StatementPlacer put prepared statements on the backend first.
//
// A message that gets Step::kWait is offered again later. So whatever is sent before a wait must be
// needed only once.
class Forwarder {
 public:
  // What became of the message.
  enum class Step : std::uint8_t { kForwarded, kDropped, kWait, kNeedWhole, kMalformed };

  Forwarder(session::Backend& backend, session::VisitTracker& tracker, SendGate& gate,
            ReplyFilter& filter, TypeGate& types)
      : backend_(backend), tracker_(tracker), gate_(gate), filter_(filter), types_(types) {}

  MessageGroup group;
  Portals portals;
  SentStatements sent;
  session::CommandHooks hooks;

  // `first` is the verdict on the text of the first message, if that is known.
  void begin(RelayHost& host, bool guarded, session::Classified first);
  void clear();
  // The backend has been made to listen on the client's channels for this visit.
  void note_channels_shown() { channels_shown_ = true; }

  // For a message that the gate has let through, while the server is skipping nothing.
  [[nodiscard]] Step forward(const wire::Frame& frame);
  void send_sync();
  // A group is about to end. If it has only parsed the unnamed statement, that is described.
  void describe_unbound(session::Receiver receiver) { placer_.describe_unbound(receiver); }
  // The message at the front of the input has been dealt with.
  void next_message() {
    front_ = {};
    checks_.items.clear();
    placer_.next_message();
  }

 private:
  // What has been done for the message at the front of the input.
  struct Front {
    session::Classified classified;  // Of its text.
    bool vetted = false;             // The host has been asked about it.
    bool checked = false;            // The check that goes ahead of it has been sent.
  };
  // Nothing means that the message may go on.
  using Obstacle = std::optional<Step>;

  Step take_query(const wire::Frame& frame);
  Step take_function_call(const wire::Frame& frame);
  Step take_parse(const wire::Frame& frame);
  Step take_bind(const wire::Frame& frame);
  Step take_describe(const wire::Frame& frame);
  Step take_execute(const wire::Frame& frame);
  Step take_close(const wire::Frame& frame);
  Step pass(const wire::Frame& frame, session::Entry entry);
  void send_query(std::string_view text);
  [[nodiscard]] session::Entry simple_entry(session::Kind kind);
  void end_group();

  Obstacle admit(const catalog::Verdict& verdict, std::string_view text,
                 session::Arguments& arguments, bool simple);
  Obstacle check_tenant_first(const catalog::Verdict& verdict, bool simple);
  Obstacle obstacle_of(Readiness readiness, bool simple = false);
  Obstacle obstacle_of(TypeGate::Status status, bool simple = false);
  // Gives what the server is to get in place of a look-up's text and of its Bind's values.
  Obstacle translate_bind(const wire::Frame& frame, session::Statement& statement,
                          std::string_view bound, std::optional<std::string>& text,
                          std::optional<std::string>& values);
  Step pass_parse(const wire::Frame& frame, const session::Parse& parse, session::Entry entry);
  [[nodiscard]] bool awaits_listener(const catalog::Verdict& verdict);
  [[nodiscard]] bool awaits_literal_settings(std::string_view text);
  Step refuse(wire::Error error, bool simple);

  void note_reliance(const catalog::Verdict& verdict);
  void note_statement(const catalog::Verdict& verdict, std::string_view text,
                      session::Arguments& arguments);
  void note_commands(const catalog::Verdict& verdict);
  void check_order(const catalog::Verdict* executed);

  [[nodiscard]] session::Visit visit() { return tracker_.visit(); }

  session::Backend& backend_;
  session::VisitTracker& tracker_;
  SendGate& gate_;
  ReplyFilter& filter_;
  TypeGate& types_;
  StatementPlacer placer_{backend_, tracker_, gate_, filter_, group};
  RelayHost* host_ = nullptr;
  Front front_;
  session::TenantChecks checks_;     // Those of that message that have yet to be sent.
  std::string check_after_execute_;  // A check of the tenant, for the portal that was last bound.
  bool guarded_ = false;
  bool channels_shown_ = false;
  bool listen_committed_ = false;  // A LISTEN of this visit has been followed by a COMMIT.
};

}  // namespace pgbraid::exec
