#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "pgbraid/base/name_table.h"
#include "pgbraid/session/question.h"
#include "pgbraid/session/settings.h"

namespace pgbraid::session {

// Who may change a setting in a session.
enum class Access : std::uint8_t { kNobody, kSuperuser, kAnyone, kUnlisted };

[[nodiscard]] Access access_named(std::string_view context);

// What a pool's backends look like once logged in and through connect_query. Immutable.
class Defaults {
 public:
  // `names` lists the custom names that connect_query is seen to set, with blanks between them.
  [[nodiscard]] static std::vector<Question> questions(const std::string& names,
                                                       bool after_connect_query);
  Defaults() = default;  // Of a server that has not been seen.
  explicit Defaults(const RowSets& answers);
  [[nodiscard]] bool same_as(const Defaults& other) const {
    return values_->id() == other.values_->id() && fingerprint_ == other.fingerprint_ &&
           superuser_ == other.superuser_ && base_->id() == other.base_->id();
  }

  [[nodiscard]] const Settings& values() const { return *values_; }
  // What connect_query has set. A scrub or a RESET undoes it, so both put it back.
  [[nodiscard]] const Settings& base() const { return *base_; }
  [[nodiscard]] Access access(std::string_view name) const;
  // Whether connect_query has prepared a statement of this name.
  [[nodiscard]] bool prepares(std::string_view name) const;
  // What catalog::login_defaults_query() answered.
  [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }
  [[nodiscard]] bool superuser() const { return superuser_; }
  // When the questions were asked. A backend's Report follows a promotion.
  [[nodiscard]] bool standby() const { return standby_; }

 private:
  SettingsRef values_ = Settings::none();
  SettingsRef base_ = Settings::none();
  NameTable<Access> access_;
  std::vector<std::string> statements_;
  std::string fingerprint_;
  bool superuser_ = false;
  bool standby_ = false;
};
using DefaultsRef = std::shared_ptr<const Defaults>;

// A timeout that the pooler enforces for a session with these settings; zero if there is none.
[[nodiscard]] inline Duration timeout_of(std::optional<Duration> Conduct::* which,
                                         const Settings& settings, const Defaults& defaults) {
  return (settings.conduct().*which)
      .value_or((defaults.values().conduct().*which).value_or(Duration::zero()));
}

}  // namespace pgbraid::session
