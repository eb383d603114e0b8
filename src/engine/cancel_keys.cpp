#include "pgbraid/engine/cancel_keys.h"

#include <openssl/crypto.h>
#include <openssl/rand.h>

#include <array>
#include <cstdlib>

#include "pgbraid/base/hash.h"

namespace pgbraid::engine {
namespace {

constexpr std::size_t kShortKeySize = 8;
constexpr std::size_t kLongKeySize = 36;
constexpr std::uint64_t kHopBits = 3;

void append_big_endian(std::string& bytes, std::uint64_t bits) {
  for (int shift = 56; shift >= 0; shift -= 8) bytes.push_back(static_cast<char>(bits >> shift));
}

std::string key_bytes(std::uint64_t bits, bool long_key) {
  std::string bytes;
  append_big_endian(bytes, bits);
  while (long_key && bytes.size() < kLongKeySize) append_big_endian(bytes, digest(bytes).low);
  bytes.resize(long_key ? kLongKeySize : kShortKeySize);
  return bytes;
}

std::uint64_t random_key(int peer_id) {
  std::uint64_t bits = 0;
  if (RAND_bytes(reinterpret_cast<unsigned char*>(&bits), sizeof bits) != 1) std::abort();
  bits >>= 1;  // Clients take the first four bytes for a process id.
  if (peer_id == 0) return bits;
  bits |= kHopBits;
  const auto id = static_cast<std::uint64_t>(peer_id);
  return (bits & ~(std::uint64_t{0xffff} << 40)) | (id & 0xff) << 48 | (id >> 8) << 40;
}

}  // namespace

CancelKeys::Key::Key(CancelKeys& keys, Owner owner, int peer_id) : keys_(&keys) {
  do {
    bits_ = random_key(peer_id);
    const std::lock_guard lock(keys.mutex_);
    if (keys.owners_.emplace(bits_, owner).second) return;
  } while (true);
}

CancelKeys::Key CancelKeys::Key::reissue(CancelKeys& keys, Owner owner, std::uint64_t bits) {
  const std::lock_guard lock(keys.mutex_);
  return {keys.owners_.emplace(bits, owner).second ? &keys : nullptr, bits};
}

bool CancelKeys::Key::is_long() const {
  if (keys_ == nullptr) return false;
  const std::lock_guard lock(keys_->mutex_);
  return keys_->owners_.at(bits_).long_key;
}

CancelKeys::Key::~Key() {
  if (keys_ == nullptr) return;
  const std::lock_guard lock(keys_->mutex_);
  keys_->owners_.erase(bits_);
}

std::string CancelKeys::Key::bytes(bool long_key) const { return key_bytes(bits_, long_key); }

std::optional<CancelKeys::Owner> CancelKeys::find(std::string_view key, bool peered) const {
  if (key.size() < kShortKeySize) return std::nullopt;
  std::uint64_t bits = 0;
  for (const char byte : key.substr(0, kShortKeySize))
    bits = bits << 8 | static_cast<unsigned char>(byte);
  if (peered) bits |= kHopBits;
  const std::lock_guard lock(mutex_);
  const auto found = owners_.find(bits);
  if (found == owners_.end()) return std::nullopt;
  const std::string expected = key_bytes(bits, found->second.long_key);
  const bool same = key.size() == expected.size() &&
                    CRYPTO_memcmp(key.data() + kShortKeySize, expected.data() + kShortKeySize,
                                  key.size() - kShortKeySize) == 0;
  return same ? std::optional(found->second) : std::nullopt;
}

int CancelKeys::peer_of(std::string_view key) {
  if (key.size() < kShortKeySize) return 0;
  return static_cast<unsigned char>(key[1]) | static_cast<unsigned char>(key[2]) << 8;
}

std::optional<std::string> CancelKeys::hop(std::string key) {
  if (key.size() < kShortKeySize || (static_cast<unsigned char>(key[7]) & kHopBits) == 0)
    return std::nullopt;
  --key[7];
  return key;
}

}  // namespace pgbraid::engine
