#include "pgbraid/session/probe.h"

#include <algorithm>
#include <array>
#include <set>

namespace pgbraid::session {
namespace {

namespace effect = sql::effect;
using Finding = CodeSurvey::Finding;

constexpr std::string_view kJit = "jit";
// Own::kReadSummary reads these, in this order.
constexpr std::array kAlwaysRead{kRole, kSessionAuthorization, kSearchPath};
// A server that reports these does so in ASCII, so no question need be spent on them.
constexpr std::array<std::string_view, 5> kReportedNames{kApplicationName, "client_encoding",
                                                         "DateStyle", "IntervalStyle", "TimeZone"};
constexpr std::size_t kMostSnapshotNames = 256;

// Whether the session may have a statement_timeout that the light questions could run into.
bool may_have_statement_timeout(const Visit& visit) {
  const Duration timeout = timeout_of(&EnforcedSettings::statement_timeout,
                                      *visit.backend.state.settings, *visit.backend.defaults);
  return visit.effects.find(kStatementTimeout) != nullptr ||
         (timeout > Duration::zero() && timeout < kShortestSafeTimeout);
}

// current_setting raises for a built-in name that the role may not see, and those are unlisted.
bool is_readable(std::string_view name, const Defaults& defaults) {
  const Access access = defaults.access(name);
  return (access == Access::kUnlisted ? is_custom(name) : access != Access::kNobody) &&
         name.find(' ') == std::string_view::npos;
}

// The name's spelling in ParameterStatus; empty unless it is among kReportedNames and in `report`.
std::string_view reported_as(std::string_view name, const Report& report) {
  for (const std::string_view spelt : kReportedNames) {
    if (spelt.size() == name.size() && lower_case(spelt) == name && !report.value(spelt).empty())
      return spelt;
  }
  return {};
}

// A Describe fails if a table has been dropped or a migration has locked it, so each stands alone.
// The statement then has its parameters' types, and gets its columns when it is next parsed.
void describe_prepared(const Visit& visit, ServerSupport support) {
  Backend& backend = visit.backend;
  for (const StatementRef& statement : visit.effects.undescribed) {
    if (visit.client.statement(statement->name) != statement) continue;
    visit.context.classify(*statement);
    backend.run(Own::kProbe, Receiver::kDiscard);
    backend.suspend_timeouts(Receiver::kDiscard);
    if (support.has(Feature::kPrepared)) {
      backend.run(Own::kLimitLockWait, Receiver::kDiscard);
      backend.run(Own::kReadParameterTypes, {statement->name},
                  {.purpose = Purpose::kParameterTypes, .statement = statement});
    }
    backend.describe(statement, statement->name, Receiver::kDiscard);
    backend.sync(Receiver::kDiscard);
  }
}

}  // namespace

bool Probe::needed(const Visit& visit) {
  const SessionEffects& effects = visit.effects;
  constexpr sql::Effects kLasting = effect::kSettings | effect::kAnySetting | effect::kLocks |
                                    effect::kTemp | effect::kCursors | effect::kListen;
  return effects.doubtful() || effects.reset_all || effects.has(kLasting) ||
         !effects.settings.empty() || !effects.unlistened.empty() || !effects.undescribed.empty() ||
         (visit.client.pins != 0 && effects.has(effect::kReleases));
}

void Probe::start(const Visit& visit) {
  plan_ = ProbePlan::first_round(visit);
  failures_ = 0;
  found_no_objects_ = false;
  backend_ = &visit.backend;
  ask(visit);
  describe_prepared(visit, plan_.support);
  visit.context.counters->add(stats::Count::kProbes);
}

void Probe::ask(const Visit& visit) {
  Backend& backend = visit.backend;
  round_ = {};
  // The session's default may be SERIALIZABLE READ ONLY DEFERRABLE, which would wait.
  backend.run(Own::kProbe, Receiver::kPooler);
  ask_settings(visit);
  if (plan_.survey)
    backend.run(Own::kSurveyCode, Receiver::kPooler, {visit.effects.clues.survey.value_or("")});
  constexpr std::array<std::pair<Pins, Own>, 4> kPinQuestions{
      {{pin::kLocks, Own::kReadLocks},
       {pin::kTemp, Own::kReadTemp},
       {pin::kCursors, Own::kReadCursors},
       {pin::kPrepared, Own::kReadPrepared}}};
  for (const auto& [bit, question] : kPinQuestions) {
    if ((plan_.answerable_pins() & bit) != 0) backend.run(question, Receiver::kPooler);
  }
  if (plan_.channels && plan_.support.has(Feature::kChannels)) {
    backend.run(Own::kReadChannels, Receiver::kPooler);
    backend.run(Own::kUnlistenAll, Receiver::kPooler);
  }
  backend.sync(Receiver::kPooler);
}

// The timeouts and jit are read before the heavy questions, for which they are turned off.
void Probe::ask_settings(const Visit& visit) {
  Backend& backend = visit.backend;
  const Defaults& defaults = *backend.defaults;
  const Settings& before = *backend.state.settings;
  const bool lists = plan_.thorough && plan_.support.has(Feature::kSettingsView);
  settings_.begin(lists);
  const bool untimed = plan_.thorough || may_have_statement_timeout(visit);
  if (untimed) {
    backend.run(Own::kShowStatementTimeout, Receiver::kPooler);
    backend.run(Own::kSuspendStatementTimeout, Receiver::kPooler);
  }

  names_.clear();
  reported_.clear();
  const auto add = [&](std::string_view name) {
    if (!is_readable(name, defaults) || (untimed && name == kStatementTimeout) ||
        std::ranges::count(kAlwaysRead, name) > 0) {
      return;
    }
    const std::string_view spelt = reported_as(name, backend.report);
    spelt.empty() ? names_.append(name).push_back(' ') : reported_.push_back(spelt);
  };
  if (plan_.summary()) {
    backend.run(Own::kReadSummary, Receiver::kPooler);
  } else {
    for (const std::string_view name : kAlwaysRead) names_.append(name).push_back(' ');
  }
  if (plan_.thorough) {
    add(kTransactionTimeout);
    add(kJit);
  }
  for (const Setting& setting : before.all()) add(setting.name);
  for (const Setting& setting : defaults.base().all()) add(setting.name);
  if (visit.effects.reset_all) {
    for (const Setting& setting : visit.client.baseline->all()) add(setting.name);
  }
  for (const SessionEffects::Watch& watch : visit.effects.settings) {
    if (before.find(watch.name) == nullptr) add(watch.name);
  }
  if (!names_.empty()) {
    names_.pop_back();
    backend.run(Own::kReadSettings, Receiver::kPooler, {names_});
  }
  ask_guesses(visit, untimed);

  if (!plan_.thorough) return;
  backend.suspend_timeouts(Receiver::kPooler);
  if (defaults.access(kJit) == Access::kAnyone)
    backend.run(Own::kSetLocal, Receiver::kPooler, {kJit, "off"});
  if (lists) backend.run(Own::kReadListedSettings, Receiver::kPooler);
}

// Unknown code may call any other code, so every name that some code is seen to assign is read.
void Probe::ask_guesses(const Visit& visit, bool untimed) {
  guesses_.clear();
  if (!plan_.guesses) return;
  const CodeSurvey& known = visit.context.survey;
  guesses_ = visit.effects.clues.guesses(known);
  names_.clear();
  const auto add = [&](std::span<const std::string> names) {
    for (const std::string& name : names) {
      if (is_readable(name, *visit.backend.defaults) && !(untimed && name == kStatementTimeout))
        names_.append(name).push_back(' ');
    }
  };
  add(guesses_);
  add(known.assigned());
  if (visit.effects.clues.computes_names) add(known.read());
  if (const auto& snapshot = visit.context.snapshot) {
    const std::span<const std::string> assigned = snapshot->assigned_settings();
    add(assigned.first(std::min(assigned.size(), kMostSnapshotNames)));
  }
  if (names_.empty()) return;
  names_.pop_back();
  visit.backend.run(Own::kReadOtherSettings, Receiver::kPooler, {names_});
}

void Probe::on_reply(const Entry& entry, const wire::Frame& reply) {
  using namespace wire::back;
  wire::Reader row(reply.body());
  row.uint16();
  if (entry.purpose == Purpose::kParameterTypes) {
    if (reply.type == kDataRow) round_.types += row.value().value_or("");
    if (reply.type == kCommandComplete)
      entry.statement->fix_types(round_.types, backend_->database);
    if (reply.type == kCommandComplete || reply.type == kErrorResponse) round_.types.clear();
  }
  if (entry.receiver != Receiver::kPooler) return;
  if (reply.type == kErrorResponse) {
    round_.refused = wire::read_error(reply.body()).code.starts_with("42");
    round_.guess_refused = round_.refused && entry.kind == Kind::kExecute &&
                           static_cast<Own>(entry.tag) == Own::kReadOtherSettings;
  }
  if (reply.type != kDataRow) return;
  take_row(static_cast<Own>(entry.tag), row);
  round_.failed |= !row.ok();
}

void Probe::take_row(Own question, wire::Reader& row) {
  const auto text = [&row] { return row.value().value_or(""); };
  const auto flag = [&text] { return text() == "\1"; };
  switch (question) {
    case Own::kReadSummary:
      for (const std::string_view name : kAlwaysRead)
        settings_.add({std::string(name), std::string(text())});
      round_.has_temp_schema = flag();
      round_.has_cursors = flag();
      round_.has_channels = flag();
      break;
    case Own::kReadSettings:
    case Own::kReadOtherSettings: {
      std::string name = lower_case(text());
      const wire::Value value = row.value();
      if (!value) break;
      round_.guessed_right |= std::ranges::count(guesses_, name) > 0;
      // A name that only some code mentions may be empty because another client touched it.
      if (question == Own::kReadSettings || !value->empty())
        settings_.add({std::move(name), std::string(*value)});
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
    case Own::kSurveyCode: {
      const auto finding = static_cast<Finding>(wire::Reader(text()).byte());
      round_.findings.emplace_back(finding, text());
      break;
    }
    case Own::kReadLocks:
      round_.pins |= pin::kLocks;
      break;
    case Own::kReadTemp:
      round_.pins |= pin::kTemp;
      break;
    case Own::kReadCursors:
      round_.pins |= pin::kCursors;
      break;
    case Own::kReadChannels:
      round_.channels.emplace_back(text());
      break;
    case Own::kReadPrepared:
      round_.statements.emplace_back(text());
      break;
    default:
      break;
  }
}

bool Probe::finish(const Visit& visit) {
  if (!round_.failed) absorb_channels(visit, round_.channels);
  if (round_.failed ? plan_retry(visit) : plan_follow_up(visit)) {
    ask(visit);
    if (failures_ > 0) describe_prepared(visit, plan_.support);
    return false;
  }
  if (round_.failed) {
    visit.client.pins |= pin::kUnread;
    visit.backend.reuse.require_scrub();
    return true;
  }
  if (std::exchange(plan_.channels, false) && !plan_.support.has(Feature::kChannels) &&
      (visit.effects.has(effect::kListen) || !visit.effects.unlistened.empty())) {
    assume_channels(visit);
    return false;
  }
  absorb(visit);
  return true;
}

// Returns whether another attempt is to be made.
bool Probe::plan_retry(const Visit& visit) {
  if (round_.guess_refused) {
    plan_.guesses = false;
  } else if (round_.refused) {
    // A right has been revoked since the pool tried its server, or the client's role lacks it.
    for (const FeatureTrial& trial : feature_trials().subspan(1))
      plan_.support.remove(trial.feature);
    plan_.survey = false;
  } else {
    // Code may have deallocated the pooler's statements, and the client's with them.
    plan_.ask_everything();
    visit.backend.doubt_own_statements();
  }
  return ++failures_ < kMostFailures;
}

// Returns whether the answers call for another round. It repeats the questions of this one.
bool Probe::plan_follow_up(const Visit& visit) {
  const Defaults& defaults = *visit.backend.defaults;
  bool news = false;
  for (const auto& [finding, name] : std::exchange(round_.findings, {})) {
    // Most words that follow a SET are columns, and a built-in setting that is only read is no
    // clue.
    if (finding == Finding::kLocks || is_custom(name) ||
        (finding == Finding::kAssigned && is_readable(name, defaults)))
      news |= visit.context.survey.learn(finding, name);
  }
  plan_.survey = false;
  visit.backend.state.has_temp_schema |= round_.has_temp_schema;
  const Pins asked = plan_.pins;
  if (round_.has_temp_schema) plan_.pins |= pin::kTemp;
  if (round_.has_cursors) plan_.pins |= pin::kCursors;
  if (round_.has_channels && !std::exchange(plan_.channels, true)) news = true;
  // Only pg_settings can say whether the login role could make a guessed setting again.
  if (plan_.guesses && !plan_.thorough && plan_.support.has(Feature::kSettingsView) &&
      settings_.has_unfamiliar_name(visit))
    news = plan_.thorough = true;
  return news || plan_.pins != asked;
}

void Probe::absorb(const Visit& visit) {
  ClientSession& client = visit.client;
  const SessionEffects& effects = visit.effects;
  const Pins answered = plan_.answerable_pins();
  Pins found = round_.pins | absorb_settings(visit);
  if ((answered & pin::kPrepared) != 0) found |= absorb_statements(visit);
  if ((found & ~client.pins & pin::kLocks) != 0 && !effects.has(effect::kLocks))
    visit.context.survey.learn(Finding::kLocks);
  found |= apparent_pins(effects) & ~answered;

  if ((found & pin::kTemp) != 0 || effects.has(effect::kTemp)) {
    visit.backend.note_temp_use(effects.temp_buffers);
    if ((found & pin::kTemp) != 0 || effects.has(effect::kSaysTemp))
      visit.context.facts->uses_temp = true;
  }
  if (found != 0) visit.backend.reuse.require_scrub();
  found_no_objects_ = plan_.summary() && found == 0;
  if (!visit.context.options.pin_temp_objects) found &= static_cast<Pins>(~pin::kTemp);
  Pins settled = answered | pin::kSetting | pin::kHugeSetting | pin::kUnread;
  if (effects.reset_all && !effects.failed) settled |= pin::kUnnamedSetting;
  client.pins = static_cast<Pins>((client.pins & ~settled) | found);

  if (plan_.support != visit.backend.defaults->support() && !client.settings->value(kRole) &&
      !client.settings->value(kSessionAuthorization)) {
    visit.context.facts->support.forget();
    visit.backend.reuse.require_close("the server no longer allows what it did");
  }
}

Pins Probe::absorb_settings(const Visit& visit) {
  for (const std::string_view name : reported_)
    settings_.add({lower_case(name), std::string(visit.backend.report.value(name))});
  const SettingsRef before = visit.client.settings;
  Pins found = settings_.apply(visit);
  const Clues& clues = visit.effects.clues;
  CodeSurvey& known = visit.context.survey;
  const bool changed = visit.client.settings->id() != before->id();
  if (changed && plan_.guesses) {
    for (const Setting& setting : visit.client.settings->all()) {
      if (setting.value && before->find(setting.name) == nullptr &&
          visit.effects.find(setting.name) == nullptr)
        known.learn(Finding::kAssigned, setting.name);
    }
  }
  if (!clues.computes_names || visit.effects.failed) return found;
  // A setting whose name has not been found can only stay where it is.
  if (changed || round_.guessed_right) known.note_names_found(*clues.computes_names);
  if (!known.finds_names_of(*clues.computes_names)) found |= pin::kUnnamedSetting;
  return found;
}

// Finds the statements that a function has prepared or deallocated behind the pooler's back.
Pins Probe::absorb_statements(const Visit& visit) {
  Backend& backend = visit.backend;
  Pins found = 0;
  bool any_copy = false;
  for (const std::string& name : round_.statements) {
    if (name.starts_with(own_prefix())) {
      any_copy = any_copy || !is_own_statement(name);
    } else if (!backend.state.named_statements.contains(name) &&
               !backend.defaults->prepares(name)) {
      found = pin::kPrepared;
    }
  }
  if (!any_copy && backend.copies.size() > 0) {
    backend.copies.forget();
    visit.client.drop_statements();
  }
  for (auto& [name, serial] : backend.state.named_statements) {
    if (serial == 0 || std::ranges::count(round_.statements, name) > 0) continue;
    serial = 0;
    visit.client.put(name, nullptr);
  }
  return found;
}

void absorb_channels(const Visit& visit, const std::vector<std::string>& found) {
  if (found.empty()) return;
  auto& channels = visit.client.ensure_extras().channels;
  const auto& unlistened = visit.effects.unlistened;
  const std::set<std::string_view> markers(found.begin(), found.end());
  for (std::size_t i = 0; i < unlistened.size(); ++i) {
    if (!markers.contains(unlisten_marker(i))) continue;
    if (unlistened[i].empty()) channels.clear();
    channels.erase(unlistened[i]);
  }
  for (const std::string& channel : found) {
    if (!channel.starts_with(own_prefix())) channels.insert(channel);
  }
  visit.effects.flags |= effect::kListen;
}

void assume_channels(const Visit& visit) {
  visit.backend.query(text_of(Own::kUnlistenAll), {.receiver = Receiver::kDiscard});
  if (visit.effects.failed) return;
  std::vector<std::string> found = visit.effects.listened;
  for (std::size_t i = 0; i < visit.effects.unlistened.size(); ++i)
    found.push_back(unlisten_marker(i));
  absorb_channels(visit, found);
}

}  // namespace pgbraid::session
