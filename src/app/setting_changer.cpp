#include "setting_changer.h"

#include <fmt/core.h>

#include <optional>

#include "pgbraid/config/load.h"
#include "pgbraid/config/text.h"

namespace pgbraid::app {
namespace {

// The key's setting for a certificate's, and the reverse. Nothing for any other setting.
std::optional<std::string> other_half_of(std::string_view setting) {
  for (const std::string side : {"client", "server"}) {
    if (setting == side + "_tls_cert_file") return side + "_tls_key_file";
    if (setting == side + "_tls_key_file") return side + "_tls_cert_file";
  }
  return std::nullopt;
}

bool is_readable_file(const std::string& path) {
  const auto text = config::system_sources().read(path);
  return text && text->has_value();
}

}  // namespace

Result<std::string> SettingChanger::set(const config::Snapshot& running, const std::string& name,
                                        const std::string& value) {
  const std::string setting = lower(name);
  const auto other_half = other_half_of(setting);
  const auto held = other_half ? held_.find(*other_half) : held_.end();

  auto next = config::with_setting(running, setting, value);
  if (next && held != held_.end()) next = config::with_setting(**next, held->first, held->second);
  const Result<> applied = apply_(std::move(next));
  if (applied) {
    assigned[setting] = value;
    if (held != held_.end()) {
      assigned[held->first] = held->second;
      held_.erase(held);
    }
    held_.erase(setting);
    return "";
  }
  if (!other_half || held != held_.end() || !is_readable_file(value)) return fail(applied.error());
  held_[setting] = value;
  return fmt::format("{} takes effect once {} is set to match it ({})", setting, *other_half,
                     applied.error());
}

}  // namespace pgbraid::app
