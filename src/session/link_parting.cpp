// The part of Link that ends a visit one round trip early, when the transaction has only read.
//
// The end of such a transaction cannot fail, and makes nothing last. So it goes to the server in
// one write with the next user's request, and the lobby answers it as it would a deferred one's.

#include "pgbraid/session/link.h"
#include "pgbraid/session/lobby.h"

namespace pgbraid::session {

// Only under SERIALIZABLE can reads make a COMMIT fail.
void Link::note_for_parting(const catalog::Verdict& verdict) {
  const bool begins = sole_verb(verdict) == sql::Verb::kBegin;
  if (begins) note_modes(verdict.analysis.commands.front().modes);
  progress_.only_read &= begins || verdict.batchable;
}

void Link::note_for_parting(const Deferred& deferred) {
  note_modes(deferred.begin);
  for (const Setting& local : deferred.locals)
    progress_.only_read &= local.name == kSearchPath || context_->is_placeholder(local.name);
}

void Link::note_modes(std::string_view modes) {
  progress_.only_read &= modes.find("SERIALIZABLE") == std::string_view::npos;
}

// `input` starts with the client's next request.
bool Link::part_early(std::string_view input) {
  if (!hurried_ || !progress_.only_read || backend_.status != wire::Status::kInTransaction ||
      !quiet() || client_->mode != Mode::kTransaction || client_->pins != 0 || client_->listens()) {
    return false;
  }
  const Request request = read_request(input);
  const catalog::Verdict* verdict =
      request.runs() ? classify(request, first_, *client_, *context_) : nullptr;
  if (verdict == nullptr || !answers_as_end(request, *verdict) || needs_probe() ||
      !starts_read_committed(*client_->settings, *backend_.defaults)) {
    return false;
  }
  backend_.owe_end(sole_verb(*verdict) == sql::Verb::kCommit ? Own::kCommit : Own::kRollback);
  context_->counters->add(stats::Count::kEarlyEnds);
  conclude();
  return true;
}

}  // namespace pgbraid::session
