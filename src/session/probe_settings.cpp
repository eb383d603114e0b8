// The part of Probe that turns the values it read into the client's settings.

#include <algorithm>
#include <array>

#include "pgbraid/session/probe.h"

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

void Probe::gather_readings(const Scene& scene) {
  const auto add = [this](std::string name, const std::string& value) {
    const auto same = [&name](const Setting& reading) { return reading.name == name; };
    if (std::none_of(readings_.begin(), readings_.end(), same)) {
      readings_.push_back({std::move(name), value});
    }
  };
  for (const auto& [name, listed] : listed_) {
    if (listed.value) add(name, *listed.value);
  }
  for (const auto& [name, value] : scene.traces.reported) {
    if (scene.backend.defaults->access(lower_case(name)) == Access::kAnyone)
      add(lower_case(name), value);
  }
}

void Probe::absorb_settings(const Scene& scene) {
  Client& client = scene.client;
  SettingsRef& applied = scene.backend.residue.settings;
  const Settings& defaults = scene.backend.defaults->values();
  gather_readings(scene);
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
  if (scene.traces.settings.empty() && !scene.traces.reset_all &&
      (client.pins & pin::kSetting) == 0 &&
      std::all_of(readings_.begin(), readings_.end(), as_expected)) {
    return;
  }

  std::vector<Setting> present;
  std::vector<Setting> restored;
  for (const Setting& reading : readings_) {
    const Keep keep = judge(reading, scene);
    if (keep == Keep::kYes) present.push_back(reading);
    if (keep == Keep::kAsTouched) present.push_back({reading.name, std::nullopt});

    const Setting* startup = client.baseline->find(reading.name);
    const Traces::Watch* watch = scene.traces.find(reading.name);
    if (startup != nullptr && names_a_tenant(reading.name) && !as_expected(reading) &&
        (watch == nullptr || !watch->assigned) &&
        reading.value == defaults.value(reading.name).value_or("")) {
      restored.push_back(*startup);
    }
  }
  SettingsRef found = Settings::make(std::move(present));
  if (found->id() != applied->id()) applied = std::move(found);
  client.settings = restored.empty() ? applied : applied->with(restored);
}

Probe::Keep Probe::judge(const Setting& reading, const Scene& scene) {
  const Defaults& defaults = *scene.backend.defaults;
  const Access access = defaults.access(reading.name);
  if (access == Access::kNobody) return Keep::kNo;
  if (access == Access::kUnlisted) return judge_custom(reading, scene);

  const bool differs = defaults.values().value(reading.name) != reading.value;
  if (access == Access::kSuperuser && differs && !defaults.superuser() &&
      scene.client.baseline->find(reading.name) == nullptr) {
    found_pins_ |= pin::kSetting;
  }
  if (differs) return Keep::kYes;
  if (access != Access::kAnyone || is_identity(reading.name)) return Keep::kNo;
  // A value that the client chose stays its own, even if the server's default changes later.
  const Traces::Watch* watch = scene.traces.find(reading.name);
  const bool reset = scene.traces.reset_all || (watch != nullptr && watch->reset);
  const bool chosen = (watch != nullptr && watch->assigned) ||
                      scene.client.baseline->find(reading.name) != nullptr ||
                      (!reset && scene.backend.residue.settings->find(reading.name) != nullptr);
  return chosen ? Keep::kYes : Keep::kNo;
}

// For a name that a fresh backend does not list: a placeholder, or a library's that loaded later.
Probe::Keep Probe::judge_custom(const Setting& reading, const Scene& scene) {
  const std::string& name = reading.name;
  if (const auto listed = listed_.find(name); listed != listed_.end()) {
    if (listed->second.access == Access::kAnyone) {
      scene.context.learn_custom(name, Custom::kExtension);
    } else if (listed->second.value && !scene.backend.defaults->superuser()) {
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
    scene.context.learn_custom(name, reserved ? Custom::kExtension : Custom::kPlaceholder);
  } else if ((scene.client.pins & pin::kSetting) != 0 && !scene.context.customs.contains(name)) {
    found_pins_ |= pin::kSetting;  // It may be the privileged one.
  }

  const auto fallback = scene.backend.defaults->base().value(name);
  if (fallback) return *fallback == reading.value ? Keep::kNo : Keep::kYes;
  const Traces::Watch* watch = scene.traces.find(name);
  const bool emptied = (watch != nullptr && watch->assigned) ||
                       scene.backend.residue.settings->value(name) == std::string_view();
  return reading.value != "" || emptied ? Keep::kYes : Keep::kAsTouched;
}

}  // namespace pgbraid::session
