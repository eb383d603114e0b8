#include "pgbraid/admin/text.h"

#include <fmt/core.h>

#include <boost/locale/utf.hpp>

namespace pgbraid::admin {

std::string printable(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const char* next = text.begin();
    const auto code = boost::locale::utf::utf_traits<char>::decode(next, text.end());
    if (boost::locale::utf::is_valid_codepoint(code) &&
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
