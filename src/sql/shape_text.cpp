#include "pgbraid/sql/shape_text.h"

#include <algorithm>

#include "pgbraid/sql/lexer.h"

namespace pgbraid::sql {
namespace {

// A SET takes a bare word or a quoted name as its value, so the tokens' kinds do not show it. So
// does the SET of an ALTER ROLE and the like.
enum class SetPlace : std::uint8_t { kStart, kAlter, kName, kValue, kOther };

SetPlace place_after(SetPlace place, const Token& token) {
  using enum SetPlace;
  if (token.is(';')) return kStart;
  if ((place == kStart || place == kAlter) && token.is("set")) return kName;
  if (place == kStart) return token.is("alter") ? kAlter : kOther;
  return place == kName && (token.is('=') || token.is("to")) ? kValue : place;
}

}  // namespace

ShapeText shape_text(std::string_view text, Dialect dialect) {
  using Kind = Token::Kind;
  ShapeText shape;
  std::string& shown = shape.text;
  shown.reserve(std::min(text.size(), kLongestShapeText));
  SetPlace place = SetPlace::kStart;
  const char* last_end = nullptr;
  bool in_number = false;
  Lexer lexer(text, dialect);
  for (Token token = lexer.next(); token.kind != Kind::kEnd; token = lexer.next()) {
    const bool adjoins = token.text.data() == last_end;
    last_end = token.text.data() + token.text.size();
    // The lexer gives 0xff and 1_000 as a number and a word.
    if (in_number && adjoins && (token.kind == Kind::kWord || token.kind == Kind::kNumber)) {
      shape.hides_word = true;
      continue;
    }
    in_number = token.kind == Kind::kNumber;
    if (!shown.empty() && !adjoins) shown += ' ';
    // What follows a token that could not be read may be the inside of a string.
    if (token.kind == Kind::kBad) {
      shown += '?';
      break;
    }
    // What is too long for a name is more likely a token in the wrong quotes.
    const bool is_value =
        token.is_name() && (place == SetPlace::kValue || token.text.size() > kMaxNameBytes + 2);
    shape.hides_word |= is_value;
    const std::string_view piece =
        is_value || in_number || token.kind == Kind::kString ? "?" : token.text;
    if (shown.size() + piece.size() > kLongestShapeText) {
      shown += "...";
      break;
    }
    shown += piece;
    place = place_after(place, token);
  }
  return shape;
}

}  // namespace pgbraid::sql
