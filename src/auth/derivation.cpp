#include "pgbraid/auth/derivation.h"

#include <absl/container/flat_hash_map.h>

#include <mutex>

#include "pgbraid/auth/crypto.h"

namespace pgbraid::auth {
namespace {

// Caches derived keys in two generations. When the young one is full it replaces the old one, which
// drops the keys that were not used meanwhile.
class KeyCache {
 public:
  std::optional<ScramKeys> find(const std::string& name) {
    const std::lock_guard lock(mutex_);
    if (const auto it = young_.find(name); it != young_.end()) return it->second;
    auto node = old_.extract(name);
    if (node.empty()) return std::nullopt;
    add_locked(name, node.mapped());
    return std::move(node.mapped());
  }

  void add(const std::string& name, const ScramKeys& keys) {
    const std::lock_guard lock(mutex_);
    add_locked(name, keys);
  }

 private:
  static constexpr std::size_t kGenerationSize = 16'384;

  void add_locked(const std::string& name, const ScramKeys& keys) {
    if (young_.size() == kGenerationSize) old_ = std::exchange(young_, {});
    young_.insert_or_assign(name, keys);
  }

  std::mutex mutex_;
  absl::flat_hash_map<std::string, ScramKeys> young_;
  absl::flat_hash_map<std::string, ScramKeys> old_;
};

// Never destroyed: a derivation may still be running on another thread at exit.
KeyCache& key_cache() {
  static auto* const kCache = new KeyCache;
  return *kCache;
}

std::string cache_name(const Derivation& derivation) {
  return sha256(std::to_string(derivation.iterations) + ':' +
                std::to_string(derivation.salt.size()) + ':' + derivation.salt +
                derivation.password);
}

}  // namespace

std::optional<ScramKeys> cached_keys(const Derivation& derivation) {
  return key_cache().find(cache_name(derivation));
}

ScramKeys derive_keys(const Derivation& derivation) {
  if (auto keys = cached_keys(derivation)) return std::move(*keys);
  const auto& [password, salt, iterations, expected] = derivation;
  const std::string salted = pbkdf2_sha256(saslprep(password), salt, iterations);
  const std::string client_key = hmac_sha256(salted, "Client Key");
  ScramKeys keys{{iterations, salt, sha256(client_key), hmac_sha256(salted, "Server Key")},
                 client_key};
  if (expected.empty() || same_bytes(expected, keys.verifier.stored_key)) {
    key_cache().add(cache_name(derivation), keys);
  }
  return keys;
}

std::string salt_for(std::string_view user) {
  constexpr std::size_t kSaltSize = 16;  // As PostgreSQL's own.
  static const std::string kKey = random_bytes(kSha256Size);
  return hmac_sha256(kKey, user).substr(0, kSaltSize);
}

}  // namespace pgbraid::auth
