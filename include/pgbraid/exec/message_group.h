#pragma once

#include <cstdint>

#include "pgbraid/session/statement.h"

namespace pgbraid::exec {

enum class Writes : std::uint8_t {
  kNothing,  // It is reads that run no code.
  kUnknown,  // It is reads of names that the catalog snapshot does not vouch for.
  kLikely,
};

// What a client has sent since its last Sync or simple query.
struct MessageGroup {
  bool extended = false;  // It has an extended-protocol message.
  bool bound = false;     // It has a Bind.
  bool executed = false;  // It has an Execute outside a transaction block.
  bool opens = false;     // It may leave a transaction open.
  bool closes = false;    // It has a COMMIT or ROLLBACK.
  Writes writes = Writes::kNothing;
  bool stateful = false;  // It has a statement of catalog::Class::kStateful.
  // Its messages do not show whether the server will be idle after them.
  bool unpredictable = false;
  bool ended = false;  // Its Sync or simple query has been sent.
  int statements = 0;
  Digest shape;  // These two are as in request::Completion.
  bool batchable = true;
  session::StatementRef unnamed;  // The unnamed statement, if this group has parsed it.
  bool unnamed_described = false;

  // A statement is being executed. Returns whether it starts a COPY from the client.
  [[nodiscard]] bool add(const catalog::Verdict& verdict);
};

// Whether it is a read or a write that has none of the effects which the pooler follows.
[[nodiscard]] bool is_ordinary(const catalog::Verdict& verdict);
[[nodiscard]] Writes writes_of(const catalog::Verdict& verdict);

}  // namespace pgbraid::exec
