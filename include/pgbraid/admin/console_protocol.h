#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "pgbraid/admin/command.h"
#include "pgbraid/admin/table.h"
#include "pgbraid/base/buffer.h"
#include "pgbraid/base/result.h"
#include "pgbraid/runtime/control.h"
#include "pgbraid/wire/messages.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::admin {

// An error with the SQLSTATE that PgBouncer gives all of its own.
[[nodiscard]] tl::unexpected<wire::Error> refuse(std::string message, std::string hint = {});

// The protocol of one console connection, simple and extended, without I/O: bytes go in, and
// replies and commands to carry out come back.
class ConsoleProtocol {
 public:
  static constexpr std::size_t kMaxMessage = 16384;
  static constexpr std::size_t kMaxStatements = 1024;
  static constexpr std::size_t kMaxPortals = 16;

  enum class Step : std::uint8_t {
    kNeedMore,
    kHandled,
    kRun,    // Carry out command(), and call finish() before the next step().
    kLeave,  // The client sent Terminate.
    kClose,  // A protocol error: write what is in `out`, then close.
  };
  using Reply = Result<Table, wire::Error>;

  // Writes AuthenticationOk up to the first ReadyForQuery, unless the login is a resumed one.
  ConsoleProtocol(const runtime::ConsoleLogin& login, Buffer& out);

  // Handles at most one message, and removes it from the front of `in`.
  [[nodiscard]] Step step(std::string_view& in, Buffer& out);
  // Valid from kRun until finish(). The client's rights have been checked.
  [[nodiscard]] const ConsoleCommand& command() const { return running_->command; }
  void finish(Reply reply, Buffer& out);

  // Whether it has handled nothing since its last ReadyForQuery.
  [[nodiscard]] bool ready() const { return ready_; }
  [[nodiscard]] runtime::ConsoleState state() const;

 private:
  struct Portal {
    ConsoleCommand command;
    Formats formats = {};
    bool ran = false;  // A command runs once, however often its portal is executed.
    Table table = {};
    std::size_t next_row = 0;
  };
  enum class Mode : std::uint8_t {
    kSimple,    // Answering a Query.
    kExtended,  //
    kSkipping,  // An extended message failed: all up to Sync is ignored.
  };
  using Outcome = Result<Step, wire::Error>;

  Outcome dispatch(char type, wire::Reader& body, Buffer& out);
  Outcome on_query(wire::Reader& body, Buffer& out);
  Outcome on_parse(wire::Reader& body, Buffer& out);
  Outcome on_bind(wire::Reader& body, Buffer& out);
  Outcome on_describe(wire::Reader& body, Buffer& out);
  Outcome on_execute(wire::Reader& body, Buffer& out);
  Outcome on_close(wire::Reader& body, Buffer& out);
  Outcome run(Portal& portal, Buffer& out);
  void send_rows(Portal& portal, Buffer& out) const;
  void send_error(const wire::Error& error, Buffer& out);
  void send_ready(Buffer& out);

  engine::Rights rights_;
  Mode mode_ = Mode::kExtended;
  // This only sets the status in ReadyForQuery, for drivers that open a transaction. Commands take
  // effect at once, and an error aborts nothing.
  bool in_transaction_ = false;
  bool ready_ = true;
  absl::flat_hash_map<std::string, ConsoleCommand> statements_;
  absl::flat_hash_map<std::string, Portal> portals_;
  Portal* running_ = nullptr;  // Points into portals_, which does not change until finish().
  std::size_t row_limit_ = 0;  // Of the latest Execute; zero is none.
};

}  // namespace pgbraid::admin
