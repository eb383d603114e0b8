#include "pgbraid/session/text_only.h"

#include <algorithm>

#include "pgbraid/session/prefix.h"
#include "pgbraid/session/probe.h"
#include "pgbraid/sql/lexer.h"
#include "pgbraid/sql/quote.h"

namespace pgbraid::session {
namespace {

std::string reset_statement(const std::string& name) {
  return "RESET " + sql::quote_identifier(name);
}

// Session authorization clears the role, and a role may be forbidden other settings.
int place_in_order(const Setting& setting) {
  if (setting.name == kRole) return 2;
  return setting.name == kSessionAuthorization ? 1 : 0;
}

bool is_movable(const Setting& shown) {
  return shown.value && shown.value->size() <= kLongestMovableValue &&
         std::ranges::all_of(*shown.value, sql::is_ascii);
}

}  // namespace

bool write_plain_settings(Backend& backend, const SettingsRef& settings) {
  BackendState& state = backend.state;
  const bool unsure = std::exchange(state.base_lost, false);
  const SettingsRef from = std::exchange(state.settings, settings);
  // On a console, SET changes the pooler's own configuration.
  if ((!unsure && from->id() == settings->id()) || backend.report.from_console()) return false;

  std::vector<std::string> statements;
  const bool as_other = from->value(kRole) || from->value(kSessionAuthorization);
  for (const Setting& setting : from->all()) {
    if (is_identity(setting.name))
      statements.insert(statements.begin(), reset_statement(setting.name));
    else if (setting.value && !settings->value(setting.name))
      statements.push_back(reset_statement(setting.name));
  }
  std::vector<Setting> wanted(settings->all().begin(), settings->all().end());
  std::ranges::stable_sort(wanted, {}, place_in_order);
  for (const auto& [name, value] : wanted) {
    const auto held =
        from->value(name) ? from->value(name) : backend.defaults->values().value(name);
    if (value && (unsure || held != *value || (as_other && is_identity(name))))
      statements.push_back(set_statement(name, *value, false, Quoting::kPlain));
  }
  for (const std::string& statement : statements) {
    const bool last = &statement == &statements.back();
    backend.query(statement, {.receiver = Receiver::kPrefix,
                              .purpose = last ? Purpose::kEndPrefix : Purpose::kNone});
  }
  return !statements.empty();
}

bool ShowProbe::needed(const Visit& visit) {
  const SessionEffects& effects = visit.effects;
  const auto lasts = [](const SessionEffects::Watch& watch) {
    return watch.assigned || watch.reset;
  };
  return effects.reset_all || apparent_pins(effects) != 0 || effects.has(sql::effect::kListen) ||
         !effects.unlistened.empty() || !effects.undescribed.empty() ||
         effects.clues.computes_names || std::ranges::any_of(effects.settings, lasts);
}

void ShowProbe::start(const Visit& visit) {
  const SessionEffects& effects = visit.effects;
  const Settings& before = *visit.client.settings;
  shown_.clear();
  has_channels_ = effects.has(sql::effect::kListen) || !effects.unlistened.empty();
  for (const Setting& setting : before.all()) {
    if (setting.value &&
        (effects.reset_all || effects.find(setting.name) != nullptr ||
         (setting.name == kRole && effects.find(kSessionAuthorization) != nullptr)))
      shown_.push_back({setting.name, std::nullopt});
  }
  for (const SessionEffects::Watch& watch : effects.settings) {
    if (watch.assigned && !before.value(watch.name)) shown_.push_back({watch.name, std::nullopt});
  }
  for (std::uint32_t i = 0; i < shown_.size(); ++i) {
    visit.backend.query("SHOW " + sql::quote_identifier(shown_[i].name),
                        {.receiver = Receiver::kPooler, .tag = i});
  }
  if (shown_.empty()) visit.backend.query("", {.receiver = Receiver::kDiscard});
}

void ShowProbe::on_reply(const Entry& entry, const wire::Frame& reply) {
  if (entry.receiver != Receiver::kPooler || reply.type != wire::back::kDataRow) return;
  wire::Reader row(reply.body());
  row.uint16();
  shown_.at(entry.tag).value = row.value().value_or("");
}

bool ShowProbe::finish(const Visit& visit) {
  if (std::exchange(has_channels_, false)) {
    assume_channels(visit);
    return false;
  }
  const SessionEffects& effects = visit.effects;
  ClientSession& client = visit.client;
  Pins found = apparent_pins(effects);
  if (!effects.undescribed.empty()) found |= pin::kPrepared;
  if (effects.clues.computes_names) found |= pin::kUnnamedSetting;
  // After an error, a new name may be one that cannot be set. Only a COMMIT could have kept it.
  const auto dropped = std::erase_if(shown_, [&](const Setting& shown) {
    return effects.failed && !client.settings->value(shown.name);
  });
  if ((dropped > 0 && effects.commits) || std::erase_if(shown_, std::not_fn(is_movable)) > 0)
    found |= pin::kUnread;
  if (!shown_.empty())
    visit.backend.state.settings = client.settings = client.settings->with(shown_);
  client.pins |= found;
  return true;
}

}  // namespace pgbraid::session
