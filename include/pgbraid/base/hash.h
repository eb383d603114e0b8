#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace pgbraid {

// A 128-bit hash. Equal digests are taken to mean equal input. Unless it is a stable one, it is
// keyed with a secret that is drawn at start-up, and means nothing outside this process.
struct Digest {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  bool operator==(const Digest&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Digest& digest) {  // NOLINT(readability-identifier-naming)
    return H::combine(std::move(state), digest.low);
  }
};

[[nodiscard]] Digest digest(std::string_view bytes);

// In an upgrade the new process adopts the old one's secret. That fails once it has made a digest.
[[nodiscard]] std::string hash_secret();
[[nodiscard]] bool adopt_hash_secret(std::string_view secret);

// The digest of `first` followed by `second`; order matters.
[[nodiscard]] Digest chain(Digest first, Digest second);
[[nodiscard]] inline Digest chain(Digest first, std::string_view second) {
  return chain(first, digest(second));
}

// A digest that is the same in every process. It takes some twenty times as long as a keyed one.
[[nodiscard]] Digest stable_digest(std::string_view bytes);
// Like chain(), and as quick, for two stable digests.
[[nodiscard]] Digest stable_chain(Digest first, Digest second);

}  // namespace pgbraid
