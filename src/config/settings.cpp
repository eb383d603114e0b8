#include "pgbraid/config/settings.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>

#include "keys.h"

namespace pgbraid::config {
namespace {

// Takes off the quotes and the trailing comment that other ini dialects allow, where they cannot be
// part of the value. Elsewhere they are data, as in PgBouncer, and `doubts` gains a sentence.
std::string bare_value(const SettingKey& key, std::string_view text, Names& doubts) {
  if (key.trait == Trait::kVerbatim || key.trait == Trait::kSecret) return std::string(text);
  if (text.starts_with('"') || text.starts_with('\'')) {
    std::string_view rest = text;
    const auto inner = take_quoted(rest);
    rest = trim(rest);
    if (inner && (rest.empty() || rest[0] == ';' || rest[0] == '#')) return *inner;
    doubts.push_back(fmt::format("{}: quotes around a part of the value count as text", key.name));
  }
  if (text.find(kNoBreakSpace) != std::string_view::npos) {
    doubts.push_back(
        fmt::format("{}: the value holds a no-break space, which is not a blank", key.name));
  }
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != ';' && text[i] != '#') continue;
    if (i > 0 && kBlanks.find(text[i - 1]) == std::string_view::npos) continue;
    if (!std::holds_alternative<std::string Settings::*>(key.field)) {
      return std::string(trim(text.substr(0, i)));
    }
    doubts.push_back(fmt::format("{}: {} is part of the value; give a comment its own line",
                                 key.name, shown(text.substr(i))));
    break;
  }
  return std::string(text);
}

Names words_in(const std::string& text) {
  return absl::StrSplit(text, absl::ByAnyChar(", \t"), absl::SkipEmpty());
}

// Brings the other spellings that PgBouncer takes for some keys to the one that is parsed.
std::string usual_spelling(const SettingKey& key, std::string value) {
  if (key.name == "ignore_startup_parameters" || key.name == "syslog_facility")
    value = lower(value);
  if (key.name == "ignore_startup_parameters" || key.name == "listen_addr" ||
      key.name == "proxy_protocol_from")
    return print_value(words_in(value));
  // PgBouncer's sample file and manual write these placeholders.
  if (key.name.ends_with("_ca_file") && value == "<system default>") return "";
  if (key.name.ends_with("_tls13_ciphers") && value == "<empty>") return "";
  return value;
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

bool lists_user(const Names& users, std::string_view user) {
  return std::any_of(users.begin(), users.end(), [user](const std::string& item) {
    return item == user || contains(words_in(item), user);
  });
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

Result<Names> assign_setting(Settings& settings, const SettingKey& key, std::string_view text) {
  Names doubts;
  std::string value = usual_spelling(key, bare_value(key, trim(text), doubts));
  if (key.name == "stats_period" && value == "0") {
    value = key.default_text;
    doubts.push_back(
        fmt::format("stats_period cannot be 0, so it is {}; log_stats = 0 stops the line", value));
  }
  return key.assign(settings, value).map([&] { return doubts; });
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
