#include "pgbraid/notify/encoding.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

namespace pgbraid::notify {
namespace {

// Translates PostgreSQL's name for an encoding into iconv's.
std::string iconv_name(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kOthers{
      {{"SJIS", "CP932"},
       {"SHIFT_JIS_2004", "SHIFT_JISX0213"},
       {"EUC_JIS_2004", "EUC-JISX0213"},
       {"LATIN9", "LATIN-9"}}};
  for (const auto& [ours, theirs] : kOthers) {
    if (name == ours) return std::string(theirs);
  }
  if (name.starts_with("WIN")) return "CP" + std::string(name.substr(3));
  std::string spelt(name);
  std::replace(spelt.begin(), spelt.end(), '_', '-');
  return spelt;
}

}  // namespace

std::optional<std::string> convert(std::string_view text, std::string_view from,
                                   std::string_view to) {
  const bool ascii = std::all_of(text.begin(), text.end(), [](char c) { return (c & 0x80) == 0; });
  if (ascii || from == to || from == "SQL_ASCII" || to == "SQL_ASCII") return std::string(text);

  iconv_t converter = iconv_open(iconv_name(to).c_str(), iconv_name(from).c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return std::nullopt;
  std::string source(text);
  std::string result(4 * text.size(), '\0');
  char* in = source.data();
  char* out = result.data();
  std::size_t in_left = source.size();
  std::size_t out_left = result.size();
  const bool whole = iconv(converter, &in, &in_left, &out, &out_left) == 0;
  iconv_close(converter);
  if (!whole) return std::nullopt;
  result.resize(result.size() - out_left);
  return result;
}

}  // namespace pgbraid::notify
