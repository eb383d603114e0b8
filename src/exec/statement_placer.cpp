#include "pgbraid/exec/statement_placer.h"

#include "pgbraid/session/command_hooks.h"
#include "pgbraid/session/statement_names.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::exec {

using namespace session;
using ColumnCheck = SendGate::ColumnCheck;

void StatementPlacer::describe_unbound(Receiver receiver) {
  if (!group_.unnamed || group_.bound || group_.unnamed_described || !visit().pooled() ||
      backend_.ledger.skipping() || group_.unnamed->text.find('$') == std::string::npos) {
    return;
  }
  backend_.describe(group_.unnamed, "", receiver);
}

void StatementPlacer::settle_parameter_types(const StatementRef& statement,
                                             std::string_view bound) {
  if (statement == group_.unnamed) {
    if (Arguments(bound, statement->types).has_untyped_binary() &&
        !std::exchange(group_.unnamed_described, true))
      backend_.describe(statement, "", Receiver::kClientOnError);
    return;
  }
  const std::optional<UnseenParse>& unseen = statement->unseen;
  if (!unseen || unseen->horizon.database != backend_.database ||
      !backend_.defaults->support().has(Feature::kLocks, Feature::kCatalog) ||
      !Arguments(bound, unseen->declared_types).has_untyped_binary()) {
    return;
  }
  // A Parse takes the locks by which the check finds the statement's relations.
  const std::uint32_t id = backend_.copies.fresh_id();
  wire::write_parse(backend_.outbox, copy_name(id), statement->text,
                    backend_.parameter_types(*statement));
  backend_.ledger.push({Kind::kParse, Receiver::kClientOnError});
  backend_.close_statement(
      copy_name(id),
      {.receiver = Receiver::kClientOnError, .purpose = Purpose::kCloseCopy, .tag = id});
  backend_.run_once(parameter_types_check(statement->text, statement->dialect, unseen->horizon.xid),
                    {.receiver = Receiver::kClientOnError,
                     .purpose = Purpose::kTypesCheck,
                     .statement = statement});
}

Readiness StatementPlacer::place_named_in_sql(const catalog::Verdict& verdict, bool simple) {
  using sql::Verb;
  if (count_verbs(verdict, {Verb::kExecute, Verb::kPrepare, Verb::kDeallocate}) == 0)
    return Readiness::kReady;
  const Ledger& ledger = backend_.ledger;
  if (ledger.has_doubtful_changes()) return Readiness::kWait;
  // What is placed ahead of a simple query gets its own Sync in two cases. A Parse takes the
  // snapshot that BEGIN ISOLATION LEVEL must precede; and outside a block, PostgreSQL 18 leaves the
  // transaction of an Execute open.
  const bool executes = simple && executes_under_other_settings(visit(), verdict);
  if (executes && ledger.awaits_ready()) return Readiness::kWait;
  const bool apart = simple && group_.statements == 0 &&
                     (verdict.analysis.commands.front().verb == Verb::kBegin ||
                      (executes && backend_.status == wire::Status::kIdle && !group_.opens));
  if (!placed_) {
    const bool unverified =
        gate_.column_check != ColumnCheck::kFailed && place_executed(visit(), verdict);
    if (const Readiness readiness = await_column_check(unverified); readiness != Readiness::kReady)
      return readiness;
    mirror_named(visit(), verdict);
    tracker_.give_sequence_values_to_executed(verdict);
    placed_ = true;
  }
  if (apart && ledger.open()) {
    if (!ledger.empty()) return Readiness::kWait;
    backend_.sync(Receiver::kDiscard);
  }
  return Readiness::kReady;
}

Readiness StatementPlacer::place_target(const catalog::Verdict& verdict) {
  if (sole_verb(verdict) != sql::Verb::kExecute || !visit().pooled()) return Readiness::kReady;
  if (backend_.ledger.has_doubtful_changes()) return Readiness::kWait;
  return await_column_check(place_executed(visit(), verdict));
}

Readiness StatementPlacer::place(const StatementRef& statement, std::string_view name,
                                 std::string& placed) {
  placed = name;
  if (!visit().pooled() || (statement && statement == group_.unnamed)) return Readiness::kReady;
  if (gate_.column_check == ColumnCheck::kFailed) return await_column_check(false);
  if (!statement) {
    mirror_existence(visit(), name);
    return Readiness::kReady;
  }
  const catalog::Verdict& verdict = visit().context.classify(*statement);
  // It may be parsed under its old settings, and the present ones must be known to put them back.
  if (awaits_literal_settings(statement->text)) return Readiness::kWait;
  Placed where = place_statement(visit(), statement, tracker_.environment_for(verdict));
  placed = std::move(where.name);
  return await_column_check(where.unverified && !filter_.can_retract());
}

Readiness StatementPlacer::await_column_check(bool unverified) {
  if (std::exchange(gate_.column_check, ColumnCheck::kNone) == ColumnCheck::kFailed)
    return Readiness::kColumnsChanged;
  if (!unverified) return Readiness::kReady;
  gate_.column_check = ColumnCheck::kAwaited;
  return Readiness::kWait;
}

const StatementRef* StatementPlacer::look_up(std::string_view name) {
  if (name.empty() && group_.unnamed) return &group_.unnamed;
  const Ledger& ledger = backend_.ledger;
  if (name.empty() ? ledger.awaits_ready() : ledger.has_doubtful_changes()) return nullptr;
  return &visit().client.statement(name);
}

bool StatementPlacer::awaits_literal_settings(std::string_view text) {
  LiteralSettings& settings = visit().effects.literal_settings;
  if (!settings.hold_up(text) || !backend_.defaults->support().has(Feature::kOwnSql)) return false;
  // A ReadyForQuery that is due brings the values with it.
  if (!backend_.ledger.awaits_ready()) settings.ask(backend_);
  return true;
}

}  // namespace pgbraid::exec
