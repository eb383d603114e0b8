#include "pgbraid/sql/words.h"

#include <algorithm>

#include "pgbraid/sql/lexer.h"

namespace pgbraid::sql {

std::vector<std::string> plain_names(std::string_view text, Dialect dialect, std::size_t limit) {
  std::vector<std::string> names;
  Lexer lexer(text, dialect);
  for (Token token = lexer.next(); token.kind != Token::Kind::kEnd && names.size() < limit;
       token = lexer.next()) {
    if (!token.is_name()) continue;
    std::string name = decode(token, dialect).text;
    if (!name.empty() && std::ranges::all_of(name, is_word_byte) &&
        std::ranges::count(names, name) == 0)
      names.push_back(std::move(name));
  }
  return names;
}

}  // namespace pgbraid::sql
