#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

// OpenSSL's primitives over strings of bytes. Any thread may call them. They throw only if OpenSSL
// itself fails, as allocation does.
namespace pgbraid::auth {

inline constexpr std::size_t kSha256Size = 32;

[[nodiscard]] std::string sha256(std::string_view bytes);
[[nodiscard]] std::string hmac_sha256(std::string_view key, std::string_view bytes);
// Slow by design: never call it on a loop.
[[nodiscard]] std::string pbkdf2_sha256(std::string_view password, std::string_view salt,
                                        int iterations);
// Nothing where OpenSSL's policy forbids MD5.
[[nodiscard]] std::optional<std::string> md5_hex(std::string_view bytes);
[[nodiscard]] std::string random_bytes(std::size_t size);

// Takes the same time wherever the first difference is.
[[nodiscard]] bool same_bytes(std::string_view left, std::string_view right);

[[nodiscard]] std::string to_base64(std::string_view bytes);
// Accepts only what to_base64 writes.
[[nodiscard]] std::optional<std::string> from_base64(std::string_view text);

}  // namespace pgbraid::auth
