#include "pgbraid/session/settings.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace pgbraid::session {
namespace {

// A time setting as PostgreSQL takes it: a number of milliseconds, or a number and a unit.
std::optional<Duration> parse_timeout(std::optional<std::string_view> text) {
  if (!text) return std::nullopt;
  double amount = 0;
  const auto parsed = std::from_chars(text->data(), text->data() + text->size(), amount);
  std::string_view unit = text->substr(static_cast<std::size_t>(parsed.ptr - text->data()));
  unit.remove_prefix(std::min(unit.find_first_not_of(' '), unit.size()));
  constexpr std::array<std::pair<std::string_view, double>, 7> kMilliseconds{
      {{"", 1}, {"us", 1e-3}, {"ms", 1}, {"s", 1e3}, {"min", 6e4}, {"h", 36e5}, {"d", 864e5}}};
  for (const auto& [name, scale] : kMilliseconds) {
    if (name == unit && amount * scale >= 0 && amount * scale <= INT32_MAX) {
      return std::chrono::milliseconds(static_cast<std::int64_t>(amount * scale));
    }
  }
  return std::nullopt;
}

}  // namespace

bool shapes_statements(std::string_view name) {
  constexpr std::array<std::string_view, 3> kHarmless{kApplicationName, "client_min_messages",
                                                      "synchronous_commit"};
  return !is_custom(name) &&
         std::find(kHarmless.begin(), kHarmless.end(), name) == kHarmless.end() &&
         !name.ends_with("_timeout") && !name.starts_with("default_transaction_") &&
         !name.starts_with("transaction_");
}

std::string lower_case(std::string_view name) {
  std::string lower(name);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

Settings::Settings(std::vector<Setting> settings) : settings_(std::move(settings)) {
  if (std::ranges::adjacent_find(settings_, std::greater_equal(), &Setting::name) !=
      settings_.end()) {
    std::ranges::reverse(settings_);
    std::ranges::stable_sort(settings_, {}, &Setting::name);
    settings_.erase(std::ranges::unique(settings_, {}, &Setting::name).begin(), settings_.end());
  }

  for (const Setting& setting : settings_) {
    const Digest name = digest(setting.name);
    const Digest both = setting.value ? chain(name, *setting.value) : name;
    id_ = chain(id_, both);
    affects_parser_ |= std::ranges::count(kUnreportedParserSettings, setting.name) > 0;
    if (setting.value && shapes_statements(setting.name)) environment_ = chain(environment_, both);
  }
  enforced_ = {parse_timeout(value(kStatementTimeout)), parse_timeout(value(kIdleSessionTimeout)),
               parse_timeout(value("idle_in_transaction_session_timeout"))};
  enforced_.has_timeout = std::max({enforced_.statement_timeout, enforced_.idle_session_timeout,
                                    enforced_.idle_transaction_timeout}) > Duration::zero();
  if (const auto level = value("default_transaction_isolation")) {
    enforced_.read_committed = *level == "read committed";
  }
}

SettingsRef Settings::make(std::vector<Setting> settings) {
  return std::make_shared<const Settings>(std::move(settings));
}

const SettingsRef& Settings::none() {
  static const SettingsRef kNone = make({});
  return kNone;
}

const Setting* Settings::find(std::string_view name) const {
  // A client has few settings, and most of their names differ from this one even in length.
  constexpr std::size_t kFew = 8;
  std::span<const Setting> range = settings_;
  while (range.size() > kFew && !name.empty()) {
    const std::size_t half = range.size() / 2;
    const std::string& middle = range[half].name;
    const bool before =
        name[0] == middle[0] ? name < middle : std::char_traits<char>::lt(name[0], middle[0]);
    range = before ? range.first(half) : range.subspan(half);
  }
  for (const Setting& setting : range) {
    if (setting.name.size() == name.size() && setting.name == name) return &setting;
  }
  return nullptr;
}

std::optional<std::string_view> Settings::value(std::string_view name) const {
  const Setting* setting = find(name);
  if (setting == nullptr || !setting->value) return std::nullopt;
  return *setting->value;
}

SettingsRef Settings::with(std::span<const Setting> changes) const {
  auto settings = settings_;
  settings.insert(settings.end(), changes.begin(), changes.end());
  return make(std::move(settings));
}

SettingsRef Settings::without(std::span<const std::string_view> names) const {
  auto settings = settings_;
  std::erase_if(settings, [names](const Setting& setting) {
    return std::find(names.begin(), names.end(), setting.name) != names.end();
  });
  return make(std::move(settings));
}

}  // namespace pgbraid::session
