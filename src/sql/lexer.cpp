#include "pgbraid/sql/lexer.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace pgbraid::sql {
namespace {

constexpr std::uint8_t kLetterByte = 1;
constexpr std::uint8_t kDigitByte = 2;
constexpr std::uint8_t kDollarByte = 4;
constexpr std::uint8_t kOperatorByte = 8;

constexpr auto kByteClasses = [] {
  std::array<std::uint8_t, 256> classes{};
  for (std::size_t byte = 0; byte < classes.size(); ++byte) {
    const char c = to_lower(static_cast<char>(byte));
    if ((c >= 'a' && c <= 'z') || c == '_' || !is_ascii(c)) classes[byte] = kLetterByte;
    if (is_digit(c)) classes[byte] = kDigitByte;
  }
  classes['$'] = kDollarByte;
  for (const char c : std::string_view("~!@#^&|`?+-*/%<>=")) {
    classes[static_cast<unsigned char>(c)] = kOperatorByte;
  }
  return classes;
}();

std::uint8_t class_of(char c) { return kByteClasses[static_cast<unsigned char>(c)]; }
bool is_newline(char c) { return c == '\n' || c == '\r'; }

// Bounds the rescanning of a run such as +-+-+-, which the server splits into single signs.
constexpr std::ptrdiff_t kLongestOperatorRun = 64;

}  // namespace

inline void Lexer::step() { at_ += stride(*at_, dialect_.encoding) == 2 && end_ - at_ > 1 ? 2 : 1; }

inline void Lexer::skip_while(std::uint8_t classes) {
  if (dialect_.encoding != Dialect::Encoding::kAsciiSafe) {
    while (at_ < end_ && (class_of(*at_) & classes) != 0) step();
    return;
  }
  const char* at = at_;
  while (at < end_ && (class_of(*at) & classes) != 0) ++at;
  at_ = at;
}

void Lexer::skip_line() { at_ = std::find_if(at_, end_, is_newline); }

// No encoding has '*' or '/' as a later byte of a character.
bool Lexer::skip_comment() {
  std::size_t depth = 0;
  while (at_ < end_) {
    if (*at_ == '/' && peek(1) == '*') {
      ++depth;
      at_ += 2;
    } else if (*at_ == '*' && peek(1) == '/') {
      at_ += 2;
      if (--depth == 0) return true;
    } else {
      ++at_;
    }
  }
  return false;
}

// False if a comment has no end.
inline bool Lexer::skip_blanks() {
  while (at_ < end_) {
    if (is_blank(*at_)) {
      ++at_;
    } else if (*at_ == '-' && peek(1) == '-') {
      skip_line();
    } else if (*at_ == '/' && peek(1) == '*') {
      if (!skip_comment()) return false;
    } else {
      break;
    }
  }
  return true;
}

// A string constant continues, with the same prefix, at a quote that follows it on a later line.
bool Lexer::skip_continuation() {
  const char* const start = at_;
  bool newline = false;
  while (at_ < end_) {
    if (*at_ == '-' && peek(1) == '-') {
      skip_line();
    } else if (is_blank(*at_)) {
      newline |= is_newline(*at_++);
    } else {
      break;
    }
  }
  const bool continues = newline && peek() == '\'';
  at_ = continues ? at_ + 1 : start;
  return continues;
}

Token::Kind Lexer::quoted(char quote, bool backslashes) {
  // SHIFT_JIS_2004 converts 81 5F to a backslash before the server reads it; SJIS does not.
  const bool two_backslashes = backslashes && dialect_.encoding == Dialect::Encoding::kShiftJis;
  bool certain = true;
  ++at_;
  while (at_ < end_) {
    if (*at_ != quote) {
      if (two_backslashes && *at_ == '\x81' && peek(1) == '\x5f') certain = false;
      if (backslashes && *at_ == '\\') ++at_;
      if (at_ == end_) break;
      step();
    } else if (peek(1) == quote) {
      at_ += 2;
    } else {
      ++at_;
      if (quote == '"') return Kind::kQuoted;
      if (!skip_continuation()) return certain ? Kind::kString : Kind::kBad;
    }
  }
  return Kind::kBad;
}

Token::Kind Lexer::unicode_quoted() {
  const Kind kind = quoted(*at_, false);
  Lexer ahead = *this;
  ahead.skip_blanks();
  const char* const start = ahead.at_;
  ahead.skip_while(kLetterByte | kDigitByte | kDollarByte);
  if (!Token{Kind::kWord, {start, ahead.at_}}.is("uescape")) return kind;
  ahead.skip_blanks();
  const char* const escape = ahead.at_;
  const bool simple = ahead.peek() == '\'' &&
                      ahead.quoted('\'', !dialect_.standard_strings) == Kind::kString &&
                      ahead.at_ - escape == 3;
  at_ = ahead.at_;
  return simple ? kind : Kind::kBad;
}

Token::Kind Lexer::dollar() {
  const char* const start = at_++;
  if (is_digit(peek())) {
    skip_while(kDigitByte);
    return Kind::kParameter;
  }
  skip_while(kLetterByte | kDigitByte);
  if (peek() != '$') {
    at_ = start + 1;
    return Kind::kMark;
  }
  const auto size = static_cast<std::size_t>(++at_ - start);
  const auto* const close =
      static_cast<const char*>(memmem(at_, static_cast<std::size_t>(end_ - at_), start, size));
  at_ = close != nullptr ? close + size : end_;
  // Different bytes can convert to the same character, and so close the string early.
  const bool certain = dialect_.encoding == Dialect::Encoding::kAsciiSafe ||
                       std::all_of(start, start + size, is_ascii);
  return close != nullptr && certain ? Kind::kString : Kind::kBad;
}

// 0x1F and 1_000 come out as a number and a word, as they do on servers before 16.
inline Token::Kind Lexer::number() {
  skip_while(kDigitByte);
  if (peek() == '.' && peek(1) != '.') {
    ++at_;
    skip_while(kDigitByte);
  }
  if (to_lower(peek()) == 'e') {
    const std::size_t digits = peek(1) == '+' || peek(1) == '-' ? 2 : 1;
    if (is_digit(peek(digits))) {
      at_ += digits;
      skip_while(kDigitByte);
    }
  }
  return Kind::kNumber;
}

Token::Kind Lexer::operator_run() {
  const char* const start = at_++;
  while ((class_of(peek()) & kOperatorByte) != 0 && !(*at_ == '-' && peek(1) == '-') &&
         !(*at_ == '/' && peek(1) == '*')) {
    ++at_;
  }
  if (at_ - start == 1) return Kind::kOperator;
  if (at_ - start > kLongestOperatorRun) return Kind::kBad;
  if (std::string_view(start, at_).find_first_of("~!@#^&|`?%") == std::string_view::npos) {
    while (at_ - start > 1 && (at_[-1] == '+' || at_[-1] == '-')) --at_;
  }
  return Kind::kOperator;
}

inline Token::Kind Lexer::word() {
  const char second = peek(1);
  if (second == '\'' || second == '&') {
    const char prefix = to_lower(*at_);
    if (second == '\'' && (prefix == 'e' || prefix == 'b' || prefix == 'x')) {
      ++at_;
      return quoted('\'', prefix == 'e');
    }
    if (second == '&' && prefix == 'u' && (peek(2) == '\'' || peek(2) == '"')) {
      at_ += 2;
      return unicode_quoted();
    }
  }
  skip_while(kLetterByte | kDigitByte | kDollarByte);
  return Kind::kWord;
}

inline Token::Kind Lexer::scan() {
  const char first = *at_;
  const std::uint8_t kind = class_of(first);
  if (kind == kLetterByte) return word();
  if (kind == kDigitByte || (first == '.' && is_digit(peek(1)))) return number();
  if (kind == kOperatorByte) return operator_run();
  if (kind == kDollarByte) return dollar();
  if (first == '\'') return quoted('\'', !dialect_.standard_strings);
  if (first == '"') return quoted('"', false);
  ++at_;
  if (first != ':' || peek() != ':') return Kind::kMark;
  ++at_;
  return Kind::kCast;
}

Token Lexer::next() {
  if (!skip_blanks()) return {Kind::kBad, {at_, at_}};
  if (at_ == end_) return {Kind::kEnd, {at_, at_}};
  const char* const start = at_;
  const Kind kind = scan();
  return {kind, {start, at_}};
}

Dialect::Encoding encoding_named(std::string_view client_encoding) {
  // The server compares names without regard to case or punctuation.
  std::string name;
  for (const char c : client_encoding) {
    if ((class_of(c) & (kLetterByte | kDigitByte)) != 0 && c != '_') name += to_lower(c);
  }
  for (const char* known :
       {"sjis", "shiftjis", "shiftjis2004", "mskanji", "win932", "windows932"}) {
    if (name == known) return Dialect::Encoding::kShiftJis;
  }
  for (const char* known : {"big5", "gbk", "uhc", "johab", "win936", "win949", "win950",
                            "windows936", "windows949", "windows950"}) {
    if (name == known) return Dialect::Encoding::kDoubleByte;
  }
  return name == "gb18030" ? Dialect::Encoding::kGb18030 : Dialect::Encoding::kAsciiSafe;
}

}  // namespace pgbraid::sql
