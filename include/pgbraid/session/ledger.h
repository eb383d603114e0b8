#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "pgbraid/session/statement.h"

namespace pgbraid::session {

// The messages that a server answers.
enum class Kind : std::uint8_t {
  kParse,
  kBind,
  kDescribeStatement,
  kDescribePortal,
  kExecute,
  kClose,
  kSync,
  kQuery,
  kFunctionCall,
};

enum class Receiver : std::uint8_t {
  kClient,         // The client asked for it, and gets every reply.
  kClientOnError,  // Sent for the client, which is told only of a failure.
  kPrefix,   // Part of the prefix. Its replies are dropped, and if it fails nothing may follow.
  kPooler,   // The pooler reads the replies.
  kDiscard,  // Even a failure is of no interest.
};

// What must be committed or undone once the entry's outcome is known.
enum class Purpose : std::uint8_t {
  kNone,
  kOwnParse,        // `tag` is the Own statement being prepared.
  kCloseCopy,       // `tag` is the copy being closed.
  kDescribe,        // Of `statement`. `tag` is the copy that this confirms, or 0.
  kNamedParse,      // `statement` is being prepared under its own name.
  kName,            // The client's table now has `statement` (or nothing) in place of `previous`.
  kUnnamed,         // `statement` (or nothing) becomes the client's unnamed statement.
  kCommandHooks,    // Each of its CommandComplete messages runs the next command hook.
  kRefusal,         // It is meant to fail; the client gets the pooler's error instead.
  kShowSetting,     // Its row is the value of the setting that LiteralSettings numbers `tag`.
  kTypesCheck,      // It shows that the types inferred for `statement` are those of its Parse.
  kSequences,       // It reads the session's sequence values.
  kTrial,           // A query that the server may refuse. Its error is the answer numbered `tag`.
  kParameterTypes,  // Its rows are the types of the parameters of `statement`.
  kTripwire,        // Its replies go to the backend's Tripwire first.
  kColumns,  // It describes the portal whose rows come next, for the translation of type ids.
  kPlan,     // Its row is the plan of a read that is to be cached.
  kRights,   // Its row is that of Own::kReadRights, for such a read.
  kEndPrefix,
};

enum class Outcome : std::uint8_t {
  kSucceeded,
  kFailed,
  kSkipped,       // The server ignored it after an earlier error.
  kChangedShape,  // A Describe that contradicts what the client was told.
};

struct Entry {
  Kind kind = Kind::kSync;
  Receiver receiver = Receiver::kDiscard;
  Purpose purpose = Purpose::kNone;
  std::uint32_t tag = 0;
  StatementRef statement;
  StatementRef previous;
};

// Whether the server answers the message with ReadyForQuery.
[[nodiscard]] inline bool ends_group(Kind kind) { return kind >= Kind::kSync; }

// One entry for each message sent that still awaits its answer, oldest first.
//
// Invariant: the head is the entry that the server's next reply belongs to. A reply that does not
// fit the head means that the two sides disagree, and the connection must be closed.
class Ledger {
 public:
  enum class Match : std::uint8_t { kPart, kLast, kError, kMismatch };

  [[nodiscard]] bool empty() const { return pushed_ == popped_; }
  [[nodiscard]] std::size_t size() const { return pushed_ - popped_; }
  // How many entries there have ever been.
  [[nodiscard]] std::uint64_t count() const { return pushed_; }
  [[nodiscard]] const Entry& head() const { return ring_[popped_ & (ring_.size() - 1)]; }

  // Precondition: while skipping(), only a Sync may be pushed.
  void push(Entry entry);
  Entry pop();
  // How a reply of this type relates to the head. kError is an ErrorResponse that ends the head.
  [[nodiscard]] Match match(char type) const;
  // After the head has failed: removes the entries that the server will ignore, newest first.
  void skip_to_sync(std::vector<Entry>& skipped);

  // The server is ignoring messages, and no Sync is on its way.
  [[nodiscard]] bool skipping() const { return skipping_; }
  // Extended-protocol messages have been sent that nothing has yet brought to ReadyForQuery.
  [[nodiscard]] bool open() const { return skipping_ || sealed_ != pushed_; }
  // Some ReadyForQuery is still due.
  [[nodiscard]] bool awaits_ready() const { return popped_ < sealed_; }
  // A change to prepared statements is unconfirmed, and messages sent now would run even if it
  // fails. They must not rely on it.
  [[nodiscard]] bool has_doubtful_changes() const { return popped_ < sealed_change_; }

 private:
  void grow();

  std::vector<Entry> ring_;  // Its size is a power of two.
  // Entries are numbered from 1 in the order they were pushed.
  std::uint64_t pushed_ = 0;
  std::uint64_t popped_ = 0;
  std::uint64_t sealed_ = 0;  // The last entry that ends a group.
  std::uint64_t last_change_ = 0;
  std::uint64_t sealed_change_ = 0;  // The last change before `sealed_`.
  bool skipping_ = false;
};

}  // namespace pgbraid::session
