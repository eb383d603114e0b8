#include "pgbraid/exec/send_gate.h"

#include "pgbraid/wire/writer.h"

namespace pgbraid::exec {
namespace {

// Past this many unanswered messages, the client's input waits for the server to catch up.
constexpr std::size_t kMostEntries = 8192;

}  // namespace

bool SendGate::must_wait(char type, const session::Ledger& ledger, bool after_extended) {
  if (ledger.empty()) {
    hold_ = Hold::kNone;
    copy.on_all_answered();
    return false;
  }
  // If the prefix fails it leaves an aborted block. A ROLLBACK behind the client's first Sync would
  // end that block, and what follows would run under the last client's settings.
  if (prefix_pending_ && ledger.awaits_ready()) return true;
  // The server skips a simple query that follows a failed extended-protocol message.
  if (after_extended && (type == wire::front::kQuery || type == wire::front::kFunctionCall))
    return true;
  return copy.state() == CopyIn::State::kAwaited || column_check != ColumnCheck::kNone ||
         ledger.size() >= kMostEntries || hold_ == Hold::kNextGroup ||
         (hold_ == Hold::kNextMessage && type != wire::front::kSync);
}

// The server keeps its replies to extended-protocol messages until it gets a Flush or a Sync.
void SendGate::ask_for_replies(session::Backend& backend) {
  const session::Ledger& ledger = backend.ledger;
  if (ledger.empty() || !ledger.open() || std::exchange(flushed_, ledger.count()) == ledger.count())
    return;
  wire::write_empty(backend.outbox, wire::front::kFlush);
}

}  // namespace pgbraid::exec
