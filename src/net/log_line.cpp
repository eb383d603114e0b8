#include "log_line.h"

#include <openssl/asn1.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>

namespace pgbraid::net::log {

std::string escaped(std::string_view text, bool json) {
  const auto plain = [json](char c) {
    return c >= ' ' && c <= '~' && !(json && (c == '"' || c == '\\'));
  };
  if (std::all_of(text.begin(), text.end(), plain)) return std::string(text);
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(text.data());
    unsigned long code = 0;
    const int size = UTF8_getc(bytes, static_cast<int>(text.size()), &code);
    if (size <= 0 || code > 0x10ffff) {
      out += json ? "\\ufffd" : fmt::format("\\x{:02x}", bytes[0]);
      text.remove_prefix(1);
      continue;
    }
    if (code == '\n') {
      out += "\\n";
    } else if (code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x2028 || code == 0x2029) {
      out += fmt::format("\\u{:04x}", code);
    } else {
      if (json && (code == '"' || code == '\\')) out += '\\';
      out += text.substr(0, size);
    }
    text.remove_prefix(size);
  }
  return out;
}

std::string format_line(std::chrono::system_clock::time_point time, Level level,
                        std::string_view text, bool json) {
  constexpr std::array kLevels = {"NOISE", "DEBUG", "LOG", "WARNING", "ERROR", "FATAL"};
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm local{};
  if (localtime_r(&seconds, &local) == nullptr) local = {};
  std::array<char, 32> date{};
  (void)std::strftime(date.data(), date.size(), "%F %T", &local);
  const auto millisecond = time.time_since_epoch() / std::chrono::milliseconds(1) % 1000;
  const std::string stamp = fmt::format("{}.{:03} {}", date.data(), millisecond, local.tm_zone);
  const char* name = kLevels[static_cast<std::size_t>(level)];
  if (!json) return fmt::format("{} [{}] {} {}\n", stamp, getpid(), name, escaped(text, false));
  return fmt::format(R"({{"timestamp":"{}","pid":{},"level":"{}","message":"{}"}})"
                     "\n",
                     stamp, getpid(), name, escaped(text, true));
}

}  // namespace pgbraid::net::log
