#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/clock.h"
#include "pgbraid/base/hash.h"

namespace pgbraid::session {

inline constexpr std::string_view kRole = "role";
inline constexpr std::string_view kSessionAuthorization = "session_authorization";
inline constexpr std::string_view kSearchPath = "search_path";
inline constexpr std::string_view kApplicationName = "application_name";
inline constexpr std::string_view kStatementTimeout = "statement_timeout";
inline constexpr std::string_view kIdleSessionTimeout = "idle_session_timeout";
inline constexpr std::string_view kTransactionTimeout = "transaction_timeout";
inline constexpr std::string_view kTempBuffers = "temp_buffers";

// The settings that the server uses when it parses a text, and sends no ParameterStatus for.
inline constexpr std::array<std::string_view, 6> kUnreportedParserSettings{
    "array_nulls",           "backslash_quote", "lc_monetary", "timezone_abbreviations",
    "transform_null_equals", "xmloption"};

// A longer value stays on its backend and pins the client, so that it costs the pooler no memory.
inline constexpr std::size_t kLongestMovableValue = std::size_t{256} << 10;

struct Setting {
  std::string name;  // In lower case.
  // In the server's encoding. Nothing stands for a custom name that the session has touched and
  // left at its default: it must then read as '' and not as undefined.
  std::optional<std::string> value;

  bool operator==(const Setting&) const = default;
};

// The settings that the pooler itself acts on. Nothing means that the server's default holds.
struct EnforcedSettings {
  std::optional<Duration> statement_timeout;
  std::optional<Duration> idle_session_timeout;
  std::optional<Duration> idle_transaction_timeout;
  std::optional<bool> read_committed;
  bool has_timeout = false;  // One of the timeouts above is on.
};

class Settings;
using SettingsRef = std::shared_ptr<const Settings>;

// The settings in which a session differs from a fresh one. Immutable, and sorted by name.
class Settings {
 public:
  // Of two settings with one name, the later wins.
  explicit Settings(std::vector<Setting> settings);
  [[nodiscard]] static SettingsRef make(std::vector<Setting> settings);
  [[nodiscard]] static const SettingsRef& none();

  [[nodiscard]] std::span<const Setting> all() const { return settings_; }
  [[nodiscard]] const Setting* find(std::string_view name) const;
  [[nodiscard]] std::optional<std::string_view> value(std::string_view name) const;
  [[nodiscard]] SettingsRef with(std::span<const Setting> changes) const;
  [[nodiscard]] SettingsRef without(std::span<const std::string_view> names) const;

  // Equal ids mean equal settings.
  [[nodiscard]] Digest id() const { return id_; }
  // Equal for settings under which a statement is parsed and planned alike. With `any_may_fold`,
  // the value of any setting may end up in a plan, through an IMMUTABLE function that reads it.
  [[nodiscard]] Digest environment(bool any_may_fold) const {
    return any_may_fold ? id_ : environment_;
  }
  [[nodiscard]] const EnforcedSettings& enforced() const { return enforced_; }
  // Whether it has any of kUnreportedParserSettings.
  [[nodiscard]] bool affects_parser() const { return affects_parser_; }

 private:
  std::vector<Setting> settings_;
  Digest id_;
  Digest environment_;
  EnforcedSettings enforced_;
  bool affects_parser_ = false;
};

[[nodiscard]] inline bool is_custom(std::string_view name) {
  return name.find('.') != std::string_view::npos;
}
[[nodiscard]] inline bool is_identity(std::string_view name) {
  return name == kRole || name == kSessionAuthorization;
}
// Whether a setting may change how a statement is parsed or planned, with no help from a user's
// function.
[[nodiscard]] bool shapes_statements(std::string_view name);
[[nodiscard]] std::string lower_case(std::string_view name);

}  // namespace pgbraid::session
