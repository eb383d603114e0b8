#include "pgbraid/config/settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "keys.h"

namespace pgbraid::config {
namespace {

// Takes off the quotes and the trailing comment that other ini dialects allow. PgBouncer reads
// them as data: harmless where that is an error anyway, but in a name or path a comment is
// ambiguous.
Result<std::string> bare_value(const SettingKey& key, std::string_view text) {
  if (key.trait == Trait::kVerbatim || key.trait == Trait::kSecret) return std::string(text);
  if (text.starts_with('"') || text.starts_with('\'')) {
    std::string_view rest = text;
    const auto inner = take_quoted(rest);
    rest = trim(rest);
    if (inner && (rest.empty() || rest[0] == ';' || rest[0] == '#')) return *inner;
    return fail(fmt::format("{}: put quotes around the whole value or leave them out", key.name));
  }
  if (text.find(kNoBreakSpace) != std::string_view::npos) {
    return fail(fmt::format(
        "{}: the value holds a no-break space; retype the blank, or quote the value", key.name));
  }
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != ';' && text[i] != '#') continue;
    if (i > 0 && kBlanks.find(text[i - 1]) == std::string_view::npos) continue;
    if (!std::holds_alternative<std::string Settings::*>(key.field)) {
      return std::string(trim(text.substr(0, i)));
    }
    return fail(
        fmt::format("{}: {} may be a comment; give it its own line, or quote the whole value",
                    key.name, shown(text.substr(i))));
  }
  return std::string(text);
}

std::string print_setting(const Settings& settings, const SettingKey& key) {
  std::string value =
      std::visit([&](auto member) { return print_value(settings.*member); }, key.field);
  return key.trait == Trait::kSecret && !value.empty() ? "********" : value;
}

}  // namespace

bool contains(const Names& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

std::span<const SettingKey> setting_keys() {
  static const auto sorted = [] {
    std::vector<SettingKey> keys;
    for (const auto& group : setting_groups())
      keys.insert(keys.end(), group.keys.begin(), group.keys.end());
    std::sort(keys.begin(), keys.end(),
              [](const auto& a, const auto& b) { return a.name < b.name; });
    return keys;
  }();
  return sorted;
}

Settings default_settings() { return SettingKey::defaults(setting_keys()); }

Result<const SettingKey*> find_setting(std::string_view name) {
  if (const auto* key = SettingKey::find(setting_keys(), lower(name))) return key;
  // `pool_size` is a key of the other sections, and by its letters is nearest to `pool_mode`.
  const std::string_view meant = lower(name) == "pool_size" ? "default_pool_size" : name;
  return fail(
      fmt::format("unknown setting {}{}", shown(name), SettingKey::nearest(setting_keys(), meant)));
}

Result<> assign_setting(Settings& settings, const SettingKey& key, std::string_view text) {
  auto value = bare_value(key, trim(text));
  if (!value) return fail(value.error());
  if (key.name == "ignore_startup_parameters" || key.name == "syslog_facility")
    *value = lower(*value);
  // PgBouncer's sample file writes this placeholder.
  if (key.name.ends_with("_ca_file") && *value == "<system default>") value->clear();
  return key.assign(settings, *value);
}

Names keep_restart_values(Settings& fresh, const Settings& running) {
  Names changed;
  for (const SettingKey& key : setting_keys()) {
    if (key.trait != Trait::kRestart) continue;
    std::visit(
        [&](auto member) {
          if (fresh.*member != running.*member) changed.emplace_back(key.name);
          fresh.*member = running.*member;
        },
        key.field);
  }
  return changed;
}

std::vector<SettingRow> show_config(const Settings& settings) {
  std::vector<SettingRow> rows;
  for (const SettingKey& key : setting_keys()) {
    rows.push_back(
        {key.name, print_setting(settings, key), key.default_text, key.trait != Trait::kRestart});
  }
  return rows;
}

}  // namespace pgbraid::config
