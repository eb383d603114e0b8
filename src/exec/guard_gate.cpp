#include "pgbraid/exec/guard_gate.h"

namespace pgbraid::exec {

using namespace session;

void GuardGate::end() {
  host_ = nullptr;
  check_after_execute_.clear();
  next_message();
}

GuardGate::Status GuardGate::admit(const catalog::Verdict& verdict, std::string_view text,
                                   Arguments& arguments, bool simple) {
  if (vetted_) return check_ahead(verdict, simple);
  if (host_->defers_objection(verdict)) return Status::kWait;
  vetted_ = true;
  if (auto objection = host_->objection(verdict, text, arguments)) {
    error_ = std::move(*objection);
    return Status::kRefused;
  }
  for (const Setting& setting : host_->take_settings(verdict)) {
    tracker_.visit().backend.set_privately(setting, true, Receiver::kClientOnError);
    tracker_.note_deferred_local(setting.name, setting.value.value_or(""));
  }
  checks_ = host_->take_checks();
  if (!checks_.items.empty()) filter_.set_tenant_failure(checks_.failure);
  return check_ahead(verdict, simple);
}

// Sends the check that goes ahead of the statement's first command, if it has one.
GuardGate::Status GuardGate::check_ahead(const catalog::Verdict& verdict, bool simple) {
  Backend& backend = tracker_.visit().backend;
  auto& checks = checks_.items;
  if (!checks.empty() && checks.front().position == 0) {
    if (backend.ledger.awaits_ready()) return Status::kWait;
    backend.run_once(checks.front().sql, {.receiver = Receiver::kClientOnError});
    checks.erase(checks.begin());
    checked_ = true;
  }
  // Outside a block the check gets a transaction of its own, as VACUUM and a CALL that commits must
  // start theirs, and PostgreSQL 18 leaves that of an Execute open behind a simple query.
  if (!checked_ || backend.status != wire::Status::kIdle || group_.opens || group_.statements > 0 ||
      group_.bound || (!simple && sole_verb(verdict) != sql::Verb::kOther)) {
    return Status::kPassed;
  }
  if (!backend.ledger.empty()) return Status::kWait;
  checked_ = false;
  backend.sync(Receiver::kDiscard);
  return Status::kPassed;
}

void GuardGate::on_bind() {
  if (!checks_.items.empty()) check_after_execute_ = checks_.items.back().sql;
}

void GuardGate::after_execute() {
  if (check_after_execute_.empty()) return;
  tracker_.visit().backend.run_once(std::exchange(check_after_execute_, {}),
                                    {.receiver = Receiver::kClientOnError});
}

}  // namespace pgbraid::exec
