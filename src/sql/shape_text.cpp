#include "pgbraid/sql/shape_text.h"

#include <algorithm>

#include "pgbraid/sql/lexer.h"

namespace pgbraid::sql {

std::string shape_text(std::string_view text, Dialect dialect) {
  using Kind = Token::Kind;
  // A SET takes a bare word or a quoted name as its value, so the tokens' kinds do not show it.
  enum class Place : std::uint8_t { kStart, kSetName, kSetValue, kOther };
  Place place = Place::kStart;
  std::string shown;
  shown.reserve(std::min(text.size(), kLongestShapeText));
  const char* last_end = nullptr;
  Lexer lexer(text, dialect);
  for (Token token = lexer.next(); token.kind != Kind::kEnd; token = lexer.next()) {
    if (!shown.empty() && token.text.data() != last_end) shown += ' ';
    last_end = token.text.data() + token.text.size();
    // What follows a token that could not be read may be the inside of a string.
    if (token.kind == Kind::kBad) return shown + "?";
    const bool hidden = token.kind == Kind::kString || token.kind == Kind::kNumber ||
                        (place == Place::kSetValue && token.is_name());
    const std::string_view piece = hidden ? "?" : token.text;
    if (shown.size() + piece.size() > kLongestShapeText) return shown + "...";
    shown += piece;
    if (token.is(';')) {
      place = Place::kStart;
    } else if (place == Place::kStart) {
      place = token.is("set") ? Place::kSetName : Place::kOther;
    } else if (place == Place::kSetName && (token.is('=') || token.is("to"))) {
      place = Place::kSetValue;
    }
  }
  return shown;
}

}  // namespace pgbraid::sql
