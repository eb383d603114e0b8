#include "pgbraid/base/hash.h"

#include <openssl/sha.h>

#include <array>
#include <cstdlib>
#include <random>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace pgbraid {
namespace {

using HashSecret = std::array<std::uint32_t, XXH3_SECRET_DEFAULT_SIZE / sizeof(std::uint32_t)>;

HashSecret draw_secret() {
  std::random_device random;
  HashSecret secret{};
  for (auto& word : secret) word = random();
  return secret;
}

// The first call decides what it is.
const HashSecret& process_secret(const HashSecret* adopted = nullptr) {
  static const HashSecret kSecret = adopted != nullptr ? *adopted : draw_secret();
  return kSecret;
}

Digest digest_of(const void* data, std::size_t size) {
  const auto hash =
      XXH3_128bits_withSecret(data, size, process_secret().data(), sizeof(HashSecret));
  return {hash.low64, hash.high64};
}

}  // namespace

Digest digest(std::string_view bytes) { return digest_of(bytes.data(), bytes.size()); }

std::string hash_secret() {
  return {reinterpret_cast<const char*>(process_secret().data()), sizeof(HashSecret)};
}

bool adopt_hash_secret(std::string_view secret) {
  HashSecret adopted{};
  if (secret.size() != sizeof adopted) return false;
  secret.copy(reinterpret_cast<char*>(adopted.data()), sizeof adopted);
  return process_secret(&adopted) == adopted;
}

Digest chain(Digest first, Digest second) {
  const std::array words{first.low, first.high, second.low, second.high};
  return digest_of(words.data(), sizeof words);
}

// Without a secret, only a cryptographic hash keeps a client from making two inputs collide.
Digest stable_digest(std::string_view bytes) {
  std::array<std::uint64_t, SHA256_DIGEST_LENGTH / sizeof(std::uint64_t)> words{};
  if (SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
             reinterpret_cast<unsigned char*>(words.data())) == nullptr) {
    std::abort();
  }
  return {words[0], words[1]};
}

Digest stable_chain(Digest first, Digest second) {
  const std::array words{first.low, first.high, second.low, second.high};
  const auto hash = XXH3_128bits(words.data(), sizeof words);
  return {hash.low64, hash.high64};
}

}  // namespace pgbraid
