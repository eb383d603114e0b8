#include <array>
#include <bit>

#include "pgbraid/routing/placement.h"

// PostgreSQL hashes a partition key with a seeded variant of Bob Jenkins' lookup3.
namespace pgbraid::routing {
namespace {

constexpr std::uint64_t kPartitionSeed = 0x7A5B22367996DCFD;
// Added when a column's hash is combined into the row's, which starts at zero.
constexpr std::uint64_t kCombineOffset = 0x49A0F4DD15E5A8E3;
constexpr std::size_t kBlockSize = 12;

// The state of one lookup3 hash.
class Lookup3 {
 public:
  explicit Lookup3(std::size_t size) {
    words_.fill(0x9E3779B9U + 3923095U + static_cast<std::uint32_t>(size));
    words_[0] += static_cast<std::uint32_t>(kPartitionSeed >> 32U);
    words_[1] += static_cast<std::uint32_t>(kPartitionSeed);
    mix();
  }

  std::uint64_t hash(std::string_view bytes) {
    for (; bytes.size() >= kBlockSize; bytes.remove_prefix(kBlockSize)) {
      for (std::size_t i = 0; i < kBlockSize; ++i) add(bytes[i], i);
      mix();
    }
    // The tail skips the low byte of the third word.
    for (std::size_t i = 0; i < bytes.size(); ++i) add(bytes[i], i < 8 ? i : i + 1);
    finish();
    return std::uint64_t{words_[1]} << 32U | words_[2];
  }

 private:
  void add(char byte, std::size_t position) {
    words_[position / 4] += std::uint32_t{static_cast<std::uint8_t>(byte)} << (position % 4 * 8);
  }

  void mix() {
    std::size_t turn = 0;
    for (const int rotation : {4, 6, 8, 16, 19, 4}) {
      std::uint32_t& word = words_[turn % 3];
      std::uint32_t& before = words_[(turn + 2) % 3];
      word = (word - before) ^ std::rotl(before, rotation);
      before += words_[++turn % 3];
    }
  }

  void finish() {
    std::size_t turn = 1;
    for (const int rotation : {14, 11, 25, 16, 4, 14, 24}) {
      const std::uint32_t before = words_[turn % 3];
      std::uint32_t& word = words_[++turn % 3];
      word = (word ^ before) - std::rotl(before, rotation);
    }
  }

  std::array<std::uint32_t, 3> words_{};
};

std::uint64_t hash_bytes(std::string_view bytes) { return Lookup3(bytes.size()).hash(bytes); }

// Folded to 32 bits in such a way that a bigint hashes like the equal integer.
std::uint64_t hash_bigint(std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  const std::uint64_t folded = bits ^ ((value < 0 ? ~bits : bits) >> 32U);
  std::array<char, 4> bytes{};
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(folded >> (8 * i));
  return hash_bytes({bytes.data(), bytes.size()});
}

}  // namespace

std::size_t hash_remainder(const config::TenantKey& key, std::size_t modulus) {
  using config::TenantType;
  const std::uint64_t hash =
      key.type() == TenantType::kBigint
          ? hash_bigint(key.bigint())
          : hash_bytes(key.type() == TenantType::kUuid ? key.uuid_bytes() : key.text());
  return (hash + kCombineOffset) % modulus;
}

}  // namespace pgbraid::routing
