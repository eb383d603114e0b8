#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "pgbraid/sql/analysis.h"

namespace pgbraid::sql {

inline constexpr std::size_t kMaxNameBytes = 63;

[[nodiscard]] constexpr char to_lower(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}
[[nodiscard]] constexpr bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }
[[nodiscard]] constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
[[nodiscard]] constexpr bool is_blank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

// Returns 2 if the byte after `lead` is part of the same character even when it looks like ASCII,
// and otherwise 1.
[[nodiscard]] constexpr std::size_t stride(char lead, Dialect::Encoding encoding) {
  const auto byte = static_cast<unsigned char>(lead);
  if (byte < 0x80 || encoding == Dialect::Encoding::kAsciiSafe) return 1;
  return encoding == Dialect::Encoding::kShiftJis && byte >= 0xa1 && byte <= 0xdf ? 1 : 2;
}

struct Token {
  enum class Kind : std::uint8_t {
    kEnd,
    kWord,    // A keyword or an unquoted name.
    kQuoted,  // "name" or U&"name", with its UESCAPE clause.
    kString,  // Any form of string constant, with its continuations and UESCAPE clause.
    kNumber,
    kParameter,
    kOperator,
    kCast,  // ::
    kMark,  // Any other single byte.
    kBad,   // Unterminated, or the server might end the token elsewhere.
  };

  Kind kind = Kind::kEnd;
  std::string_view text;

  [[nodiscard]] bool is_name() const { return kind == Kind::kWord || kind == Kind::kQuoted; }
  [[nodiscard]] bool is(char mark) const {
    return (kind == Kind::kMark || kind == Kind::kOperator) && text.size() == 1 && text[0] == mark;
  }
  // `keyword` is in lower case.
  [[nodiscard]] bool is(std::string_view keyword) const {
    if (kind != Kind::kWord || text.size() != keyword.size()) return false;
    for (std::size_t i = 0; i < keyword.size(); ++i) {
      if (to_lower(text[i]) != keyword[i]) return false;
    }
    return true;
  }
};

// Splits text into tokens as the server does, in linear time and constant space. Tokens point into
// the text. Copy the lexer to look ahead or to go back.
class Lexer {
 public:
  Lexer(std::string_view text, Dialect dialect)
      : at_(text.data()), end_(text.data() + text.size()), dialect_(dialect) {}

  [[nodiscard]] Token next();

 private:
  using Kind = Token::Kind;

  [[nodiscard]] char peek(std::size_t ahead = 0) const {
    return ahead < static_cast<std::size_t>(end_ - at_) ? at_[ahead] : '\0';
  }
  void step();
  void skip_line();
  bool skip_comment();
  bool skip_blanks();
  bool skip_continuation();
  void skip_while(std::uint8_t classes);
  Kind scan();
  Kind word();
  Kind number();
  Kind quoted(char quote, bool backslashes);
  Kind unicode_quoted();
  Kind dollar();
  Kind operator_run();

  const char* at_;
  const char* end_;
  Dialect dialect_;
};

// The value of a kWord, kQuoted or kString. Names are case-folded and truncated to 63 bytes.
struct Decoded {
  std::string text;
  // False if an escape gave bytes that depend on the server's encoding, or that it would refuse.
  bool exact = true;
};
[[nodiscard]] Decoded decode(const Token& token, Dialect dialect);

void fold_case(std::string& name, Dialect::Encoding encoding = {});
void cut_name(std::string& name, Dialect::Encoding encoding = {});

}  // namespace pgbraid::sql
