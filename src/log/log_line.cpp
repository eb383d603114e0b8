#include "log_line.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/locale/utf.hpp>
#include <ctime>
#include <nlohmann/json.hpp>

namespace pgbraid::log {

std::string escaped(std::string_view text) {
  if (std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; }))
    return std::string(text);
  std::string out;
  while (!text.empty()) {
    const char* next = text.begin();
    const auto code = boost::locale::utf::utf_traits<char>::decode(next, text.end());
    if (!boost::locale::utf::is_valid_codepoint(code)) {
      out += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
      next = text.begin() + 1;
    } else if (code == '\n') {
      out += "\\n";
    } else if (code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x2028 || code == 0x2029 ||
               code == 0xfffd) {
      out += fmt::format("\\u{:04x}", code);
    } else {
      out.append(text.begin(), next);
    }
    text = {next, text.end()};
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
  if (!json) return fmt::format("{} [{}] {} {}\n", stamp, getpid(), name, escaped(text));
  using Json = nlohmann::ordered_json;
  const Json line{{"timestamp", stamp}, {"pid", getpid()}, {"level", name}, {"message", text}};
  // JSON lets some line separators stand unescaped. escaped() writes them in a form that it allows.
  return escaped(line.dump(-1, ' ', false, Json::error_handler_t::replace)) + '\n';
}

}  // namespace pgbraid::log
