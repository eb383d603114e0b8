#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

namespace pgbraid::engine {

// Issues cancel keys, and finds the client that a key belongs to. It is safe on any thread.
//
// The first eight bytes are laid out as PgBouncer's peers expect: bytes 1 and 2 hold the peer id,
// and the low two bits of byte 7 count the hops that a cancel may still make. Under protocol 3.2
// more bytes follow, derived from those.
class CancelKeys {
 public:
  struct Owner {
    std::uint64_t id = 0;
    unsigned worker = 0;
    bool long_key = false;
  };

  // One client's key, which stays registered until this object is destroyed.
  class Key {
   public:
    Key(CancelKeys& keys, Owner owner, int peer_id);
    // The key that another process has issued with these bits().
    [[nodiscard]] static Key reissue(CancelKeys& keys, Owner owner, std::uint64_t bits);
    Key(Key&& other) noexcept : keys_(std::exchange(other.keys_, nullptr)), bits_(other.bits_) {}
    Key& operator=(Key&&) = delete;
    ~Key();

    // The body of BackendKeyData.
    [[nodiscard]] std::string bytes(bool long_key) const;
    [[nodiscard]] std::int32_t pid() const { return static_cast<std::int32_t>(bits_ >> 32); }
    [[nodiscard]] std::uint64_t bits() const { return bits_; }
    [[nodiscard]] bool is_long() const;

   private:
    Key(CancelKeys* keys, std::uint64_t bits) : keys_(keys), bits_(bits) {}

    CancelKeys* keys_;
    std::uint64_t bits_ = 0;
  };

  // With `peered`, the hop count in the key is ignored, as a peer may have lowered it.
  [[nodiscard]] std::optional<Owner> find(std::string_view key, bool peered) const;
  [[nodiscard]] static int peer_of(std::string_view key);
  // The key to pass to a peer; nothing if it has made its last hop.
  [[nodiscard]] static std::optional<std::string> hop(std::string key);

 private:
  mutable std::mutex mutex_;
  absl::flat_hash_map<std::uint64_t, Owner> owners_;  // Guarded by mutex_.
};

}  // namespace pgbraid::engine
