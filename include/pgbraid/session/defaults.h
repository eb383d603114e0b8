#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "pgbraid/base/name_table.h"
#include "pgbraid/session/question.h"
#include "pgbraid/session/report.h"
#include "pgbraid/session/server_support.h"
#include "pgbraid/session/settings.h"

namespace pgbraid::session {

// Who may change a setting in a session.
enum class Access : std::uint8_t { kNobody, kSuperuser, kAnyone, kUnlisted };

[[nodiscard]] Access access_named(std::string_view context);

// The pooler's light statements could run into a shorter statement_timeout.
inline constexpr Duration kShortestSafeTimeout = std::chrono::milliseconds(500);

// What decides the questions for a new backend.
struct DefaultsInquiry {
  ServerSupport support;
  bool after_connect_query = false;
  bool may_have_login_trigger = false;
  // With blanks between them: the custom settings that connect_query is seen to set, and its names.
  std::string settings;
  std::string functions;
};

// What a pool's backends look like once through their login triggers and connect_query. Immutable.
class Defaults {
 public:
  // The server must have Feature::kOwnSql.
  [[nodiscard]] static std::vector<Question> questions(const DefaultsInquiry& inquiry);
  // Among the answers to those, the one to horizon_query().
  [[nodiscard]] static const std::vector<wire::Row>& horizon_among(const RowSets& answers);
  Defaults() = default;  // Of a server that has not been seen.
  explicit Defaults(const RowSets& answers, const DefaultsInquiry& inquiry = {});
  // Of a server that lacks that feature, and so has told only what it reports by itself.
  explicit Defaults(const Report& report);
  [[nodiscard]] bool same_as(const Defaults& other) const {
    return values_->id() == other.values_->id() && fingerprint_ == other.fingerprint_ &&
           support_ == other.support_ && superuser_ == other.superuser_ &&
           base_->id() == other.base_->id();
  }

  [[nodiscard]] ServerSupport support() const { return support_; }
  [[nodiscard]] const Settings& values() const { return *values_; }
  // What login triggers and connect_query have set. A scrub undoes it, and then puts it back.
  [[nodiscard]] const Settings& base() const { return *base_; }
  // Whether login triggers alone made the base. A client's RESET undoes their work for good, as it
  // would directly, and they override its startup parameters.
  [[nodiscard]] bool base_from_triggers() const { return base_from_triggers_; }
  // A new client's settings, given its startup parameters.
  [[nodiscard]] SettingsRef after_login_triggers(const SettingsRef& parameters) const;
  // What is put back after a client's RESET.
  [[nodiscard]] const Settings& reset_base() const {
    return base_from_triggers_ ? *Settings::none() : *base_;
  }
  // Whether the base has this setting, or any, that the login role is not allowed to put back.
  [[nodiscard]] bool is_privileged_base(std::string_view name) const {
    return has_privileged_base_ && access(name) == Access::kSuperuser && base_->value(name);
  }
  [[nodiscard]] bool has_privileged_base() const { return has_privileged_base_; }
  [[nodiscard]] Access access(std::string_view name) const;
  // Whether connect_query has prepared a statement of this name.
  [[nodiscard]] bool prepares(std::string_view name) const;
  // What login_defaults_query() answered.
  [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }
  [[nodiscard]] const std::string& database_oid() const { return database_oid_; }
  [[nodiscard]] bool superuser() const { return superuser_; }
  // When the questions were asked. A backend's Report follows a promotion.
  [[nodiscard]] bool standby() const { return standby_; }

  // For an upgrade, which must carry every field.
  template <typename Archive>
  void serialize(Archive& archive) {
    auto& [support, values, base, access, statements, fingerprint, oid, from_triggers, role,
           privileged, superuser, standby] = *this;
    archive(support, values, base, access, statements, fingerprint, oid, from_triggers, role,
            privileged, superuser, standby);
  }

 private:
  [[nodiscard]] static NameTable<Access> fleeting_settings();

  ServerSupport support_;
  SettingsRef values_ = Settings::none();
  SettingsRef base_ = Settings::none();
  NameTable<Access> access_ = fleeting_settings();
  std::vector<std::string> statements_;
  std::string fingerprint_;
  std::string database_oid_;
  bool base_from_triggers_ = false;
  bool role_from_triggers_ = false;
  bool has_privileged_base_ = false;
  bool superuser_ = false;
  bool standby_ = false;
};
using DefaultsRef = std::shared_ptr<const Defaults>;

// A timeout that the pooler enforces for a session with these settings; zero if there is none.
[[nodiscard]] inline Duration timeout_of(std::optional<Duration> EnforcedSettings::* which,
                                         const Settings& settings, const Defaults& defaults) {
  return (settings.enforced().*which)
      .value_or((defaults.values().enforced().*which).value_or(Duration::zero()));
}

[[nodiscard]] inline bool is_read_committed(const Settings& settings, const Defaults& defaults) {
  return settings.enforced().read_committed.value_or(
      defaults.values().enforced().read_committed.value_or(false));
}

}  // namespace pgbraid::session
