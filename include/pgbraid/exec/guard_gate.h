#pragma once

#include <string>

#include "pgbraid/exec/message_group.h"
#include "pgbraid/exec/relay_host.h"
#include "pgbraid/exec/reply_filter.h"
#include "pgbraid/session/visit_tracker.h"

namespace pgbraid::exec {

// Asks the host's tenant guard about each statement of a guarded visit, and sends the settings and
// the checks that the guard wants around it.
class GuardGate {
 public:
  enum class Status : std::uint8_t { kPassed, kWait, kRefused };

  GuardGate(session::VisitTracker& tracker, ReplyFilter& filter, const MessageGroup& group)
      : tracker_(tracker), filter_(filter), group_(group) {}

  void begin(RelayHost& host) { host_ = &host; }
  void end();
  [[nodiscard]] bool active() const { return host_ != nullptr; }
  // The message at the front of the input has been dealt with.
  void next_message() {
    vetted_ = checked_ = false;
    checks_.items.clear();
  }

  // Call it at a statement's Query or Bind, and again after kWait. `simple` says that a
  // ReadyForQuery follows the statement without a Sync.
  [[nodiscard]] Status admit(const catalog::Verdict& verdict, std::string_view text,
                             session::Arguments& arguments, bool simple);
  // After kRefused.
  [[nodiscard]] const wire::Error& error() const { return error_; }
  // The checks that belong behind the commands of the statement that has just passed.
  [[nodiscard]] const session::TenantChecks& later_checks() const { return checks_; }

  // For a statement that is bound, the last such check waits for its Execute.
  void on_bind();
  void after_execute();

 private:
  [[nodiscard]] Status check_ahead(const catalog::Verdict& verdict, bool simple);

  session::VisitTracker& tracker_;
  ReplyFilter& filter_;
  const MessageGroup& group_;
  RelayHost* host_ = nullptr;  // Null unless the visit is guarded.
  wire::Error error_;
  std::string check_after_execute_;

  // These concern the message at the front of the input.
  session::TenantChecks checks_;  // Those that have yet to be sent.
  bool vetted_ = false;           // The host has been asked about it.
  bool checked_ = false;          // The check that goes ahead of it has been sent.
};

}  // namespace pgbraid::exec
