#include "pgbraid/session/probe.h"

#include <algorithm>

namespace pgbraid::session {
namespace {

namespace effect = sql::effect;

// Whether the visit may have let go of something that the client held.
bool may_release(const SessionEffects& effects) {
  return effects.ran_code || effects.unknown || effects.reset_all ||
         effects.has(effect::kReleases | effect::kTemp | effect::kLocks | effect::kCursors);
}

// Whether the session may have a statement_timeout that the light questions could run into.
bool may_have_statement_timeout(const Visit& visit) {
  const Duration timeout = timeout_of(&EnforcedSettings::statement_timeout,
                                      *visit.backend.state.settings, *visit.backend.defaults);
  return visit.effects.find(kStatementTimeout) != nullptr ||
         (timeout > Duration::zero() && timeout < kShortestSafeTimeout);
}

// A pinned client keeps its backend whatever else is there, so the costly questions can wait.
bool is_thorough(const Visit& visit) {
  const SessionEffects& effects = visit.effects;
  const auto unfamiliar = [&visit](const SessionEffects::Watch& watch) {
    return visit.backend.defaults->access(watch.name) == Access::kUnlisted &&
           !visit.context.customs.contains(watch.name);
  };
  return (effects.unknown && visit.client.pins == 0) || (visit.client.pins & pin::kUnread) != 0 ||
         effects.has(effect::kAnySetting) ||
         std::any_of(effects.settings.begin(), effects.settings.end(), unfamiliar);
}

}  // namespace

bool Probe::needed(const Visit& visit) {
  const SessionEffects& effects = visit.effects;
  constexpr sql::Effects kLasting = effect::kSettings | effect::kAnySetting | effect::kLocks |
                                    effect::kTemp | effect::kCursors | effect::kListen;
  return effects.ran_code || effects.unknown || effects.reset_all || effects.has(kLasting) ||
         !effects.settings.empty() || !effects.unlistened.empty() || !effects.undescribed.empty() ||
         (visit.client.pins != 0 && effects.has(effect::kReleases));
}

void Probe::ask(const Visit& visit, bool again) {
  const SessionEffects& effects = visit.effects;
  Backend& backend = visit.backend;
  again_ = again;
  attempts_ = again ? attempts_ + 1 : 1;
  thorough_ = again || is_thorough(visit);
  failed_ = false;
  found_pins_ = 0;
  settings_.begin(thorough_);
  channels_.clear();
  statements_.clear();

  const bool everything =
      again || (thorough_ && (effects.unknown || (visit.client.pins & pin::kUnread) != 0));
  const Pins held = may_release(effects) ? visit.client.pins : 0;
  asked_pins_ = held & (pin::kLocks | pin::kTemp | pin::kCursors);
  if (everything || effects.has(effect::kLocks)) asked_pins_ |= pin::kLocks;
  if (everything || effects.has(effect::kTemp)) asked_pins_ |= pin::kTemp;
  if (everything || effects.has(effect::kCursors)) asked_pins_ |= pin::kCursors;
  if (everything || (effects.ran_code && effects.has(effect::kPrepared)) ||
      (visit.client.pins & pin::kPrepared) != 0) {
    asked_pins_ |= pin::kPrepared;
  }
  asked_channels_ =
      everything || effects.unknown || effects.has(effect::kListen) || !effects.unlistened.empty();
  if (again) backend.doubt_own_statements();

  // The session's default may be SERIALIZABLE READ ONLY DEFERRABLE, which would wait.
  backend.run(Own::kProbe, Receiver::kPooler);
  ask_settings(visit);
  constexpr std::array<std::pair<Pins, Own>, 4> kPinQuestions{
      {{pin::kLocks, Own::kReadLocks},
       {pin::kTemp, Own::kReadTemp},
       {pin::kCursors, Own::kReadCursors},
       {pin::kPrepared, Own::kReadPrepared}}};
  for (const auto& [bit, question] : kPinQuestions) {
    if ((asked_pins_ & bit) != 0) backend.run(question, Receiver::kPooler);
  }
  if (asked_channels_) {
    backend.run(Own::kReadChannels, Receiver::kPooler);
    backend.run(Own::kUnlistenAll, Receiver::kPooler);
  }
  backend.sync(Receiver::kPooler);

  // A Describe fails if a table has been dropped or a migration has locked it, so each stands
  // alone. The statement then has its parameters' types, and gets its columns when it is next
  // parsed.
  for (const StatementRef& statement : effects.undescribed) {
    if (visit.client.statement(statement->name) != statement) continue;
    visit.context.classify(*statement);
    backend.run(Own::kProbe, Receiver::kDiscard);
    backend.suspend_timeouts(Receiver::kDiscard);
    backend.run(Own::kLimitLockWait, Receiver::kDiscard);
    backend.run(Own::kReadParameterTypes, {statement->name},
                {.purpose = Purpose::kParameterTypes, .statement = statement});
    backend.describe(statement, statement->name, Receiver::kDiscard);
    backend.sync(Receiver::kDiscard);
  }
  visit.context.counters->add(stats::Count::kProbes);
}

void Probe::ask_settings(const Visit& visit) {
  const Defaults& defaults = *visit.backend.defaults;
  const Settings& before = *visit.backend.state.settings;
  // The last two are read before the heavy questions, for which they are turned off.
  constexpr std::string_view kJit = "jit";
  static constexpr std::array kFixed{kRole, kSessionAuthorization, kSearchPath, kTransactionTimeout,
                                     kJit};
  const std::span always(kFixed.data(), thorough_ ? kFixed.size() : 3);
  const bool untimed = thorough_ || may_have_statement_timeout(visit);
  if (untimed) {
    visit.backend.run(Own::kShowStatementTimeout, Receiver::kPooler);
    visit.backend.run(Own::kSuspendStatementTimeout, Receiver::kPooler);
  }
  names_.clear();
  const auto add = [this](std::string_view name) { names_.append(name).push_back(' '); };
  const auto add_other = [&](std::string_view name) {
    // current_setting raises for a built-in name that the role may not see, and those are unlisted.
    const Access access = defaults.access(name);
    const bool readable = access == Access::kUnlisted ? is_custom(name) : access != Access::kNobody;
    if (readable && name.find(' ') == std::string_view::npos &&
        !(untimed && name == kStatementTimeout) &&
        std::find(always.begin(), always.end(), name) == always.end()) {
      add(name);
    }
  };
  for (const auto name : always) add(name);
  for (const Setting& setting : before.all()) add_other(setting.name);
  for (const Setting& setting : defaults.base().all()) add_other(setting.name);
  if (visit.effects.reset_all) {
    for (const Setting& setting : visit.client.baseline->all()) add_other(setting.name);
  }
  for (const SessionEffects::Watch& watch : visit.effects.settings) {
    if (before.find(watch.name) == nullptr) add_other(watch.name);
  }
  names_.pop_back();
  visit.backend.run(Own::kReadSettings, Receiver::kPooler, {names_});

  if (!thorough_) return;
  visit.backend.suspend_timeouts(Receiver::kPooler);
  visit.backend.run(Own::kSetLocal, Receiver::kPooler, {kJit, "off"});
  visit.backend.run(Own::kReadListedSettings, Receiver::kPooler);
  if (visit.effects.unknown || again_) {
    const auto& snapshot = visit.context.snapshot;
    visit.backend.run(Own::kReadRecentSettings, Receiver::kPooler,
                      {snapshot ? std::string_view(snapshot->horizon()) : ""});
    if (!snapshot) return;
    // New code may call old code.
    names_.clear();
    for (const std::string& name : snapshot->assigned_settings()) {
      if (is_custom(name)) add(name);
    }
    if (names_.empty()) return;
    names_.pop_back();
    visit.backend.run(Own::kReadOtherSettings, Receiver::kPooler, {names_});
  }
}

void Probe::on_reply(const Entry& entry, const wire::Frame& reply) {
  if (reply.type != wire::back::kDataRow) return;
  wire::Reader row(reply.body());
  row.uint16();
  take_row(static_cast<Own>(entry.tag), row);
  failed_ |= !row.ok();
}

void Probe::take_row(Own question, wire::Reader& row) {
  const auto text = [&row] { return row.value().value_or(""); };
  switch (question) {
    case Own::kReadSettings:
    case Own::kReadOtherSettings:
    case Own::kReadRecentSettings: {
      const std::string_view name = text();
      const wire::Value value = row.value();
      // A name that only some code mentions may be empty because another client touched it.
      if (value && (question == Own::kReadSettings || !value->empty())) {
        settings_.add({lower_case(name), std::string(*value)});
      }
      break;
    }
    case Own::kShowStatementTimeout:
      settings_.add({std::string(kStatementTimeout), std::string(text())});
      break;
    case Own::kReadListedSettings: {
      const std::string name = lower_case(text());
      std::optional<std::string> value(row.value());
      settings_.add_listed(name, std::move(value), access_named(text()));
      break;
    }
    case Own::kReadLocks:
      found_pins_ |= pin::kLocks;
      break;
    case Own::kReadTemp:
      found_pins_ |= pin::kTemp;
      break;
    case Own::kReadCursors:
      found_pins_ |= pin::kCursors;
      break;
    case Own::kReadChannels:
      channels_.emplace_back(text());
      break;
    case Own::kReadPrepared:
      statements_.emplace_back(text());
      break;
    default:
      break;
  }
}

Probe::Verdict Probe::absorb(const Visit& visit) {
  ClientSession& client = visit.client;
  BackendState& state = visit.backend.state;
  if (failed_) {
    if (attempts_ < kMostAttempts) return Verdict::kAskAgain;
    client.pins |= pin::kUnread;
    visit.backend.reuse.require_scrub();
    return Verdict::kSettled;
  }

  found_pins_ |= settings_.apply(visit);
  if (asked_channels_) absorb_channels(visit);
  if ((asked_pins_ & pin::kPrepared) != 0) absorb_statements(visit);
  if ((found_pins_ & pin::kTemp) != 0 || visit.effects.has(effect::kTemp)) {
    visit.backend.note_temp_use(visit.effects.temp_buffers);
    if ((found_pins_ & pin::kTemp) != 0 || visit.effects.has(effect::kSaysTemp))
      visit.context.facts->uses_temp = true;
  }
  if (found_pins_ != 0) visit.backend.reuse.require_scrub();
  if (!visit.context.options.pin_temp_objects) found_pins_ &= static_cast<Pins>(~pin::kTemp);
  const Pins answered = asked_pins_ | pin::kSetting | pin::kHugeSetting | pin::kUnread;
  client.pins = static_cast<Pins>((client.pins & ~answered) | found_pins_);

  if (visit.effects.unknown) state.unexamined = !thorough_;
  if (again_) state.unexamined = false;
  return state.unexamined && client.pins == 0 ? Verdict::kAskAgain : Verdict::kSettled;
}

void Probe::absorb_channels(const Visit& visit) {
  if (channels_.empty()) return;
  auto& channels = visit.client.ensure_extras().channels;
  const auto& unlistened = visit.effects.unlistened;
  const std::set<std::string_view> found(channels_.begin(), channels_.end());
  for (std::size_t i = 0; i < unlistened.size(); ++i) {
    if (!found.contains(unlisten_marker(i))) continue;
    if (unlistened[i].empty()) channels.clear();
    channels.erase(unlistened[i]);
  }
  for (const std::string& channel : channels_) {
    if (!channel.starts_with(own_prefix())) channels.insert(channel);
  }
  visit.effects.flags |= effect::kListen;
}

// Finds the statements that a function has prepared or deallocated behind the pooler's back.
void Probe::absorb_statements(const Visit& visit) {
  Backend& backend = visit.backend;
  bool any_copy = false;
  for (const std::string& name : statements_) {
    if (name.starts_with(own_prefix())) {
      any_copy = any_copy || !is_own_statement(name);
    } else if (!backend.state.named_statements.contains(name) &&
               !backend.defaults->prepares(name)) {
      found_pins_ |= pin::kPrepared;
    }
  }
  if (!any_copy && backend.copies.size() > 0) {
    backend.copies.forget();
    visit.client.drop_statements();
  }
  for (auto& [name, serial] : backend.state.named_statements) {
    if (serial == 0 ||
        std::find(statements_.begin(), statements_.end(), name) != statements_.end()) {
      continue;
    }
    serial = 0;
    visit.client.put(name, nullptr);
  }
}

}  // namespace pgbraid::session
