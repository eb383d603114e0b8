#include "tenant_condition.h"

#include <algorithm>

#include "pgbraid/base/text.h"
#include "pgbraid/sql/lexer.h"

namespace pgbraid::cache {
namespace {

using config::TenantType;
using sql::Token;
using Tokens = std::span<const Token>;

constexpr int kDeepestExpression = 16;

// Backslashes and other encodings could be read otherwise than the server has written them.
std::vector<Token> tokens_of(std::string_view text) {
  std::vector<Token> tokens;
  if (text.find('\\') != std::string_view::npos || !std::ranges::all_of(text, sql::is_ascii))
    return tokens;
  sql::Lexer lexer(text, {});
  for (Token token = lexer.next(); token.kind != Token::Kind::kEnd; token = lexer.next()) {
    if (token.kind == Token::Kind::kBad) return {};
    tokens.push_back(token);
  }
  return tokens;
}

// Cuts the tokens at each separator that is outside any brackets.
template <typename Separator>
std::vector<Tokens> split_at(Tokens tokens, Separator separator) {
  std::vector<Tokens> parts;
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    const Token& token = tokens[at];
    if (token.is('(') || token.is('[') || token.is("case")) ++depth;
    if (token.is(')') || token.is(']') || token.is("end")) --depth;
    if (depth != 0 || !token.is(separator)) continue;
    parts.push_back(tokens.subspan(start, at - start));
    start = at + 1;
  }
  parts.push_back(tokens.subspan(start));
  return parts;
}

// What is inside, if one pair of parentheses encloses all the tokens.
std::optional<Tokens> inside_parentheses(Tokens tokens) {
  if (tokens.size() < 2 || !tokens.front().is('(')) return std::nullopt;
  int depth = 0;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    depth += (tokens[at].is('(') ? 1 : 0) - (tokens[at].is(')') ? 1 : 0);
    if ((depth == 0) != (at + 1 == tokens.size())) return std::nullopt;
  }
  return tokens.subspan(1, tokens.size() - 2);
}

// An operand, and the kind of type that it is cast to.
struct Cast {
  Tokens operand;
  TenantType type;
};

std::optional<Cast> as_cast(Tokens tokens) {
  const auto ends_with = [tokens](std::initializer_list<std::string_view> words) {
    return tokens.size() > words.size() + 1 &&
           tokens[tokens.size() - words.size() - 1].kind == Token::Kind::kCast &&
           std::ranges::equal(tokens.last(words.size()), words,
                              [](const Token& token, auto word) { return token.is(word); });
  };
  if (ends_with({"character", "varying"}))
    return Cast{tokens.first(tokens.size() - 3), TenantType::kText};
  if (tokens.size() < 3) return std::nullopt;
  const Tokens operand = tokens.first(tokens.size() - 2);
  if (ends_with({"text"})) return Cast{operand, TenantType::kText};
  if (ends_with({"uuid"})) return Cast{operand, TenantType::kUuid};
  if (ends_with({"integer"}) || ends_with({"bigint"}) || ends_with({"smallint"}))
    return Cast{operand, TenantType::kBigint};
  return std::nullopt;
}

std::optional<std::string> spelt_as(TenantType type, const std::optional<std::string>& value) {
  const auto key = value ? config::TenantKey::parse(type, *value) : std::nullopt;
  return key ? std::optional<std::string>(key->text()) : std::nullopt;
}

class ConditionReader {
 public:
  ConditionReader(const ScannedColumn& column, const InitPlans& init_plans, SettingLookup setting)
      : column_(column), init_plans_(init_plans), setting_(setting) {}

  // The server puts each operator and its operands in parentheses.
  [[nodiscard]] std::optional<std::string> required(Tokens condition, int depth = 0) const {
    const auto inner = inside_parentheses(condition);
    if (!inner || depth > kDeepestExpression) return std::nullopt;
    if (const auto terms = split_at(*inner, std::string_view("and")); terms.size() > 1) {
      for (const Tokens term : terms) {
        if (auto value = required(term, depth + 1)) return value;
      }
      return std::nullopt;
    }
    const auto sides = split_at(*inner, '=');
    if (sides.size() != 2) return std::nullopt;
    if (is_column(sides[0])) return spelt_as(column_.type, value_of(sides[1], 0));
    return is_column(sides[1]) ? spelt_as(column_.type, value_of(sides[0], 0)) : std::nullopt;
  }

 private:
  // As text, the column is spelt just as the feed spells it.
  [[nodiscard]] bool is_column(Tokens tokens) const {
    if (const auto cast = as_cast(tokens)) {
      const bool keeps_value = cast->type == TenantType::kText || cast->type == column_.type;
      tokens = keeps_value ? inside_parentheses(cast->operand).value_or(Tokens()) : Tokens();
    }
    const auto names = [](const Token& token, std::string_view name) {
      return token.is_name() && sql::decode(token, {}).text == name;
    };
    return tokens.size() == 3 && names(tokens[0], column_.alias) && tokens[1].is('.') &&
           names(tokens[2], column_.name);
  }

  // The value as the server would print it, if it is not NULL.
  [[nodiscard]] std::optional<std::string> value_of(Tokens tokens, int depth) const {
    if (tokens.empty() || depth > kDeepestExpression) return std::nullopt;
    const Token& first = tokens.front();
    const std::string written(first.text.begin(), tokens.back().text.end());
    if (const auto plan = init_plans_.find(written); plan != init_plans_.end())
      return value_of(tokens_of(plan->second), depth + 1);
    if (tokens.size() == 1 && first.kind == Token::Kind::kString)
      return sql::decode(first, {}).text;
    if (tokens.size() == 1 && first.kind == Token::Kind::kNumber)
      return spelt_as(TenantType::kBigint, written);
    if (const auto inner = inside_parentheses(tokens)) return value_of(*inner, depth + 1);
    if (const auto cast = as_cast(tokens))
      return spelt_as(cast->type, value_of(cast->operand, depth + 1));

    if (written == kSealedTenant) return setting_named(written);

    const auto inner = inside_parentheses(tokens.subspan(1));
    if (!inner) return std::nullopt;
    auto argument = value_of(split_at(*inner, ',').front(), depth + 1);
    if (first.is("nullif")) return argument;  // If it is NULL instead, no row is read at all.
    return argument && first.is("current_setting") ? setting_named(lower(*argument)) : std::nullopt;
  }

  [[nodiscard]] std::optional<std::string> setting_named(std::string_view name) const {
    const auto value = setting_(name);
    return value && std::ranges::all_of(*value, sql::is_ascii) ? std::optional<std::string>(*value)
                                                               : std::nullopt;
  }

  const ScannedColumn& column_;
  const InitPlans& init_plans_;
  SettingLookup setting_;
};

}  // namespace

std::optional<std::string> required_value(std::string_view condition, const ScannedColumn& column,
                                          const InitPlans& init_plans, SettingLookup setting) {
  return ConditionReader(column, init_plans, setting).required(tokens_of(condition));
}

}  // namespace pgbraid::cache
