#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/buffer.h"
#include "pgbraid/base/result.h"
#include "pgbraid/wire/messages.h"
#include "pgbraid/wire/protocol.h"

// The packets that open a connection. They have a length but no type byte.
namespace pgbraid::wire {

inline constexpr std::size_t kMaxStartupSize = 10'000;  // Without the length; PostgreSQL's limit.
inline constexpr std::size_t kMaxCancelSecretSize = 256;
inline constexpr std::size_t kMaxNameSize = 63;  // Of a user or a database.

// The packet at the front of a new connection. Views point into the stream.
struct FirstPacket {
  enum class Kind : std::uint8_t {
    kNeedMore,
    kBadLength,
    kSslRequest,
    kGssEncRequest,
    kCancelRequest,  // `body` is the key: a process id, then a secret of 1 to 256 bytes.
    kStartup,
  };

  Kind kind = Kind::kNeedMore;
  std::size_t size = 0;      // Of the whole packet.
  std::int32_t version = 0;  // As asked for; any number that is not a request's code.
  std::string_view body;     // What follows the version.
};

[[nodiscard]] FirstPacket peek_first_packet(std::string_view stream);

struct Parameter {
  std::string name;
  std::string value;

  bool operator==(const Parameter&) const = default;
};
using Parameters = std::vector<Parameter>;

enum class Replication : std::uint8_t { kNone, kPhysical, kLogical };

struct Startup {
  std::int32_t version = kProtocol30;           // To be spoken: never above 3.2.
  bool must_negotiate = false;                  // The client is owed a NegotiateProtocolVersion.
  std::vector<std::string> unknown_extensions;  // The `_pq_.` names; none is supported.
  std::string user;
  std::string database;  // The user's name if none was given.
  Replication replication = Replication::kNone;
  // Settings in the order PostgreSQL applies them: those in `options`, then the packet's own.
  // Each name appears once, ignoring case, where and as it was last given.
  Parameters parameters;
};

// Settings named in `ignored` are dropped, whatever their case, and the name `options` drops all
// of that string. Those that PgBouncer always tracks, and the comma list `tracked`, are spared.
[[nodiscard]] Result<Startup, Error> read_startup(const FirstPacket& packet,
                                                  std::span<const std::string> ignored = {},
                                                  std::string_view tracked = {});

// The settings in the value of `options`: `-c name=value` or `--name=value`, split at blanks
// that no backslash escapes.
[[nodiscard]] Result<Parameters> split_options(std::string_view options);

void write_startup(Buffer& out, std::int32_t version, std::string_view user,
                   std::string_view database, std::span<const Parameter> parameters = {});
void write_ssl_request(Buffer& out);
// `key` is the body of BackendKeyData.
void write_cancel_request(Buffer& out, std::string_view key);
void write_negotiation(Buffer& out, const Startup& startup);

}  // namespace pgbraid::wire
