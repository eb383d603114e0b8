#include "pgbraid/exec/handover.h"

namespace pgbraid::exec {

using namespace session;

bool can_check_inside(const Visit& visit) {
  const ClientSession& client = visit.client;
  const Deferred* transaction = client.deferred();
  const auto is_plain = [](const Settings& settings) {
    return settings.environment(false) == Digest{};
  };
  return transaction != nullptr && !visit.backend.reuse.needs_scrub() &&
         !visit.backend.state.plans && is_plain(*client.settings) &&
         is_plain(*client.settings_in_force()) &&
         transaction->is_read_committed(
             is_read_committed(*client.settings, *visit.backend.defaults));
}

Tripwire::Reaction reaction_for(const request::Request& first, const ClientSession& client,
                                bool quick) {
  const sql::Verb verb =
      first.runs() && first.verdict() != nullptr ? sole_verb(*first.verdict()) : sql::Verb::kOther;
  if (client.status != wire::Status::kIdle) {
    if (verb != sql::Verb::kRead && verb != sql::Verb::kWrite) return Tripwire::Reaction::kFail;
    // A rollback must undo all that it does, but for a gap in the sequence of a column's default.
    const catalog::Verdict& verdict = *first.verdict();
    const bool undoable = verdict.kind == catalog::Class::kInert && verdict.analysis.effects == 0 &&
                          (verb == sql::Verb::kWrite || verdict.effects == 0);
    return undoable ? Tripwire::Reaction::kNone : Tripwire::Reaction::kFail;
  }
  if (verb == sql::Verb::kBegin) return Tripwire::Reaction::kNone;
  return quick && first.runs() && first.batchable() ? Tripwire::Reaction::kForbidWrites
                                                    : Tripwire::Reaction::kFail;
}

bool prepare_handover(Backend& backend, const ClientSession& client, const catalog::Verdict* first,
                      const Context& context) {
  if (!backend.tripwire.hand_over_to(client.id, context)) return false;
  // Any other visit is not worth the means to start it again.
  if (client.mode != Mode::kSession && client.status != wire::Status::kFailed &&
      (first == nullptr || (first->effects & sql::effect::kListen) == 0)) {
    return true;
  }
  backend.reuse.require_scrub();
  return false;
}

}  // namespace pgbraid::exec
