#include "values.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "pgbraid/config/text.h"

namespace pgbraid::config {
namespace {

constexpr std::string_view kPoolModes[] = {"session", "transaction", "statement"};
constexpr std::string_view kAuthTypes[] = {"any",  "trust", "plain", "md5",  "scram-sha-256",
                                           "cert", "hba",   "pam",   "ldap", "jwt",
                                           "peer", "oauth", "reject"};
constexpr std::string_view kSslModes[] = {"disable", "allow",     "prefer",
                                          "require", "verify-ca", "verify-full"};
constexpr std::string_view kSharingModes[] = {"0", "1", "always"};
constexpr std::string_view kLogFormats[] = {"text", "json"};
constexpr std::string_view kBalanceModes[] = {"round-robin", "disable"};
constexpr std::string_view kTargets[] = {"any", "primary"};
constexpr std::string_view kTenantTypes[] = {"text", "bigint", "uuid"};
constexpr std::string_view kConsistencies[] = {"tenant", "database", "eventual"};
constexpr std::string_view kSchemes[] = {"ring", "hash", "range", "directory"};

struct Unit {
  std::string_view name;
  double size;
};
constexpr Unit kTimeUnits[] = {{"", 1e9},   {"us", 1e3},   {"ms", 1e6},   {"s", 1e9},
                               {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9}};
constexpr Unit kByteUnits[] = {{"", 1},        {"b", 1},       {"kb", 0x1p10},
                               {"mb", 0x1p20}, {"gb", 0x1p30}, {"tb", 0x1p40}};
constexpr Unit kNoUnits[] = {{"", 1}};

// About 136 years: adding it to the clock cannot overflow.
constexpr double kMaxNanoseconds = 0x1p32 * 1e9;
constexpr double kMaxBytes = 0x1p50;
constexpr int kMaxShardWeight = 100;

// A number that is not negative, times the size of the unit that follows it.
std::optional<double> read_quantity(std::string_view text, std::span<const Unit> units,
                                    double max) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{}) return std::nullopt;
  const std::string name = lower(trim({end, text.end()}));
  for (const Unit& unit : units) {
    if (unit.name == name && number >= 0 && number * unit.size <= max) return number * unit.size;
  }
  return std::nullopt;
}

tl::unexpected<std::string> expected_value(std::string_view what, std::string_view text) {
  return fail(fmt::format("expected {}, not {}", what, shown(text)));
}

}  // namespace

Words words_of(PoolMode) { return kPoolModes; }
Words words_of(AuthType) {
  return Words(kAuthTypes).first(static_cast<std::size_t>(AuthType::kPeer));
}
Words words_of(SslMode) { return kSslModes; }
Words words_of(Sharing) { return kSharingModes; }
Words words_of(LogFormat) { return kLogFormats; }
Words words_of(LoadBalance) { return kBalanceModes; }
Words words_of(TargetSession) { return kTargets; }
Words words_of(TenantType) { return kTenantTypes; }
Words words_of(ReplicaConsistency) { return kConsistencies; }
Words words_of(ShardBy) { return kSchemes; }

std::string_view name_of(PoolMode value) { return kPoolModes[static_cast<int>(value)]; }
std::string_view name_of(AuthType value) { return kAuthTypes[static_cast<int>(value)]; }
std::string_view name_of(SslMode value) { return kSslModes[static_cast<int>(value)]; }
std::string_view name_of(LoadBalance value) { return kBalanceModes[static_cast<int>(value)]; }
std::string_view name_of(TenantType value) { return kTenantTypes[static_cast<int>(value)]; }
std::string_view name_of(ShardBy value) { return kSchemes[static_cast<int>(value)]; }

Result<std::size_t> read_word(std::string_view text, Words words) {
  const auto found = std::find(words.begin(), words.end(), lower(text));
  if (found != words.end()) return static_cast<std::size_t>(found - words.begin());
  return fail(fmt::format("{} is not one of {}{}", shown(text), fmt::join(words, ", "),
                          suggestion(text, {words.begin(), words.end()})));
}

Result<> read_value(std::string_view text, Bounds /*bounds*/, bool& out) {
  const std::string word = lower(text);
  const bool yes = word == "on" || word == "true" || word == "yes";
  const bool no = word == "off" || word == "false" || word == "no";
  int number = yes ? 1 : 0;
  const std::string_view magnitude = text.substr(text.starts_with('-') ? 1 : 0);
  if (!yes && !no && !read_value(magnitude, {}, number))
    return expected_value("1, 0, on or off", text);
  out = number != 0;
  return {};
}

Result<> read_value(std::string_view text, Bounds bounds, int& out) {
  std::string_view digits = text.substr(text.starts_with('+') ? 1 : 0);
  int base = 10;
  if (bounds.c_prefixes && digits.size() > 1 && digits[0] == '0') {
    base = digits[1] == 'x' || digits[1] == 'X' ? 16 : 8;
    if (base == 16) digits.remove_prefix(2);
  }
  auto number = parse_integer<int>(digits, base);
  if (number && bounds.min < 0) number = std::max(*number, 0);
  if (!number || *number < bounds.min || *number > bounds.max) {
    return expected_value(fmt::format("a whole number from {} to {}{}", std::max(bounds.min, 0),
                                      bounds.max, base == 8 ? " (a leading 0 means octal)" : ""),
                          text);
  }
  out = *number;
  return {};
}

Result<> read_value(std::string_view text, Bounds bounds, double& out) {
  const auto number = read_quantity(text, kNoUnits, bounds.max);
  if (!number) return expected_value("a number such as 100 or 0.5", text);
  out = *number;
  return {};
}

Result<> read_value(std::string_view text, Bounds /*bounds*/, std::size_t& bytes) {
  const auto size = read_quantity(text, kByteUnits, kMaxBytes);
  if (!size) return expected_value("a size such as 4096, 64kB, 8MB or 2GB", text);
  bytes = static_cast<std::size_t>(std::ceil(*size));
  return {};
}

Result<> read_value(std::string_view text, Bounds bounds, Duration& out) {
  auto time = read_quantity(text, kTimeUnits, std::numeric_limits<double>::infinity());
  if (!time) return expected_value("a time such as 30, 0.5, 250ms, 30s, 5min, 1h or 1d", text);
  time = std::min(*time, kMaxNanoseconds);  // People write a row of nines for "never".
  // Zero turns a timeout off, so a tiny time must not round down to it.
  out = std::chrono::nanoseconds(*time > 0 ? std::max(1LL, std::llround(*time)) : 0);
  if (out < std::chrono::seconds(bounds.min)) {
    return expected_value(fmt::format("at least {}s", bounds.min), text);
  }
  return {};
}

Result<> read_value(std::string_view text, Bounds /*bounds*/, std::string& out) {
  out = text;
  return {};
}

Result<> read_value(std::string_view text, Bounds /*bounds*/, Names& out) {
  out.clear();
  for (const auto item : split(text, ',')) {
    if (!item.empty()) out.emplace_back(item);
  }
  return {};
}

Result<> read_value(std::string_view text, Bounds bounds, std::vector<int>& out) {
  out.clear();
  for (const auto item : split(text, ',')) {
    if (auto read = read_value(item, bounds, out.emplace_back()); !read) return read;
  }
  return {};
}

Result<> read_value(std::string_view text, Bounds /*bounds*/, std::vector<Shard>& out) {
  out.clear();
  for (const auto item : split(text, ',')) {
    const auto parts = split(item, ':');
    if (parts.size() > 2 || parts[0].empty()) return expected_value("name or name:weight", item);
    Shard& shard = out.emplace_back(Shard{std::string(parts[0])});
    if (parts.size() == 1) continue;
    if (auto read = read_value(parts[1], {0, kMaxShardWeight}, shard.weight); !read) return read;
  }
  return {};
}

Result<> read_value(std::string_view text, Bounds bounds, Sharing& out) {
  bool on = false;
  if (!read_value(text, bounds, on)) return read_value<Sharing>(text, bounds, out);
  out = on ? Sharing::kWhenBusy : Sharing::kOff;
  return {};
}

std::string print_value(Duration value) {
  return fmt::format("{}", std::chrono::duration<double>(value).count());
}

std::string print_value(const Names& value) { return fmt::format("{}", fmt::join(value, ",")); }

}  // namespace pgbraid::config
