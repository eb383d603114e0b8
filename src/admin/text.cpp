#include "pgbraid/admin/text.h"

#include <fmt/core.h>

#include <boost/locale/utf.hpp>

namespace pgbraid::admin {

namespace {

bool rearranges_text(std::uint32_t code) {
  return code == 0x61c || code == 0x200e || code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string brief(std::string_view name, std::size_t most_bytes) {
  if (name.size() <= most_bytes) return std::string(name);
  while (most_bytes > 0 && boost::locale::utf::utf_traits<char>::is_trail(name[most_bytes]))
    --most_bytes;
  return fmt::format("{}...", name.substr(0, most_bytes));
}

std::string counted(std::int64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string printable(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const char* next = text.begin();
    const auto code = boost::locale::utf::utf_traits<char>::decode(next, text.end());
    if (boost::locale::utf::is_valid_codepoint(code) && !rearranges_text(code) &&
        (code >= 0xa0 || is_printable_ascii(text[0]))) {
      result.append(text.begin(), next);
      text = {next, text.end()};
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
      text.remove_prefix(1);
    }
  }
  return result;
}

}  // namespace pgbraid::admin
