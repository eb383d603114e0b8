#include "pgbraid/exec/visit_opening.h"

#include "pgbraid/session/prefix.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::exec {

using namespace session;

namespace {

bool is_whole_visit(const request::Request& first, const ClientSession& client) {
  const catalog::Verdict* sole = first.verdict();
  return sole != nullptr && client.status == wire::Status::kIdle &&
         sole->analysis.commands.size() == 1 && sole_verb(*sole) != sql::Verb::kBegin;
}

}  // namespace

VisitOpening::VisitOpening(const request::Request& first, const ClientSession& client, bool quick)
    : verdict_(first.first_verdict()),
      runs_(first.runs()),
      lone_(is_whole_visit(first, client)),
      reaction_(reaction_for(first, client, quick)) {}

bool VisitOpening::needs_channels(const Visit& visit) const {
  if (!visit.pooled() || !visit.client.listens()) return false;
  return (verdict_ != nullptr && (verdict_->effects & sql::effect::kReadsChannels) != 0) ||
         (!lone_ && visit.context.facts->reads_channels);
}

VisitOpening::Written VisitOpening::write(VisitTracker& tracker, SendGate& gate,
                                          Handover& handover) const {
  const Visit visit = tracker.visit();
  const auto [client, backend, context, effects] = visit;
  Written written{.shows_channels = needs_channels(visit),
                  .opens_transaction = client.status != wire::Status::kIdle};
  if (written.shows_channels) effects.flags |= sql::effect::kListen;  // The probe then unlistens.
  PrefixTarget target{client.settings,
                      {client.id, ++client.visits},
                      &client,
                      SequenceKeeper::discards_first(visit, verdict_, lone_),
                      written.shows_channels};
  const bool checks = prepare_handover(backend, client, verdict_, context);
  written.checks_inside =
      checks && reaction_ == Tripwire::Reaction::kNone && can_check_inside(visit);
  if (checks && !written.checks_inside) target.check = reaction_;
  const bool has_prefix = write_prefix(backend, target, context);
  gate.begin(has_prefix || written.checks_inside, backend.ledger);
  if (written.checks_inside ||
      (target.check && backend.tripwire.answer() == Tripwire::Answer::kAwaited)) {
    handover.begin();
  }

  // In session mode the client must find no statement but its own. Another pooler's console has
  // none, and rejects Close.
  if (!visit.pooled() && backend.defaults->support().has(Feature::kOwnSql)) {
    backend.close_statement("", {.receiver = Receiver::kClientOnError});
    backend.close_pooler_statements(Receiver::kClientOnError);
  }
  if (!written.opens_transaction) return written;
  replay_transaction(tracker, handover);
  if (written.checks_inside) backend.tripwire.check(reaction_, *client.settings, context);
  if (!runs_) {  // Otherwise the client could find the unnamed portal that this has used.
    wire::write_close(backend.outbox, wire::ObjectKind::kPortal, "");
    backend.ledger.push({Kind::kClose, Receiver::kClientOnError});
  }
  return written;
}

void VisitOpening::replay_transaction(VisitTracker& tracker, Handover& handover) const {
  const Visit visit = tracker.visit();
  Deferred& deferred = visit.client.ensure_extras().deferred;
  const sql::Verb next = verdict_ == nullptr ? sql::Verb::kOther : sole_verb(*verdict_);
  write_deferred(
      visit.backend, deferred, visit.client.status == wire::Status::kFailed,
      next == sql::Verb::kRead || next == sql::Verb::kWrite || next == sql::Verb::kSetConfig);
  for (const Setting& local : deferred.locals())
    tracker.note_deferred_local(local.name, local.value.value_or(""));
  handover.keep_transaction(deferred);
}

void restore_seal(const Visit& visit) {
  constexpr sql::Effects kAssigns = sql::effect::kSettings | sql::effect::kAnySetting;
  const std::string& seal = visit.client.grant->seal;
  SettingsRef& held = visit.backend.state.settings;
  if (visit.pooled() || seal.empty() || !visit.backend.at_rest() ||
      (!visit.effects.has(kAssigns) && held->value(kSealSetting) == seal)) {
    return;
  }
  visit.effects.flags &= ~kAssigns;
  const Setting setting{std::string(kSealSetting), seal};
  held = held->with({&setting, 1});
  visit.backend.set_privately(setting, false, Receiver::kDiscard);
  visit.backend.sync(Receiver::kDiscard);
}

}  // namespace pgbraid::exec
