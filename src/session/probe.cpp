#include "pgbraid/session/probe.h"

#include <algorithm>

namespace pgbraid::session {
namespace {

namespace effect = sql::effect;

// Whether the visit may have let go of something that the client held.
bool may_release(const Traces& traces) {
  return traces.ran_code || traces.unknown || traces.reset_all ||
         traces.has(effect::kReleases | effect::kTemp | effect::kLocks | effect::kCursors);
}

// Whether the session may have a statement_timeout that the light questions could run into.
bool may_have_statement_timeout(const Scene& scene) {
  const Duration timeout = timeout_of(&Conduct::statement_timeout, *scene.backend.residue.settings,
                                      *scene.backend.defaults);
  return scene.traces.find(kStatementTimeout) != nullptr ||
         (timeout > Duration::zero() && timeout < kShortestSafeTimeout);
}

// A pinned client keeps its backend whatever else is there, so the costly questions can wait.
bool is_thorough(const Scene& scene) {
  const Traces& traces = scene.traces;
  const auto unfamiliar = [&scene](const Traces::Watch& watch) {
    return scene.backend.defaults->access(watch.name) == Access::kUnlisted &&
           !scene.context.customs.contains(watch.name);
  };
  return (traces.unknown && scene.client.pins == 0) || (scene.client.pins & pin::kUnread) != 0 ||
         traces.has(effect::kAnySetting) ||
         std::any_of(traces.settings.begin(), traces.settings.end(), unfamiliar);
}

}  // namespace

bool Probe::needed(const Scene& scene) {
  const Traces& traces = scene.traces;
  constexpr sql::Effects kLasting = effect::kSettings | effect::kAnySetting | effect::kLocks |
                                    effect::kTemp | effect::kCursors | effect::kListen;
  return traces.ran_code || traces.unknown || traces.reset_all || traces.has(kLasting) ||
         !traces.settings.empty() || !traces.unlistened.empty() || !traces.undescribed.empty() ||
         (scene.client.pins != 0 && traces.has(effect::kReleases));
}

void Probe::ask(const Scene& scene, bool again) {
  const Traces& traces = scene.traces;
  Backend& backend = scene.backend;
  again_ = again;
  attempts_ = again ? attempts_ + 1 : 1;
  thorough_ = again || is_thorough(scene);
  failed_ = false;
  found_pins_ = 0;
  readings_.clear();
  listed_.clear();
  channels_.clear();
  statements_.clear();

  const bool everything =
      again || (thorough_ && (traces.unknown || (scene.client.pins & pin::kUnread) != 0));
  const Pins held = may_release(traces) ? scene.client.pins : 0;
  asked_pins_ = held & (pin::kLocks | pin::kTemp | pin::kCursors);
  if (everything || traces.has(effect::kLocks)) asked_pins_ |= pin::kLocks;
  if (everything || traces.has(effect::kTemp)) asked_pins_ |= pin::kTemp;
  if (everything || traces.has(effect::kCursors)) asked_pins_ |= pin::kCursors;
  if (everything || (traces.ran_code && traces.has(effect::kPrepared)) ||
      (scene.client.pins & pin::kPrepared) != 0) {
    asked_pins_ |= pin::kPrepared;
  }
  asked_channels_ =
      everything || traces.unknown || traces.has(effect::kListen) || !traces.unlistened.empty();
  if (again) backend.doubt_own_statements();

  // The session's default may be SERIALIZABLE READ ONLY DEFERRABLE, which would wait.
  backend.run(Own::kProbe, Receiver::kPooler);
  ask_settings(scene);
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

  // Each of these fails if its table has been dropped, so each stands alone.
  for (const StatementRef& statement : traces.undescribed) {
    if (scene.client.statement(statement->name) != statement) continue;
    scene.context.classify(*statement);
    backend.suspend_timeouts(Receiver::kNobody);
    backend.describe(statement, statement->name, Receiver::kNobody);
    backend.sync(Receiver::kNobody);
  }
  scene.context.counters->add(stats::Count::kProbes);
}

void Probe::ask_settings(const Scene& scene) {
  const Defaults& defaults = *scene.backend.defaults;
  const Settings& before = *scene.backend.residue.settings;
  // The last two are read before the heavy questions, for which they are turned off.
  constexpr std::string_view kJit = "jit";
  static constexpr std::array kFixed{kRole, kSessionAuthorization, kSearchPath, kTransactionTimeout,
                                     kJit};
  const std::span always(kFixed.data(), thorough_ ? kFixed.size() : 3);
  const bool untimed = thorough_ || may_have_statement_timeout(scene);
  if (untimed) {
    scene.backend.run(Own::kShowStatementTimeout, Receiver::kPooler);
    scene.backend.run(Own::kSuspendStatementTimeout, Receiver::kPooler);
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
  if (scene.traces.reset_all) {
    for (const Setting& setting : scene.client.baseline->all()) add_other(setting.name);
  }
  for (const Traces::Watch& watch : scene.traces.settings) {
    if (before.find(watch.name) == nullptr) add_other(watch.name);
  }
  names_.pop_back();
  scene.backend.run(Own::kReadSettings, Receiver::kPooler, {names_});

  if (!thorough_) return;
  scene.backend.suspend_timeouts(Receiver::kPooler);
  scene.backend.run(Own::kSetLocal, Receiver::kPooler, {kJit, "off"});
  scene.backend.run(Own::kReadListedSettings, Receiver::kPooler);
  if (scene.traces.unknown || again_) {
    const auto& picture = scene.context.picture;
    scene.backend.run(Own::kReadRecentSettings, Receiver::kPooler,
                      {picture ? std::string_view(picture->horizon()) : ""});
    if (!picture) return;
    // New code may call old code.
    names_.clear();
    for (const std::string& name : picture->assigned_settings()) {
      if (is_custom(name)) add(name);
    }
    if (names_.empty()) return;
    names_.pop_back();
    scene.backend.run(Own::kReadOtherSettings, Receiver::kPooler, {names_});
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
        readings_.push_back({lower_case(name), std::string(*value)});
      }
      break;
    }
    case Own::kShowStatementTimeout:
      readings_.push_back({std::string(kStatementTimeout), std::string(text())});
      break;
    case Own::kReadListedSettings: {
      Listed& listed = listed_[lower_case(text())];
      listed.value = row.value();
      listed.access = access_named(text());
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

Probe::Verdict Probe::absorb(const Scene& scene) {
  Client& client = scene.client;
  Residue& residue = scene.backend.residue;
  if (failed_) {
    if (attempts_ < kMostAttempts) return Verdict::kAskAgain;
    client.pins |= pin::kUnread;
    residue.dirty = true;
    return Verdict::kSettled;
  }

  absorb_settings(scene);
  if (asked_channels_) absorb_channels(scene);
  if ((asked_pins_ & pin::kPrepared) != 0) absorb_statements(scene);
  if ((found_pins_ & pin::kTemp) != 0 || scene.traces.has(effect::kTemp)) {
    scene.backend.note_temp_use(scene.traces.temp_buffers);
    if ((found_pins_ & pin::kTemp) != 0 || scene.traces.has(effect::kSaysTemp))
      scene.context.lore->uses_temp = true;
  }
  residue.dirty |= found_pins_ != 0;
  if (!scene.context.options.pin_temp_objects) found_pins_ &= static_cast<Pins>(~pin::kTemp);
  const Pins answered = asked_pins_ | pin::kSetting | pin::kHugeSetting | pin::kUnread;
  client.pins = static_cast<Pins>((client.pins & ~answered) | found_pins_);

  if (scene.traces.unknown) residue.unexamined = !thorough_;
  if (again_) residue.unexamined = false;
  return residue.unexamined && client.pins == 0 ? Verdict::kAskAgain : Verdict::kSettled;
}

void Probe::absorb_channels(const Scene& scene) {
  if (channels_.empty()) return;
  auto& channels = scene.client.own().channels;
  const auto& unlistened = scene.traces.unlistened;
  const std::set<std::string_view> found(channels_.begin(), channels_.end());
  for (std::size_t i = 0; i < unlistened.size(); ++i) {
    if (!found.contains(unlisten_marker(i))) continue;
    if (unlistened[i].empty()) channels.clear();
    channels.erase(unlistened[i]);
  }
  for (const std::string& channel : channels_) {
    if (!channel.starts_with(own_prefix())) channels.insert(channel);
  }
  scene.traces.effects |= effect::kListen;
}

// Finds the statements that a function has prepared or deallocated behind the pooler's back.
void Probe::absorb_statements(const Scene& scene) {
  Backend& backend = scene.backend;
  bool any_copy = false;
  for (const std::string& name : statements_) {
    if (name.starts_with(own_prefix())) {
      any_copy = any_copy || !is_own_statement(name);
    } else if (!backend.residue.literals.contains(name) && !backend.defaults->prepares(name)) {
      found_pins_ |= pin::kPrepared;
    }
  }
  if (!any_copy && backend.copies.size() > 0) {
    backend.copies.forget();
    scene.client.drop_statements();
  }
  for (auto& [name, serial] : backend.residue.literals) {
    if (serial == 0 ||
        std::find(statements_.begin(), statements_.end(), name) != statements_.end()) {
      continue;
    }
    serial = 0;
    scene.client.put(name, nullptr);
  }
}

}  // namespace pgbraid::session
