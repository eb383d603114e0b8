#include "pgbraid/session/setting_readings.h"

#include <algorithm>
#include <array>

namespace pgbraid::session {
namespace {

// Libraries that define settings once loaded, under a prefix that is no extension's name.
constexpr std::array<std::string_view, 8> kLibraryPrefixes{"auto_explain.", "auth_delay.", "hnsw.",
                                                           "ivfflat.",      "plperl.",     "pltcl.",
                                                           "pgaudit.",      "sepgsql."};

// A function may RESET these unseen, and the server's default must not replace a startup value.
bool names_a_tenant(std::string_view name) {
  return is_custom(name) || is_identity(name) || name == kSearchPath;
}

}  // namespace

void SettingReadings::begin(bool thorough) {
  thorough_ = thorough;
  found_pins_ = 0;
  readings_.clear();
  listed_.clear();
}

// Adds what pg_settings and ParameterStatus have shown, for names that were not asked for.
void SettingReadings::gather_readings(const Visit& visit) {
  const auto add = [this](std::string name, const std::string& value) {
    const auto same = [&name](const Setting& reading) { return reading.name == name; };
    if (std::none_of(readings_.begin(), readings_.end(), same)) {
      readings_.push_back({std::move(name), value});
    }
  };
  for (const auto& [name, listed] : listed_) {
    if (listed.value) add(name, *listed.value);
  }
  for (const auto& [name, value] : visit.effects.reported) {
    if (visit.backend.defaults->access(lower_case(name)) == Access::kAnyone)
      add(lower_case(name), value);
  }
}

bool SettingReadings::has_unfamiliar_name(const Visit& visit) const {
  const Defaults& defaults = *visit.backend.defaults;
  return std::ranges::any_of(readings_, [&](const Setting& reading) {
    return defaults.access(reading.name) == Access::kUnlisted &&
           !visit.context.customs.contains(reading.name) &&
           visit.backend.state.settings->find(reading.name) == nullptr &&
           defaults.base().find(reading.name) == nullptr;
  });
}

Pins SettingReadings::apply(const Visit& visit) {
  ClientSession& client = visit.client;
  SettingsRef& applied = visit.backend.state.settings;
  const Settings& defaults = visit.backend.defaults->values();
  gather_readings(visit);
  for (const Setting& reading : readings_) {
    // Its beginning is kept like any value, so that the next probe asks for it again.
    if (reading.value && reading.value->size() > kLongestMovableValue)
      found_pins_ |= pin::kHugeSetting;
  }
  const auto as_expected = [&](const Setting& reading) {
    const Setting* had = applied->find(reading.name);
    return had != nullptr ? had->value.value_or("") == reading.value
                          : defaults.value(reading.name) == reading.value;
  };
  if (visit.effects.settings.empty() && !visit.effects.reset_all &&
      (client.pins & pin::kSetting) == 0 &&
      std::all_of(readings_.begin(), readings_.end(), as_expected)) {
    return found_pins_;
  }

  std::vector<Setting> present;
  std::vector<Setting> restored;
  for (const Setting& reading : readings_) {
    const Keep keep = judge(reading, visit);
    if (keep == Keep::kYes) present.push_back(reading);
    if (keep == Keep::kAsTouched) present.push_back({reading.name, std::nullopt});

    const Setting* startup = client.baseline->find(reading.name);
    const SessionEffects::Watch* watch = visit.effects.find(reading.name);
    if (startup != nullptr && names_a_tenant(reading.name) && !as_expected(reading) &&
        (watch == nullptr || !watch->assigned) &&
        reading.value == defaults.value(reading.name).value_or("")) {
      restored.push_back(*startup);
    }
  }
  SettingsRef found = Settings::make(std::move(present));
  if (found->id() != applied->id()) applied = std::move(found);
  client.settings = restored.empty() ? applied : applied->with(restored);
  return found_pins_;
}

SettingReadings::Keep SettingReadings::judge(const Setting& reading, const Visit& visit) {
  const Defaults& defaults = *visit.backend.defaults;
  const Access access = defaults.access(reading.name);
  if (access == Access::kNobody) return Keep::kNo;
  if (access == Access::kUnlisted) return judge_custom(reading, visit);

  const bool differs = defaults.values().value(reading.name) != reading.value;
  if (access == Access::kSuperuser && differs && !defaults.superuser() &&
      visit.client.baseline->find(reading.name) == nullptr) {
    found_pins_ |= pin::kSetting;
  }
  if (differs) return Keep::kYes;
  // Without pg_settings, a SET that has changed nothing may be one that the server refuses.
  if (access != Access::kAnyone || is_identity(reading.name) ||
      !defaults.support().has(Feature::kSettingsView))
    return Keep::kNo;
  // A value that the client chose stays its own, even if the server's default changes later.
  const SessionEffects::Watch* watch = visit.effects.find(reading.name);
  const bool reset = visit.effects.reset_all || (watch != nullptr && watch->reset);
  const bool chosen = (watch != nullptr && watch->assigned) ||
                      visit.client.baseline->find(reading.name) != nullptr ||
                      (!reset && visit.backend.state.settings->find(reading.name) != nullptr);
  return chosen ? Keep::kYes : Keep::kNo;
}

// For a name that a fresh backend does not list: a placeholder, or a library's that loaded later.
SettingReadings::Keep SettingReadings::judge_custom(const Setting& reading, const Visit& visit) {
  const std::string& name = reading.name;
  if (const auto listed = listed_.find(name); listed != listed_.end()) {
    if (listed->second.access == Access::kAnyone) {
      visit.context.learn_custom(name, Custom::kExtension);
    } else if (listed->second.value && !visit.backend.defaults->superuser()) {
      found_pins_ |= pin::kSetting;
    }
    return listed->second.value ? Keep::kYes : Keep::kNo;
  }
  if (thorough_) {
    const std::string_view prefix = std::string_view(name).substr(0, name.find('.') + 1);
    const auto shares_prefix = [prefix](const auto& listed) {
      return listed.first.starts_with(prefix);
    };
    const bool reserved = std::find(kLibraryPrefixes.begin(), kLibraryPrefixes.end(), prefix) !=
                              kLibraryPrefixes.end() ||
                          std::any_of(listed_.begin(), listed_.end(), shares_prefix);
    visit.context.learn_custom(name, reserved ? Custom::kExtension : Custom::kPlaceholder);
  } else if ((visit.client.pins & pin::kSetting) != 0 && !visit.context.customs.contains(name)) {
    found_pins_ |= pin::kSetting;  // It may be the privileged one.
  }

  const auto fallback = visit.backend.defaults->base().value(name);
  if (fallback) return *fallback == reading.value ? Keep::kNo : Keep::kYes;
  const SessionEffects::Watch* watch = visit.effects.find(name);
  const bool emptied = (watch != nullptr && watch->assigned) ||
                       visit.backend.state.settings->value(name) == std::string_view();
  return reading.value != "" || emptied ? Keep::kYes : Keep::kAsTouched;
}

}  // namespace pgbraid::session
