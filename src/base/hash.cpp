#include "pgbraid/base/hash.h"

#include <array>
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

Digest digest_of(const void* data, std::size_t size) {
  static const HashSecret kSecret = draw_secret();
  const auto hash = XXH3_128bits_withSecret(data, size, kSecret.data(), sizeof kSecret);
  return {hash.low64, hash.high64};
}

}  // namespace

Digest digest(std::string_view bytes) { return digest_of(bytes.data(), bytes.size()); }

Digest chain(Digest first, Digest second) {
  const std::array words{first.low, first.high, second.low, second.high};
  return digest_of(words.data(), sizeof words);
}

}  // namespace pgbraid
