#include <algorithm>
#include <charconv>

#include "pgbraid/sql/lexer.h"

namespace pgbraid::sql {
namespace {

// Removes between `least` and `most` digits from the front of `in`; 0 if there are too few.
std::uint32_t take_digits(std::string_view& in, int base, std::size_t least, std::size_t most) {
  std::uint32_t value = 0;
  const char* const end =
      std::from_chars(in.data(), in.data() + std::min(most, in.size()), value, base).ptr;
  const auto count = static_cast<std::size_t>(end - in.data());
  in.remove_prefix(count);
  return count < least ? 0 : value;
}

void append_byte(Decoded& out, std::uint32_t byte) {
  out.exact = out.exact && byte > 0 && byte < 0x80;
  if (byte != 0) out.text += static_cast<char>(byte);
}

// The server's encoding is not known here, so a non-ASCII code point is written as UTF-8.
void append_code_point(Decoded& out, std::uint32_t code) {
  unsigned trailing = 0;
  for (const std::uint32_t limit : {0x80U, 0x800U, 0x10000U}) trailing += code >= limit ? 1 : 0;
  const std::uint32_t lead = trailing == 0 ? 0 : (0xf80U >> trailing) & 0xf0U;
  append_byte(out, lead | (code >> (6 * trailing)));
  while (trailing-- > 0) append_byte(out, 0x80U | ((code >> (6 * trailing)) & 0x3fU));
}

// `in` starts just past the backslash. False if the next character stands for itself.
bool take_backslash_escape(std::string_view& in, Decoded& out) {
  constexpr std::string_view kLetters = "bfnrt";
  constexpr std::string_view kControls = "\b\f\n\r\t";
  const char c = in.front();
  if (c >= '0' && c <= '7') {
    append_byte(out, take_digits(in, 8, 1, 3) & 0xffU);
    return true;
  }
  std::string_view rest = in.substr(1);
  if (c == 'x') {
    append_byte(out, take_digits(rest, 16, 1, 2));
  } else if (c == 'u' || c == 'U') {
    const std::size_t digits = c == 'u' ? 4 : 8;
    append_code_point(out, take_digits(rest, 16, digits, digits));
  } else if (const auto index = kLetters.find(c); index != std::string_view::npos) {
    out.text += kControls[index];
  } else {
    out.exact = out.exact && c != 'v';  // A vertical tab on newer servers only.
    return false;
  }
  in = rest;
  return true;
}

// Where the quote that continues a string is, in the blanks and comments after its closing quote.
std::size_t continuation_in(std::string_view in) {
  std::size_t at = 0;
  while (at < in.size() && (is_blank(in[at]) || in[at] == '-')) {
    at = in[at] == '-' ? in.find_first_of("\r\n", at) : at + 1;
  }
  return at < in.size() && in[at] == '\'' ? at : std::string_view::npos;
}

// `in` starts at the opening quote.
Decoded unquote(std::string_view in, bool backslashes, Dialect::Encoding encoding) {
  Decoded out;
  const char quote = in.front();
  in.remove_prefix(1);
  while (in.size() > 1) {
    if (in[0] == quote && in[1] != quote) {
      const std::size_t resume = continuation_in(in.substr(1));
      if (resume == std::string_view::npos) break;
      in.remove_prefix(resume + 2);
      continue;
    }
    if (in[0] == quote) {
      in.remove_prefix(1);
    } else if (backslashes && in[0] == '\\') {
      in.remove_prefix(1);
      if (take_backslash_escape(in, out)) continue;
    }
    const std::string_view character = in.substr(0, stride(in[0], encoding));
    out.text += character;
    in.remove_prefix(character.size());
  }
  return out;
}

Decoded unescape_unicode(std::string_view in, char escape, Dialect::Encoding encoding) {
  Decoded out;
  while (!in.empty()) {
    const std::string_view character = in.substr(0, stride(in[0], encoding));
    in.remove_prefix(character.size());
    if (character[0] != escape) {
      out.text += character;
    } else if (in.starts_with(escape)) {
      out.text += escape;
      in.remove_prefix(1);
    } else if (in.starts_with('+')) {
      in.remove_prefix(1);
      append_code_point(out, take_digits(in, 16, 6, 6));
    } else {
      append_code_point(out, take_digits(in, 16, 4, 4));
    }
  }
  return out;
}

Decoded decode_quoted(std::string_view text, Dialect dialect) {
  switch (to_lower(text.front())) {
    case '"':
      return unquote(text, false, dialect.encoding);
    case '\'':
      return unquote(text, !dialect.standard_strings, dialect.encoding);
    case 'e':
      return unquote(text.substr(1), true, dialect.encoding);
    case '$': {
      const std::size_t tag = text.find('$', 1) + 1;
      return {std::string(text.substr(tag, text.size() - 2 * tag))};
    }
    case 'u': {
      // Without its prefix the token ends before any UESCAPE 'c'.
      const std::string_view body = Lexer(text.substr(2), {true, dialect.encoding}).next().text;
      const char escape = body.size() + 2 == text.size() ? '\\' : text[text.size() - 2];
      Decoded out =
          unescape_unicode(unquote(body, false, dialect.encoding).text, escape, dialect.encoding);
      out.exact = out.exact && (dialect.standard_strings || body.front() == '"');
      return out;
    }
    default:
      return {{}, false};  // A bit string is not text.
  }
}

}  // namespace

void fold_case(std::string& name, Dialect::Encoding encoding) {
  for (std::size_t i = 0; i < name.size(); i += stride(name[i], encoding)) {
    name[i] = to_lower(name[i]);
  }
}

void cut_name(std::string& name, Dialect::Encoding encoding) {
  if (name.size() <= kMaxNameBytes) return;
  std::size_t size = 0;
  while (size + stride(name[size], encoding) <= kMaxNameBytes) size += stride(name[size], encoding);
  if (encoding == Dialect::Encoding::kAsciiSafe) {
    const auto continues = [](char c) { return (static_cast<unsigned char>(c) & 0xc0U) == 0x80; };
    while (size > kMaxNameBytes - 3 && continues(name[size])) --size;
  }
  name.resize(size);
}

Decoded decode(const Token& token, Dialect dialect) {
  Decoded out;
  if (token.kind == Token::Kind::kWord) {
    out.text = token.text;
    fold_case(out.text, dialect.encoding);
  } else if (token.kind == Token::Kind::kQuoted || token.kind == Token::Kind::kString) {
    out = decode_quoted(token.text, dialect);
  }
  if (token.is_name()) {
    out.exact = out.exact && !out.text.empty();
    cut_name(out.text, dialect.encoding);
  }
  return out;
}

}  // namespace pgbraid::sql
