#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "pgbraid/config/text.h"
#include "values.h"

// Each key is declared once. The parser, SET, the environment, SHOW CONFIG and the reference page
// all walk these tables.
namespace pgbraid::config {

enum class Trait : std::uint8_t {
  kPlain,
  kRestart,   // A reload keeps the running value.
  kVerbatim,  // Free text such as SQL: quotes, ; and # are part of it.
  kSecret,    // Verbatim, and never shown.
  kUnused,    // Has no object here; `help` says why.
  kServer,    // In [databases]: describes a server, so a sharded line may not have it.
};

template <typename Owner, typename... Types>
struct Key {
  std::string_view name;
  std::variant<Types Owner::*...> field;  // Picks the parser.
  std::string_view default_text;          // Parsed exactly like a user's value.
  std::string_view help;
  Trait trait = Trait::kPlain;
  Bounds bounds = {};

  Result<> assign(Owner& owner, std::string_view text) const {
    const Bounds how{bounds.min, bounds.max, std::is_same_v<Owner, Settings>};
    auto done =
        std::visit([&](auto member) { return read_value(text, how, owner.*member); }, field);
    if (!done) return fail(std::string(name) + ": " + done.error());
    return {};
  }

  [[nodiscard]] static Owner defaults(std::span<const Key> keys) {
    Owner owner;
    for (const Key& key : keys) {
      if (!key.default_text.empty()) assume(key.assign(owner, key.default_text));
    }
    return owner;
  }

  // `wanted` is in lower case.
  [[nodiscard]] static const Key* find(std::span<const Key> keys, std::string_view wanted) {
    for (const Key& key : keys) {
      if (key.name == wanted) return &key;
    }
    return nullptr;
  }

  [[nodiscard]] static std::string nearest(std::span<const Key> keys, std::string_view wanted) {
    std::vector<std::string_view> names;
    for (const Key& key : keys) names.push_back(key.name);
    return suggestion(wanted, names);
  }
};

using SettingKey = Key<Settings, bool, int, std::size_t, Duration, std::string, Names, PoolMode,
                       AuthType, SslMode, Sharing, LogFormat>;
using DatabaseKey = Key<Database, bool, Duration, std::string, Names, std::vector<int>,
                        std::vector<Shard>, std::optional<int>, std::optional<Duration>,
                        std::optional<PoolMode>, std::optional<SslMode>, std::optional<std::string>,
                        LoadBalance, TargetSession, TenantType, ReplicaConsistency, ShardBy>;
using UserKey =
    Key<User, std::string, std::optional<int>, std::optional<Duration>, std::optional<PoolMode>>;
using PeerKey = Key<Peer, int, std::string, std::optional<int>>;
using TenantLineKey =
    Key<Tenant, std::string, std::optional<int>, std::optional<double>, std::optional<Duration>>;

struct SettingGroup {
  std::string_view title;
  std::span<const SettingKey> keys;
};
[[nodiscard]] std::span<const SettingGroup> setting_groups();
// Every group's keys, sorted by name.
[[nodiscard]] std::span<const SettingKey> setting_keys();

[[nodiscard]] std::span<const DatabaseKey> database_keys();
[[nodiscard]] std::span<const UserKey> user_keys();
[[nodiscard]] std::span<const PeerKey> peer_keys();
[[nodiscard]] std::span<const TenantLineKey> tenant_keys();

// The key called `name`, in any letter case.
[[nodiscard]] Result<const SettingKey*> find_setting(std::string_view name);
// Sets one value as a user wrote it. Gives a sentence for each part that may be meant otherwise.
Result<Names> assign_setting(Settings& settings, const SettingKey& key, std::string_view text);
// Puts back the running value of each restart-only key, and lists those that differed.
[[nodiscard]] Names keep_restart_values(Settings& fresh, const Settings& running);

inline constexpr Bounds kPortBounds{1, 65535};
inline constexpr Bounds kPeerIdBounds{1, 16383};

}  // namespace pgbraid::config
