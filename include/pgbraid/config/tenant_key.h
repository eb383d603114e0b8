#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace pgbraid::config {

enum class TenantType : std::uint8_t { kText, kBigint, kUuid };
[[nodiscard]] std::string_view name_of(TenantType value);

// A tenant's key in the one spelling that PostgreSQL prints for its type. Never allocates.
class TenantKey {
 public:
  // Nothing if `text` is empty or is no value of `type`. A text key points into `text`.
  [[nodiscard]] static std::optional<TenantKey> parse(TenantType type, std::string_view text);

  [[nodiscard]] TenantType type() const { return type_; }
  // Valid while this object lives.
  [[nodiscard]] std::string_view text() const {
    return type_ == TenantType::kText ? borrowed_ : std::string_view(printed_.data(), size_);
  }
  [[nodiscard]] std::int64_t bigint() const { return bigint_; }
  [[nodiscard]] std::string_view uuid_bytes() const { return {uuid_.data(), uuid_.size()}; }

  // Numbers by value, text and uuids by their bytes. Both keys have the same type.
  [[nodiscard]] bool operator<(const TenantKey& other) const {
    return type_ == TenantType::kBigint ? bigint_ < other.bigint_ : text() < other.text();
  }

 private:
  bool read_bigint(std::string_view text);
  bool read_uuid(std::string_view text);

  TenantType type_ = TenantType::kText;
  std::uint8_t size_ = 0;
  std::array<char, 36> printed_{};
  std::array<char, 16> uuid_{};
  std::int64_t bigint_ = 0;
  std::string_view borrowed_;
};

}  // namespace pgbraid::config
