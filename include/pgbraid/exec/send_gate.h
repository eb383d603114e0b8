#pragma once

#include "pgbraid/exec/copy_in.h"
#include "pgbraid/session/backend.h"

namespace pgbraid::exec {

// Says whether a client's next message may be sent to the server yet. Wherever its meaning would
// depend on a reply that has not come, the message waits for that reply; nothing is guessed.
//
// A group is the messages up to and including a Sync or a simple query.
class SendGate {
 public:
  // What must wait until everything sent so far has been answered.
  enum class Hold : std::uint8_t { kNone, kNextGroup, kNextMessage };
  // The progress of comparing a statement that was parsed again with what its client was told.
  enum class ColumnCheck : std::uint8_t { kNone, kAwaited, kFailed };

  CopyIn copy;
  ColumnCheck column_check = ColumnCheck::kNone;  // Of the message at the front of the input.

  // `after_extended` says that the client has sent an extended-protocol message in this group.
  [[nodiscard]] bool must_wait(char type, const session::Ledger& ledger, bool after_extended);
  // Makes the server send the replies that a message is waiting for.
  void ask_for_replies(session::Backend& backend);
  // The message at the front has been dealt with.
  void next_message() { column_check = ColumnCheck::kNone; }

  void hold(Hold what) { hold_ = what; }
  // A group has been sent. With `hold_next`, the next one waits for its replies.
  void end_group(bool hold_next) {
    if (hold_next || hold_ == Hold::kNextMessage) hold_ = Hold::kNextGroup;
  }
  void end_copy_data() {
    copy.await_server();
    flushed_ = 0;
  }

  // The prefix, if there was anything to write, is all that the ledger holds.
  void begin(bool has_prefix, const session::Ledger& ledger) {
    prefix_pending_ = has_prefix;
    prefix_end_ = ledger.count();
  }
  void on_prefix_committed() { prefix_pending_ = false; }
  [[nodiscard]] bool prefix_pending() const { return prefix_pending_; }
  [[nodiscard]] bool sent_only_prefix(const session::Ledger& ledger) const {
    return ledger.count() == prefix_end_;
  }

 private:
  Hold hold_ = Hold::kNone;
  bool prefix_pending_ = false;
  // Both are values of Ledger::count().
  std::uint64_t prefix_end_ = 0;
  std::uint64_t flushed_ = 0;
};

}  // namespace pgbraid::exec
