#include "pgbraid/exec/listen_gate.h"

namespace pgbraid::exec {

using namespace session;

namespace {

bool commits_a_listen(const catalog::Verdict& verdict, const Visit& visit) {
  return !visit.effects.listened.empty() &&
         count_verbs(verdict, {sql::Verb::kCommit, sql::Verb::kChain}) > 0;
}

}  // namespace

std::optional<wire::Error> ListenGate::refuse(const catalog::Verdict& verdict,
                                              const Visit& visit) const {
  if ((verdict.effects & sql::effect::kReadsChannels) == 0 || !visit.client.listens() ||
      channels_shown_) {
    return std::nullopt;
  }
  visit.context.facts->reads_channels = true;
  return wire::Error{"40001",
                     "this transaction's server connection does not hold the session's channels",
                     "Try again: later transactions will."};
}

bool ListenGate::must_wait(const catalog::Verdict& verdict, const Visit& visit, RelayHost& host) {
  if (holds_message()) return awaits_listener();
  const std::vector<std::string> channels = listened_channels(verdict);
  if (channels.empty() && !commits_a_listen(verdict, visit)) return false;
  state_ = State::kAsked;
  host.sync_listener(channels, !committed_);
  return true;
}

void ListenGate::note_statement(const catalog::Verdict& verdict, const Visit& visit) {
  committed_ |= commits_a_listen(verdict, visit);
}

}  // namespace pgbraid::exec
