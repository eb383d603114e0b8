#include <algorithm>
#include <array>
#include <iterator>

#include "pgbraid/sql/lexer.h"

namespace pgbraid::sql {
namespace {

bool is_literal(const Token& token) {
  return token.kind == Token::Kind::kString || token.kind == Token::Kind::kNumber;
}

// No literal or comment can begin in a run of these bytes, but for a prefix such as the E of E'a'.
constexpr auto kPlainBytes = [] {
  std::array<bool, 256> plain{};
  std::fill(plain.begin() + 1, plain.begin() + 0x80, true);
  for (const char c : std::string_view("0123456789'\"$-/"))
    plain[static_cast<unsigned char>(c)] = false;
  return plain;
}();

// Takes the keyed digest of a sequence of pieces, with one pass of the hash for all the short ones.
class PieceDigester {
 public:
  void add(std::string_view piece) {
    if (piece.size() <= buffer_.size() - size_) {
      size_ += piece.copy(buffer_.data() + size_, piece.size());
      return;
    }
    earlier_ = chain(chain(earlier_, {buffer_.data(), size_}), piece);
    size_ = 0;
  }
  // Adds two bytes that no piece of plain text has, as the first is zero.
  void mark(char what) { add({std::array{'\0', what}.data(), 2}); }

  [[nodiscard]] Digest finish() const {
    const Digest last = digest({buffer_.data(), size_});
    return earlier_ == Digest{} ? last : chain(earlier_, last);
  }

 private:
  std::array<char, 2048> buffer_;  // Only the bytes that have been written are read.
  std::size_t size_ = 0;
  Digest earlier_;
};

}  // namespace

Digest shape_of(std::string_view text, Dialect dialect) {
  constexpr std::size_t kMostHeld = 4096;
  // Each token is its kind, its text unless it is a literal, and a zero byte.
  std::string tokens(1, static_cast<char>(dialect.encoding));
  Digest earlier;
  Lexer lexer(text, dialect);
  for (Token token = lexer.next(); token.kind != Token::Kind::kEnd; token = lexer.next()) {
    tokens += static_cast<char>(token.kind);
    if (token.kind == Token::Kind::kWord && (dialect.encoding == Dialect::Encoding::kAsciiSafe ||
                                             std::ranges::all_of(token.text, is_ascii))) {
      std::ranges::transform(token.text, std::back_inserter(tokens), to_lower);
    } else if (!is_literal(token)) {
      tokens += token.text;
    }
    tokens += '\0';
    if (tokens.size() < kMostHeld) continue;
    earlier = stable_chain(earlier, stable_digest(tokens));
    tokens.clear();
  }
  return stable_chain(earlier, stable_digest(tokens));
}

// Most of a text is plain, and is copied unread. The lexer is started only around the other bytes.
[[gnu::flatten]] Digest shape_key(std::string_view text, Dialect dialect) {
  PieceDigester key;
  key.mark(
      static_cast<char>(2 * static_cast<int>(dialect.encoding) + int{dialect.standard_strings}));
  const char* const end = text.data() + text.size();
  const char* copied = text.data();  // What lies before this is in the key.
  const char* lexed = text.data();   // The end of the last token that the lexer has given.
  while (true) {
    const char* const special = std::find_if_not(
        lexed, end, [](char c) { return kPlainBytes[static_cast<unsigned char>(c)]; });
    if (special == end) break;
    const char* start = special;
    while (start > lexed && !is_blank(start[-1])) --start;
    Lexer lexer({start, end}, dialect);
    Token token;
    do {
      token = lexer.next();
      lexed = token.text.data() + token.text.size();
    } while (lexed <= special);

    if (token.text.data() > special) {  // The lexer has skipped a comment.
      key.add({copied, special});
      key.add(" ");
      copied = token.text.data();
    }
    // These are rare, and the key could not tell them from a comment or from a mark.
    if (token.kind == Token::Kind::kBad || token.is('\0')) return shape_of(text, dialect);
    if (!is_literal(token)) continue;
    key.add({copied, token.text.data()});
    key.mark(static_cast<char>(token.kind));
    copied = lexed;
  }
  key.add({copied, end});
  return key.finish();
}

}  // namespace pgbraid::sql
