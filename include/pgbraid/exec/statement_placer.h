#pragma once

#include "pgbraid/exec/message_group.h"
#include "pgbraid/exec/reply_filter.h"
#include "pgbraid/exec/send_gate.h"
#include "pgbraid/session/visit_tracker.h"

namespace pgbraid::exec {

// Whether a message that needs a prepared statement may be sent.
enum class Readiness : std::uint8_t {
  kReady,
  kWait,            // Ask again after the server's next replies.
  kColumnsChanged,  // The statement now has other columns than the client knows of, and must fail.
};

// Puts a client's prepared statements on the backend, ahead of the messages that use them, and sees
// to it that they mean there what they meant when the client prepared them.
class StatementPlacer {
 public:
  StatementPlacer(session::Backend& backend, session::VisitTracker& tracker, SendGate& gate,
                  const ReplyFilter& filter, MessageGroup& group)
      : backend_(backend), tracker_(tracker), gate_(gate), filter_(filter), group_(group) {}

  // The message at the front of the input has been dealt with.
  void next_message() { placed_ = false; }

  // The statement that the name will stand for when the server gets there; null if that depends on
  // replies that have yet to come.
  [[nodiscard]] const session::StatementRef* look_up(std::string_view name);
  // Whether the text must wait until the settings under which the server will read it are known.
  [[nodiscard]] bool awaits_literal_settings(std::string_view text);

  // Places the statement of a Bind or Describe, and sets `placed` to its name on the backend.
  [[nodiscard]] Readiness place(const session::StatementRef& statement, std::string_view name,
                                std::string& placed);
  // Places the statements that the text prepares, executes or deallocates, under their own names.
  // `simple` says that a ReadyForQuery follows the text without a Sync.
  [[nodiscard]] Readiness place_named_in_sql(const catalog::Verdict& verdict, bool simple);
  // Places the statement that an EXECUTE names, from which it takes its columns when it is parsed
  // or described.
  [[nodiscard]] Readiness place_target(const catalog::Verdict& verdict);

  // Call it for a Bind of a statement that has been placed. It makes sure of the
  // parameters' types, as a value in binary could be taken for one of another type.
  void settle_parameter_types(const session::StatementRef& statement, std::string_view bound);
  // A group is about to end. If it has only parsed the unnamed statement, that is described: its
  // client may bind it on another backend, after a migration that would give it other types.
  void describe_unbound(session::Receiver receiver);

 private:
  [[nodiscard]] Readiness await_column_check(bool unverified);
  [[nodiscard]] session::Visit visit() { return tracker_.visit(); }

  session::Backend& backend_;
  session::VisitTracker& tracker_;
  SendGate& gate_;
  const ReplyFilter& filter_;
  MessageGroup& group_;
  bool placed_ = false;  // place_named_in_sql() has done its work for the present message.
};

}  // namespace pgbraid::exec
