#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "keywords.h"
#include "pgbraid/sql/lexer.h"

namespace pgbraid::sql {

// Walks the tokens of a text one statement at a time: token() is kEnd at the end of each, until
// next_statement(). Copy the cursor to look ahead.
class Cursor {
 public:
  // kCode is for a function's body, or a string inside one. There, statements also start after
  // BEGIN, THEN, ELSE and LOOP, and the text may be only a fragment.
  enum class Mode : std::uint8_t { kText, kCode };

  Cursor(std::string_view text, Dialect dialect, Mode mode)
      : lexer_(text, dialect), text_(text), dialect_(dialect), mode_(mode) {}

  [[nodiscard]] const Token& token() const { return token_; }
  [[nodiscard]] const Token& previous() const { return previous_; }
  [[nodiscard]] bool at_end() const { return token_.kind == Token::Kind::kEnd; }
  [[nodiscard]] bool in_code() const { return mode_ == Mode::kCode; }
  // How many parentheses are open before token().
  [[nodiscard]] std::size_t depth() const { return depth_; }
  [[nodiscard]] bool saw_bad_token() const { return saw_bad_token_; }
  [[nodiscard]] Dialect dialect() const { return dialect_; }

  // Where token() starts, and where previous() ends.
  [[nodiscard]] std::size_t offset() const { return offset_of(token_); }
  [[nodiscard]] std::size_t consumed() const {
    return offset_of(previous_) + previous_.text.size();
  }
  [[nodiscard]] std::string_view since(std::size_t begin) const {
    return text_.substr(begin, consumed() > begin ? consumed() - begin : 0);
  }

  // Moves from the end of a statement to the next that is not empty, if there is one.
  bool next_statement() {
    while (!exhausted_) {
      depth_ = 0;
      previous_ = {};
      fetch();
      if (!at_end()) return true;
    }
    return false;
  }

  void advance() {
    if (at_end()) return;
    if (token_.is('(')) ++depth_;
    if (token_.is(')') && depth_ > 0) --depth_;
    previous_ = token_;
    fetch();
  }

  void skip_statement() {
    while (!at_end()) advance();
  }

  // At a parenthesis, moves past the one that closes it.
  void skip_group() {
    if (!token_.is('(')) return;
    const std::size_t outside = depth_;
    advance();
    while (!at_end() && depth_ > outside) advance();
  }

  [[nodiscard]] Token peek() const {
    Cursor ahead = *this;
    ahead.advance();
    return ahead.token_;
  }

  [[nodiscard]] bool at_any(std::string_view keywords) const {
    bool found = false;
    for_each_word(keywords, [&](std::string_view word) { found = found || token_.is(word); });
    return found;
  }

  bool take(char mark) { return take_if(token_.is(mark)); }
  bool take_any(std::string_view keywords) { return take_if(at_any(keywords)); }
  bool take_if(bool wanted) {
    if (wanted) advance();
    return wanted;
  }

  // Consumes the blank-separated keywords if they all match, and otherwise consumes nothing.
  bool take(std::string_view phrase) {
    if (!token_.is(phrase.substr(0, phrase.find(' ')))) return false;
    Cursor ahead = *this;
    bool all = true;
    for_each_word(phrase, [&](auto word) { all = all && ahead.take_if(ahead.token_.is(word)); });
    if (all) *this = ahead;
    return all;
  }

  // Consumes a name and returns it. If token() is no name, it stays and the result is empty.
  std::string take_name() {
    if (!token_.is_name()) return {};
    advance();
    return decode(previous_, dialect_).text;
  }

 private:
  [[nodiscard]] std::size_t offset_of(const Token& token) const {
    return static_cast<std::size_t>(token.text.data() - text_.data());
  }

  [[nodiscard]] bool ends_statement(const Token& token) const {
    if (token.is(';')) return depth_ == 0 || in_code();
    return in_code() && depth_ == 0 &&
           (token.is("begin") || token.is("then") || token.is("else") || token.is("loop"));
  }

  void fetch() {
    token_ = lexer_.next();
    exhausted_ = at_end();
    saw_bad_token_ = saw_bad_token_ || token_.kind == Token::Kind::kBad;
    if (ends_statement(token_)) token_.kind = Token::Kind::kEnd;
  }

  Lexer lexer_;
  std::string_view text_;
  Token token_;
  Token previous_;
  std::size_t depth_ = 0;
  Dialect dialect_;
  Mode mode_;
  bool exhausted_ = false;
  bool saw_bad_token_ = false;
};

}  // namespace pgbraid::sql
