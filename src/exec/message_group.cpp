#include "pgbraid/exec/message_group.h"

#include "pgbraid/request/request.h"

namespace pgbraid::exec {

using session::sole_verb;

bool is_ordinary(const catalog::Verdict& verdict) {
  const sql::Verb verb = sole_verb(verdict);
  return verdict.effects == 0 && (verb == sql::Verb::kRead || verb == sql::Verb::kWrite);
}

Writes writes_of(const catalog::Verdict& verdict) {
  if (sole_verb(verdict) != sql::Verb::kRead) return Writes::kLikely;
  if (verdict.kind == catalog::Class::kUnknown) return Writes::kUnknown;
  return verdict.runs_code || verdict.changes_rows ? Writes::kLikely : Writes::kNothing;
}

bool MessageGroup::add(const catalog::Verdict& verdict) {
  using sql::Verb;
  shape = request::extend_shape(shape, verdict.shape);
  batchable = batchable && verdict.batchable;
  bool copies_in = false;
  for (const sql::Command& command : verdict.analysis.commands) {
    ++statements;
    opens |= command.verb == Verb::kBegin || command.verb == Verb::kChain;
    closes |= command.verb == Verb::kCommit || command.verb == Verb::kRollback;
    copies_in |= command.verb == Verb::kCopyIn;
  }
  return copies_in;
}

}  // namespace pgbraid::exec
