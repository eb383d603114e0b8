#include "pgbraid/session/setting_tracker.h"

#include <algorithm>

namespace pgbraid::session {
namespace {

constexpr std::size_t kMostSavepointNames = 32;

// Makes `value` stand for either itself or `other`.
void cover(std::string& value, std::string_view other) {
  if (value == other) return;
  const auto may_be_none = [](std::string_view one) {
    return one.empty() || one == SettingTracker::kUnknown;
  };
  value = may_be_none(value) || may_be_none(other) ? SettingTracker::kUnknown
                                                   : SettingTracker::kComputed;
}

}  // namespace

bool SettingTracker::cleared_by(std::string_view other) const {
  return name_ == kRole && lower_case(other) == kSessionAuthorization;
}

void SettingTracker::read_state(std::string_view name, const ClientSession& client) {
  name_ = name;
  startup_ = client.baseline->value(name).value_or("");
  settle(client.settings->value(name).value_or(""));
  aborted_ = client.status == wire::Status::kFailed;
  if (client.status == wire::Status::kIdle || !client.extras) return;
  for (const Setting& local : client.extras->deferred.locals) {
    if (local.name == name_) assign(local.value ? std::string_view(*local.value) : "", true);
    if (cleared_by(local.name)) assign("", true);
  }
}

// No transaction is open, and this is the session's value. It may point into one of the members.
void SettingTracker::settle(std::string_view value) {
  any_value_ = value;
  now_.current = now_.after_commit = after_rollback_ = any_rollback_ = any_value_;
  savepoints_.clear();
}

bool SettingTracker::assign(std::string_view value, bool local) {
  const bool changes = now_.current != value || !is_known(value);
  now_.current = value;
  if (!local) now_.after_commit = value;
  cover(any_value_, value);
  return changes;
}

// The savepoints stay, as the statement may be skipped.
bool SettingTracker::end_transaction(sql::Verb verb) {
  const bool may_commit = !std::exchange(aborted_, false) && verb != sql::Verb::kRollback;
  // The verb does not say which ending AND CHAIN follows.
  if (may_commit && verb == sql::Verb::kChain) cover(now_.after_commit, after_rollback_);
  if (may_commit) after_rollback_ = now_.after_commit;
  cover(any_rollback_, after_rollback_);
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
  cover(known->values.current, now_.current);
  cover(known->values.after_commit, now_.after_commit);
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
    cover(after_rollback_, startup_);
    cover(any_rollback_, startup_);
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
                      (value.literal() && value.text == now_.current);
    if (!sure) {
      const Values before = now_;
      computed();
      cover(now_.current, before.current);
      cover(now_.after_commit, before.after_commit);
      return true;
    }
    if (value.kind == sql::Operand::Kind::kUnknown) return computed();
    std::string after_commit = now_.after_commit;
    changed |= assign(value.literal() ? value.text : startup_, assignment.local);
    if (assignment.may_be_local) cover(now_.after_commit, after_commit);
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
