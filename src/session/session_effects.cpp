#include "pgbraid/session/session_effects.h"

#include <fmt/format.h>

#include <algorithm>

#include "pgbraid/session/own_sql.h"

namespace pgbraid::session {

void SessionEffects::note(const catalog::Verdict& verdict, Arguments& arguments,
                          const ClientSession& client, const Context& context) {
  flags |= verdict.effects;
  ddl.note(verdict);
  wrote |= verdict.changes_rows;
  ran_code |= verdict.kind != catalog::Class::kInert && verdict.runs_code;
  // After DDL the snapshot says nothing of the statements that follow in the same transaction.
  unknown |= verdict.kind == catalog::Class::kUnknown || has(sql::effect::kDdl);
  has_unlisted_names |=
      verdict.kind == catalog::Class::kUnknown && (verdict.names_missing || !context.snapshot);
  for (const std::string& name : verdict.reached_settings) {
    watch(name);
    note_value(name, {});
  }

  for (const sql::Command& command : verdict.analysis.commands) {
    wrote |= command.verb == sql::Verb::kWrite || command.verb == sql::Verb::kCopyIn;
    commits |= command.verb == sql::Verb::kCommit || command.verb == sql::Verb::kChain;
    if (command.verb == sql::Verb::kListen) listened.push_back(command.name);
    reset_all |= command.verb == sql::Verb::kResetAll || command.verb == sql::Verb::kDiscardAll;
    for (const sql::Assignment& assignment : command.assignments) {
      const auto named = arguments.resolve(assignment.name);
      if (!named.literal()) {
        if (!assignment.local) flags |= sql::effect::kAnySetting;
        continue;
      }
      const bool folded = assignment.name.kind == sql::Operand::Kind::kLiteral;
      const std::string lower = folded ? std::string() : lower_case(named.text);
      const std::string_view name = folded ? named.text : lower;
      if (name == "seed") flags |= sql::effect::kSeed;
      if (name == kTempBuffers) note_value(kTempBuffers, arguments.resolve(assignment.value));
      if (assignment.local) {
        note_local(name, client, context);
        const bool bare = command.verb == sql::Verb::kSet || command.verb == sql::Verb::kSetConfig;
        if (!bare || !AcceptedSettings::may_hold(name) ||
            client.settings->value(kSessionAuthorization))
          continue;
        if (const auto value = arguments.resolve(assignment.value); value.literal())
          unconfirmed.push_back(AcceptedSettings::key(name, value.text));
      } else if (arguments.resolve(assignment.value).kind == sql::Operand::Kind::kDefault) {
        watch(name).reset = true;
      } else {
        watch(name).assigned = true;
      }
    }
  }
}

void SessionEffects::note_reported(Report::Item item) {
  std::erase_if(reported, [&item](const Report::Item& old) { return old.first == item.first; });
  if (ran_code) reported.push_back(std::move(item));
}

void SessionEffects::note_value(std::string_view name, Arguments::Known value) {
  if (name != kTempBuffers) return;
  const bool sole = value.literal() && (!temp_buffers || temp_buffers == value.text);
  temp_buffers = sole ? value.text : std::string_view();
}

void SessionEffects::note_local(std::string_view name, const ClientSession& client,
                                const Context& context) {
  if (!is_custom(name)) return;
  if (!context.customs.contains(name)) {
    watch(name);  // Once, to learn what kind of name it is.
  } else if (client.settings->find(name) == nullptr && context.is_placeholder(name) &&
             std::none_of(touched.begin(), touched.end(),
                          [name](const Setting& setting) { return setting.name == name; })) {
    touched.push_back({std::string(name), std::nullopt});
  }
}

const SessionEffects::Watch* SessionEffects::find(std::string_view name) const {
  const auto found = std::find_if(settings.begin(), settings.end(),
                                  [name](const Watch& watch) { return watch.name == name; });
  return found == settings.end() ? nullptr : &*found;
}

SessionEffects::Watch& SessionEffects::watch(std::string_view name) {
  const Watch* found = find(name);
  if (found == nullptr) return settings.emplace_back(Watch{std::string(name)});
  return settings[static_cast<std::size_t>(found - settings.data())];
}

void SessionEffects::clear() {
  flags = 0;
  ran_code = unknown = has_unlisted_names = reset_all = wrote = false;
  failed = commits = false;
  listened.clear();
  clues = {};
  advancers = {};
  ddl = {};
  settings.clear();
  touched.clear();
  unconfirmed.clear();
  reported.clear();
  unlistened.clear();
  undescribed.clear();
  literal_settings = {};
  temp_buffers.reset();
}

std::string unlisten_marker(std::size_t number) {
  return fmt::format("{}{}", own_prefix(), number);
}

void Environment::note(const catalog::Verdict& verdict, Arguments& arguments,
                       const Context& context) {
  using sql::Verb;
  if ((verdict.effects & sql::effect::kAnySetting) != 0) lose_track();
  for (const std::string& name : verdict.reached_settings) note_setting(name, {}, context);
  for (const sql::Command& command : verdict.analysis.commands) {
    if ((sql::may_undo_settings(command.verb) && changed_) || command.verb == Verb::kResetAll ||
        command.verb == Verb::kDiscardAll) {
      lose_track();
    }
    for (const sql::Assignment& assignment : command.assignments) {
      if (assignment.name.kind == sql::Operand::Kind::kLiteral) {
        // Only a bare SET or set_config is sure to take effect when it runs.
        const bool sure = command.verb == Verb::kSet || command.verb == Verb::kSetConfig;
        note_setting(assignment.name.text,
                     sure ? arguments.resolve(assignment.value) : Arguments::Known{}, context);
      } else if (const auto name = arguments.resolve(assignment.name); name.literal()) {
        note_setting(lower_case(name.text), {}, context);
      } else {
        lose_track();
      }
    }
  }
}

void Environment::note_setting(std::string_view name, Arguments::Known value,
                               const Context& context) {
  if (!context.folds_settings() && !shapes_statements(name)) return;
  if (!value.literal()) return lose_track();
  key_ = chain(chain(key_, name), value.text);
  changed_ = true;
}

void Environment::lose_track() {
  thread_local std::uint64_t count = 0;
  thread_local const std::uint64_t kThread = next_serial();
  key_ = {++count, kThread};
  changed_ = true;
}

Digest Environment::key_for(const catalog::Verdict& verdict) const {
  const sql::Verb verb = sole_verb(verdict);
  const bool control =
      verb == sql::Verb::kBegin || verb == sql::Verb::kCommit || verb == sql::Verb::kRollback;
  return control ? Digest{} : key_;
}

}  // namespace pgbraid::session
