#pragma once

#include <optional>

#include "pgbraid/exec/guard_gate.h"
#include "pgbraid/exec/listen_gate.h"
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
  ListenGate listens;
  Portals portals;
  SentStatements sent;
  session::CommandHooks hooks;

  // `first` is the verdict on the text of the first message, if that is known.
  void begin(RelayHost& host, bool guarded, session::Classified first);
  void clear();

  // For a message that the gate has let through, while the server is skipping nothing.
  [[nodiscard]] Step forward(const wire::Frame& frame);
  void send_sync();
  // A group is about to end. If it has only parsed the unnamed statement, that is described.
  void describe_unbound(session::Receiver receiver) { placer_.describe_unbound(receiver); }
  // The message at the front of the input has been dealt with.
  void next_message() {
    front_ = {};
    guard_.next_message();
    listens.next_message();
    placer_.next_message();
  }

 private:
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
  Obstacle obstacle_of(Readiness readiness, bool simple = false);
  Obstacle obstacle_of(TypeGate::Status status, bool simple = false);
  // Gives what the server is to get in place of a look-up's text and of its Bind's values.
  Obstacle translate_bind(const wire::Frame& frame, session::Statement& statement,
                          std::string_view bound, std::optional<std::string>& text,
                          std::optional<std::string>& values);
  Step pass_parse(const wire::Frame& frame, const session::Parse& parse, session::Entry entry);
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
  GuardGate guard_{tracker_, filter_, group};
  RelayHost* host_ = nullptr;
  session::Classified front_;  // Of the text of the message at the front of the input.
};

}  // namespace pgbraid::exec
