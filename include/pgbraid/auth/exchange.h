#pragma once

#include <cstddef>
#include <cstdint>

#include "pgbraid/base/buffer.h"
#include "pgbraid/wire/protocol.h"
#include "pgbraid/wire/writer.h"

// What the two sides of a password exchange have in common.
namespace pgbraid::auth {

// The longest body of an authentication message, from either side.
inline constexpr std::size_t kMaxMessageSize = 8192;

// The number that opens an Authentication message.
enum class AuthRequest : std::int32_t {  // NOLINT(performance-enum-size): it is read from the wire.
  kOk = 0,
  kPassword = 3,
  kMd5 = 5,
  kSasl = 10,
  kSaslContinue = 11,
  kSaslFinal = 12,
};

// What an exchange needs next.
enum class Step : std::uint8_t {
  kMessage,  // The peer's next message.
  kKeys,     // The result of derive_keys(derivation()).
  kDone,
};

inline void write_request(Buffer& out, AuthRequest request, std::string_view data = {}) {
  wire::Writer(out, wire::back::kAuthentication)
      .int32(static_cast<std::int32_t>(request))
      .bytes(data);
}

}  // namespace pgbraid::auth
