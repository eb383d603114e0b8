#include "pgbraid/config/tenant_key.h"

#include <charconv>

#include "pgbraid/config/text.h"

namespace pgbraid::config {

std::optional<TenantKey> TenantKey::parse(TenantType type, std::string_view text) {
  TenantKey key;
  key.type_ = type;
  if (text.empty()) return std::nullopt;
  if (type == TenantType::kText) key.borrowed_ = text;
  if (type == TenantType::kBigint && !key.read_bigint(text)) return std::nullopt;
  if (type == TenantType::kUuid && !key.read_uuid(text)) return std::nullopt;
  return key;
}

// Blanks, a sign and decimal digits: what every supported version of PostgreSQL accepts.
bool TenantKey::read_bigint(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.begin(), text.end(), bigint_);
  if (error != std::errc{} || end != text.end()) return false;
  const auto printed = std::to_chars(printed_.begin(), printed_.end(), bigint_);
  size_ = static_cast<std::uint8_t>(printed.ptr - printed_.begin());
  return true;
}

// As PostgreSQL: optional braces, and a hyphen allowed after any group of four digits.
bool TenantKey::read_uuid(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  if (text.starts_with('{') && text.ends_with('}')) text = text.substr(1, text.size() - 2);
  for (std::size_t i = 0; i < uuid_.size(); ++i) {
    if (i > 0 && i % 2 == 0 && text.starts_with('-')) text.remove_prefix(1);
    if (text.size() < 2) return false;
    std::uint8_t byte = 0;
    if (std::from_chars(text.data(), text.data() + 2, byte, 16).ptr != text.data() + 2)
      return false;
    text.remove_prefix(2);
    uuid_[i] = static_cast<char>(byte);
    if (i == 4 || i == 6 || i == 8 || i == 10) printed_[size_++] = '-';
    printed_[size_++] = kDigits[byte / 16];
    printed_[size_++] = kDigits[byte % 16];
  }
  return text.empty();
}

}  // namespace pgbraid::config
