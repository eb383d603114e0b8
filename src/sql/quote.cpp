#include "pgbraid/sql/quote.h"

#include <algorithm>

#include "pgbraid/base/text.h"
#include "pgbraid/sql/lexer.h"

namespace pgbraid::sql {
namespace {

std::string_view until_zero(std::string_view text) { return text.substr(0, text.find('\0')); }

std::string enclose(std::string_view text, char quote) {
  std::string out(1, quote);
  for (const char c : text) out.append(c == quote ? 2 : 1, c);
  return out += quote;
}

void trim_front(std::string_view& text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
}

std::optional<std::string> take_list_item(std::string_view& list) {
  std::string name;
  if (list.starts_with('"')) {
    auto quoted = take_quoted(list);
    if (!quoted) return std::nullopt;
    name = std::move(*quoted);
  } else {
    while (!list.empty() && list.front() != ',' && !is_blank(list.front())) {
      name += to_lower(list.front());
      list.remove_prefix(1);
    }
    if (name.empty()) return std::nullopt;
  }
  cut_name(name);
  return name;
}

}  // namespace

std::string quote_literal(std::string_view text) {
  text = until_zero(text);
  // The byte 0x81 starts the character that SHIFT_JIS_2004 converts to a backslash.
  if (text.find_first_of("\\\x81") == std::string_view::npos) return enclose(text, '\'');
  // Only in dollar quotes does a backslash mean the same in every dialect.
  std::size_t longest = 0;
  std::size_t run = 0;
  for (const char c : text) {
    run = c == 'q' ? run + 1 : 0;
    longest = std::max(longest, run);
  }
  const std::string tag = '$' + std::string(longest + 1, 'q') + '$';
  // The blank keeps the tag from joining a word before it.
  return ' ' + tag + std::string(text) + tag;
}

std::string quote_identifier(std::string_view name) { return enclose(until_zero(name), '"'); }

std::optional<std::vector<std::string>> split_identifier_list(std::string_view list) {
  std::vector<std::string> names;
  trim_front(list);
  if (list.empty()) return names;
  while (auto name = take_list_item(list)) {
    names.push_back(std::move(*name));
    trim_front(list);
    if (list.empty()) return names;
    if (list.front() != ',') break;
    list.remove_prefix(1);
    trim_front(list);
  }
  return std::nullopt;
}

}  // namespace pgbraid::sql
