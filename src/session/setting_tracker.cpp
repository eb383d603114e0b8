#include "pgbraid/session/setting_tracker.h"

#include <algorithm>

namespace pgbraid::session {
namespace {

constexpr std::size_t kMostSavepointNames = 32;

}  // namespace

void SettingTracker::Value::cover(const Value& other) {
  doubted |= other.doubted;
  if (text == other.text) return;
  doubted = true;
  const auto may_be_none = [](std::string_view one) { return one.empty() || one == kUnknown; };
  text = may_be_none(text) || may_be_none(other.text) ? kUnknown : kComputed;
}

bool SettingTracker::cleared_by(std::string_view other) const {
  return name_ == kRole && lower_case(other) == kSessionAuthorization;
}

void SettingTracker::read_state(std::string_view name, const ClientSession& client) {
  name_ = name;
  startup_ = client.baseline->value(name).value_or("");
  settle({std::string(client.settings->value(name).value_or(""))});
  aborted_ = client.status == wire::Status::kFailed;
  if (client.status == wire::Status::kIdle || !client.extras) return;
  const Deferred& transaction = client.extras->deferred;
  for (std::size_t done = 0;; ++done) {
    for (const Deferred::Savepoint& savepoint : transaction.savepoints()) {
      if (savepoint.locals == done) add_savepoint(savepoint.name);
    }
    if (done == transaction.locals().size()) break;
    const Setting& local = transaction.locals()[done];
    if (local.name == name_) assign(local.value ? std::string_view(*local.value) : "", true);
    if (cleared_by(local.name)) assign("", true);
  }
}

// No transaction is open, and this is the session's value. It may point into one of the members.
void SettingTracker::settle(const Value& value) {
  untouched_ = true;
  any_value_ = value;
  now_.current = now_.after_commit = after_rollback_ = any_rollback_ = any_value_;
  savepoints_.clear();
}

bool SettingTracker::assign(std::string_view value, bool local) {
  return assign(Value{std::string(value), !is_known(value)}, local);
}

bool SettingTracker::assign(const Value& value, bool local) {
  const bool changes = now_.current.text != value.text || !is_known(value.text);
  untouched_ = false;
  now_.current = value;
  if (!local) now_.after_commit = value;
  any_value_.cover(value);
  return changes;
}

// The savepoints stay, as the statement may be skipped.
bool SettingTracker::end_transaction(sql::Verb verb) {
  const bool may_commit = !std::exchange(aborted_, false) && verb != sql::Verb::kRollback;
  // The verb does not say which ending AND CHAIN follows.
  if (may_commit && verb == sql::Verb::kChain) now_.after_commit.cover(after_rollback_);
  if (may_commit) after_rollback_ = now_.after_commit;
  any_rollback_.cover(after_rollback_);
  return assign(after_rollback_, false);
}

SettingTracker::Savepoint* SettingTracker::find_savepoint(const std::string& name) {
  const auto found = std::ranges::find(savepoints_, name, &Savepoint::name);
  if (found != savepoints_.end()) return &*found;
  return savepoints_.size() == kMostSavepointNames ? &savepoints_.back() : nullptr;
}

void SettingTracker::add_savepoint(const std::string& name) {
  Savepoint* known = find_savepoint(name);
  if (known == nullptr) return savepoints_.push_back({name, now_});
  known->values.current.cover(now_.current);
  known->values.after_commit.cover(now_.after_commit);
}

bool SettingTracker::roll_back_to(const std::string& name) {
  aborted_ = false;
  const Savepoint* savepoint = find_savepoint(name);
  const Values restored = savepoint != nullptr ? savepoint->values : Values{any_value_, any_value_};
  now_.after_commit = restored.after_commit;
  return assign(restored.current, true);
}

bool SettingTracker::apply(const sql::Command& command, Arguments& arguments) {
  using sql::Verb;
  const Verb verb = command.verb;
  if (verb == Verb::kSavepoint) add_savepoint(command.name);
  if (verb == Verb::kRollbackTo) return roll_back_to(command.name);
  if (sql::may_undo_settings(verb)) return end_transaction(verb);
  if (verb == Verb::kDiscardAll) {  // It commits at once, so a later error does not undo it.
    after_rollback_.cover({startup_});
    any_rollback_.cover({startup_});
  }
  if (verb == Verb::kDiscardAll || (verb == Verb::kResetAll && !is_identity(name_)))
    return assign(startup_, false);

  bool changed = false;
  for (const sql::Assignment& assignment : command.assignments) {
    const auto name = arguments.resolve(assignment.name);
    const auto computed = [&] { return assign(kComputed, assignment.local); };
    if (!name.literal()) return computed();
    if (cleared_by(name.text)) {
      // Versions differ on whether a RESET brings back the role of the startup packet.
      const bool sure = verb == Verb::kSet &&
                        (assignment.value.kind == sql::Operand::Kind::kLiteral || startup_.empty());
      changed |= assign(sure ? "" : kUnknown, assignment.local);
    }
    if (name.text != name_ && (name.text.size() != name_.size() || lower_case(name.text) != name_))
      continue;
    const auto value = arguments.resolve(assignment.value);
    // Inside a larger statement, some rows may be read before the call is made, if it ever is.
    const bool sure = verb == Verb::kSet || verb == Verb::kSetConfig ||
                      (value.literal() && value.text == now_.current.text && confirmed());
    if (!sure) {
      const Values before = now_;
      computed();
      now_.current.cover(before.current);
      now_.after_commit.cover(before.after_commit);
      return true;
    }
    if (value.kind == sql::Operand::Kind::kUnknown) return computed();
    const Value after_commit = now_.after_commit;
    changed |= assign(value.literal() ? value.text : startup_, assignment.local);
    if (assignment.may_be_local) now_.after_commit.cover(after_commit);
  }
  return changed;
}

bool SettingTracker::apply_reached(const catalog::Verdict& verdict) {
  const auto tracked = [this](const std::string& name) {
    return name == name_ || cleared_by(name);
  };
  return (verdict.reaches_hidden_setting ||
          std::ranges::any_of(verdict.reached_settings, tracked)) &&
         apply_unseen();
}

bool SettingTracker::apply_unseen() {
  doubt();
  return assign(kComputed, false);
}

// A procedure or a DO block may commit, and then no rollback undoes what it did.
void SettingTracker::doubt() {
  untouched_ = false;
  for (Value* value :
       {&now_.current, &now_.after_commit, &after_rollback_, &any_rollback_, &any_value_})
    value->doubted = true;
}

// The current value may be a local one, unless the transaction has only just begun.
void SettingTracker::confirm() {
  now_.current.doubted = false;
  if (untouched_) now_.after_commit.doubted = false;
}

void SettingTracker::on_ready(wire::Status status, bool failed) {
  if (name_.empty()) return;
  aborted_ = status == wire::Status::kFailed;
  if (status == wire::Status::kIdle) return settle(failed ? any_rollback_ : now_.after_commit);
  if (failed) after_rollback_ = any_rollback_;
  any_rollback_ = after_rollback_;
}

void SettingTracker::lose_order() {
  now_ = {any_value_, any_value_};
  after_rollback_ = any_rollback_ = any_value_;
  for (Savepoint& savepoint : savepoints_) savepoint.values = now_;
}

}  // namespace pgbraid::session
