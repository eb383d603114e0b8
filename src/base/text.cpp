#include "pgbraid/base/text.h"

#include <absl/strings/ascii.h>

namespace pgbraid {

std::string lower(std::string_view text) {
  return absl::AsciiStrToLower({text.data(), text.size()});
}

std::optional<std::string> take_quoted(std::string_view& in) {
  const char quote = in.front();
  std::string out;
  for (std::size_t i = 1; i < in.size(); ++i) {
    if (in[i] == quote) {
      ++i;
      if (i == in.size() || in[i] != quote) {
        in.remove_prefix(i);
        return out;
      }
    }
    out += in[i];
  }
  return std::nullopt;
}

}  // namespace pgbraid
