#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "pgbraid/wire/messages.h"

// Hardened servers revoke catalogs, old ones lack functions, and some that speak PostgreSQL's
// protocol are not PostgreSQL at all. A pool tries its server once, and does without what it
// refuses.
namespace pgbraid::session {

enum class Feature : std::uint8_t {
  kOwnSql,  // The prefix, the probe and the scrub. Without it, none of the others is used.
  kCatalog,
  kSettingsView,
  kRoles,
  kRoleSettings,
  kStartTime,
  kRecovery,
  kEventTriggers,
  kDatabases,
  kHorizon,
  kLocks,
  kUnlock,
  kTemp,
  kCursors,
  kChannels,
  kPrepared,
  kSequences,
};

// A set of features. By default it has them all.
class ServerSupport {
 public:
  [[nodiscard]] static ServerSupport none() { return ServerSupport(UINT32_MAX); }
  ServerSupport() = default;

  template <typename... Features>
  [[nodiscard]] bool has(Features... features) const {
    return (lacking_ & (bit(features) | ...)) == 0;
  }
  [[nodiscard]] bool complete() const { return lacking_ == 0; }
  void remove(Feature feature) {
    lacking_ |= feature == Feature::kOwnSql ? UINT32_MAX : bit(feature);
  }
  bool operator==(const ServerSupport&) const = default;
  template <typename Archive>
  void serialize(Archive& archive) {
    archive(lacking_);
  }

 private:
  explicit ServerSupport(std::uint32_t lacking) : lacking_(lacking) {}
  static std::uint32_t bit(Feature feature) { return 1U << static_cast<unsigned>(feature); }

  std::uint32_t lacking_ = 0;
};

struct FeatureTrial {
  Feature feature;
  std::string_view name;     // As an operator would know it.
  std::string_view without;  // What the pool does in its absence.
  std::string query;         // A simple query that fails if the feature is refused.
};

// One for each feature, that of Feature::kOwnSql first.
[[nodiscard]] std::span<const FeatureTrial> feature_trials();
// All of their queries in one.
[[nodiscard]] const std::string& trial_of_everything();

// Whether the error would come again, unlike a cancel, a timeout or a shortage.
[[nodiscard]] bool is_refusal(std::string_view sqlstate);

// What the server lacks and what follows from that, in one line.
[[nodiscard]] std::string describe_step_down(ServerSupport support);

}  // namespace pgbraid::session
