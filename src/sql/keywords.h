#pragma once

#include <cstdint>
#include <string_view>

namespace pgbraid::sql {

// What the grammar lets an unquoted word name.
enum class Reservation : std::uint8_t {
  kNone,          // Anything.
  kSyntax,        // Anything, but it also comes before parentheses that are no call.
  kNotFunction,   // Such as COALESCE and INTEGER.
  kOnlyFunction,  // Such as LEFT and LIKE.
  kReserved,
};

struct Keyword {
  Reservation reservation = Reservation::kNone;
  std::string_view operators;  // That it looks up by name, separated by blanks.
};

// `word` is in lower case.
[[nodiscard]] Keyword keyword_named(std::string_view word);

// Calls `visit` with each of the blank-separated `words`.
template <typename Visit>
void for_each_word(std::string_view words, Visit visit) {
  while (!words.empty()) {
    const std::size_t blank = words.find(' ');
    visit(words.substr(0, blank));
    words.remove_prefix(blank == std::string_view::npos ? words.size() : blank + 1);
  }
}

}  // namespace pgbraid::sql
