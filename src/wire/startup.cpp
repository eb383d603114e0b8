#include "pgbraid/wire/startup.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <optional>

#include "pgbraid/base/text.h"
#include "pgbraid/wire/reader.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::wire {
namespace {

constexpr std::size_t kFirstPacketHeaderSize = 8;

tl::unexpected<Error> bad_startup(const char* code, std::string message) {
  return tl::unexpected(Error{code, std::move(message)});
}

std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  bool escaped = false;
  for (const char c : text) {
    if (!escaped && absl::ascii_isspace(static_cast<unsigned char>(c))) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    escaped = !escaped && c == '\\';
    if (!escaped) words.back() += c;
  }
  return words;
}

// PostgreSQL takes `database`, or a boolean cut to any length that leaves no doubt.
std::optional<Replication> read_replication(std::string_view text) {
  if (text == "database") return Replication::kLogical;
  const std::string word = lower(text);
  const auto starts = [&word](std::string_view whole) { return whole.starts_with(word); };
  if (word.empty() || word == "o") return std::nullopt;
  if (starts("true") || starts("yes") || starts("on") || starts("1")) return Replication::kPhysical;
  if (starts("false") || starts("no") || starts("off") || starts("0")) return Replication::kNone;
  return std::nullopt;
}

// Drops each setting that is given again later.
Parameters last_of_each(Parameters all) {
  absl::flat_hash_set<std::string> seen;
  Parameters kept;
  for (auto it = all.rbegin(); it != all.rend(); ++it) {
    if (seen.insert(lower(it->name)).second) kept.push_back(std::move(*it));
  }
  std::reverse(kept.begin(), kept.end());
  return kept;
}

// The lower-case names that PgBouncer applies whatever it is told to ignore. Applications rely on
// it.
absl::flat_hash_set<std::string> tracked_names(std::string_view extra) {
  absl::flat_hash_set<std::string> names = absl::StrSplit(lower(extra), absl::ByAnyChar(", \t\""));
  names.insert({"application_name", "client_encoding", "datestyle", "standard_conforming_strings",
                "timezone"});
  return names;
}

// The settings in `options`, then the packet's `own`, less those that are to be ignored.
Result<Parameters> applied_settings(std::string_view options, Parameters own,
                                    std::span<const std::string> ignored,
                                    std::string_view extra_tracked) {
  absl::flat_hash_set<std::string> dropped;
  for (const auto& name : ignored) dropped.insert(lower(name));
  const auto tracked = tracked_names(extra_tracked);
  const auto untracked = [&](const Parameter& one) { return !tracked.contains(lower(one.name)); };

  auto settings = split_options(options);
  if (dropped.contains("options")) {
    settings = settings.value_or(Parameters());
    std::erase_if(*settings, untracked);
  }
  if (!settings) return settings;
  std::move(own.begin(), own.end(), std::back_inserter(*settings));
  std::erase_if(*settings, [&](const Parameter& one) {
    return dropped.contains(lower(one.name)) && untracked(one);
  });
  return last_of_each(std::move(*settings));
}

}  // namespace

FirstPacket peek_first_packet(std::string_view stream) {
  using Kind = FirstPacket::Kind;
  if (stream.size() < 4) return {};
  const std::size_t size = static_cast<std::uint32_t>(read_int32(stream.data()));
  if (size < kFirstPacketHeaderSize || size > kMaxStartupSize + 4) return {Kind::kBadLength};
  if (stream.size() < size) return {};

  const std::int32_t code = read_int32(stream.data() + 4);
  const auto body = stream.substr(kFirstPacketHeaderSize, size - kFirstPacketHeaderSize);
  const auto sized = [&](Kind kind, bool fits) {
    return fits ? FirstPacket{kind, size, code, body} : FirstPacket{Kind::kBadLength};
  };
  switch (code) {
    case kSslRequestCode:
      return sized(Kind::kSslRequest, body.empty());
    case kGssEncRequestCode:
      return sized(Kind::kGssEncRequest, body.empty());
    case kCancelRequestCode:
      return sized(Kind::kCancelRequest,
                   body.size() > 4 && body.size() <= 4 + kMaxCancelSecretSize);
    default:
      return sized(Kind::kStartup, true);
  }
}

Result<Parameters> split_options(std::string_view options) {
  const auto words = split_words(options);
  Parameters settings;
  for (std::size_t i = 0; i < words.size(); ++i) {
    std::string_view word = words[i];
    if (word == "--" && i + 1 == words.size()) break;
    if (word == "-c" && i + 1 < words.size()) {
      word = words[++i];
    } else if (word.starts_with("-c") || word.starts_with("--")) {
      word.remove_prefix(2);
    } else {
      return fail("unsupported startup parameter in options: " + words[i] +
                  " (write -c name=value or --name=value)");
    }
    const std::size_t equals = word.find('=');
    if (equals == std::string_view::npos || equals == 0) {
      return fail("startup option \"" + words[i] + "\" requires a name and a value");
    }
    std::string name(word.substr(0, equals));
    std::replace(name.begin(), name.end(), '-', '_');
    settings.push_back({std::move(name), std::string(word.substr(equals + 1))});
  }
  return settings;
}

Result<Startup, Error> read_startup(const FirstPacket& packet, std::span<const std::string> ignored,
                                    std::string_view tracked) {
  const auto asked = static_cast<std::uint32_t>(packet.version);
  if (asked >> 16 != 3) {
    return bad_startup("0A000", "unsupported frontend protocol " + std::to_string(asked >> 16) +
                                    "." + std::to_string(asked & 0xffff) +
                                    ": server supports 3.0 to 3.2");
  }
  Startup startup;
  Parameters own;
  std::string_view options;
  Reader reader(packet.body);
  for (auto name = reader.string(); !name.empty(); name = reader.string()) {
    const auto value = reader.string();
    if (name == "user") {
      startup.user = value;
    } else if (name == "database") {
      startup.database = value;
    } else if (name == "options") {
      options = value;
    } else if (name == "replication") {
      const auto kind = read_replication(value);
      if (!kind) {
        return bad_startup(
            "22023", "invalid value for parameter \"replication\": \"" + std::string(value) + "\"");
      }
      startup.replication = *kind;
    } else if (name.starts_with("_pq_.")) {
      startup.unknown_extensions.emplace_back(name);
    } else {
      own.push_back({std::string(name), std::string(value)});
    }
  }
  if (!reader.finished()) {
    return bad_startup("08P01", "invalid startup packet layout: expected terminator as last byte");
  }
  if (startup.user.empty()) return bad_startup("08P01", "no username supplied");
  if (startup.database.empty()) startup.database = startup.user;
  // PostgreSQL would cut a longer name, and so serve another one than the rules were asked about.
  if (std::max(startup.user.size(), startup.database.size()) > kMaxNameSize) {
    return bad_startup("42622", "user or database name is longer than 63 bytes");
  }

  auto settings = applied_settings(options, std::move(own), ignored, tracked);
  if (!settings) return bad_startup("42601", settings.error());
  startup.parameters = std::move(*settings);
  // There is no version 3.1.
  startup.version = packet.version >= kProtocol32 ? kProtocol32 : kProtocol30;
  startup.must_negotiate = startup.version != packet.version || !startup.unknown_extensions.empty();
  return startup;
}

void write_startup(Buffer& out, std::int32_t version, std::string_view user,
                   std::string_view database, std::span<const Parameter> parameters) {
  Writer writer(out);
  writer.int32(version).string("user").string(user).string("database").string(database);
  for (const auto& [name, value] : parameters) writer.string(name).string(value);
  writer.byte('\0');
}

void write_ssl_request(Buffer& out) { Writer(out).int32(kSslRequestCode); }

void write_cancel_request(Buffer& out, std::string_view key) {
  Writer(out).int32(kCancelRequestCode).bytes(key);
}

void write_negotiation(Buffer& out, const Startup& startup) {
  Writer writer(out, back::kNegotiateProtocolVersion);
  writer.int32(startup.version).int32(static_cast<std::int32_t>(startup.unknown_extensions.size()));
  for (const auto& name : startup.unknown_extensions) writer.string(name);
}

}  // namespace pgbraid::wire
