#include "settings.h"

#include <algorithm>
#include <optional>

#include "pgbraid/base/text.h"
#include "pgbraid/sql/quote.h"
#include "pgbraid/sql/references.h"

namespace pgbraid::sql {
namespace {

constexpr std::string_view kQuotedLists =
    "search_path temp_tablespaces local_preload_libraries session_preload_libraries";
constexpr std::string_view kPlainLists =
    "datestyle createrole_self_grant restrict_nonsystem_relation_kind";

Operand literal(std::string text) { return {Operand::Kind::kLiteral, std::move(text)}; }
Operand default_value() { return {Operand::Kind::kDefault}; }

Operand take_decoded(Cursor& cursor) {
  Decoded decoded = decode(cursor.token(), cursor.dialect());
  cursor.advance();
  return decoded.exact ? literal(std::move(decoded.text)) : Operand{};
}

// The server normalises a 32-bit integer, and keeps any other number as it was written.
Operand take_number(Cursor& cursor) {
  const bool negative = cursor.take('-');
  if (!negative) cursor.take('+');
  if (!cursor.take_if(cursor.token().kind == Token::Kind::kNumber)) return {};
  const std::string_view digits = cursor.previous().text;
  if (const auto value = parse_integer<std::int32_t>(digits)) {
    return literal(std::to_string(negative ? -*value : *value));
  }
  return literal((negative ? "-" : "") + std::string(digits));
}

Operand take_value(Cursor& cursor, bool as_identifier) {
  const Token token = cursor.token();
  if (!token.is_name() && token.kind != Token::Kind::kString) return take_number(cursor);
  Operand value = take_decoded(cursor);
  if (token.kind == Token::Kind::kWord && !is_among(value.text, "true false on") &&
      keyword_named(value.text).reservation == Reservation::kReserved) {
    return {};
  }
  if (as_identifier && !is_plain_name(value.text)) value.text = quote_identifier(value.text);
  return value;
}

// The rest of the statement, as the value of `setting`.
Operand take_values(Cursor& cursor, std::string_view setting) {
  const bool quoted = is_among(setting, kQuotedLists);
  Operand all = cursor.take("default") ? default_value() : take_value(cursor, quoted);
  while (all.kind == Operand::Kind::kLiteral && (quoted || is_among(setting, kPlainLists)) &&
         cursor.take(',')) {
    const Operand next = take_value(cursor, quoted);
    all.kind = next.kind;
    all.text += ", " + next.text;
  }
  return cursor.at_end() && all.kind != Operand::Kind::kUnknown ? all : Operand{};
}

Operand take_setting_name(Cursor& cursor) {
  // A reserved word cannot be a part of the name unless it is quoted.
  std::string name;
  for (bool more = true; more;) {
    const bool quoted = cursor.token().kind == Token::Kind::kQuoted;
    const std::string part = cursor.take_name();
    if (part.empty() ||
        (!quoted && keyword_named(part).reservation >= Reservation::kOnlyFunction)) {
      return {};
    }
    more = cursor.take('.');
    name += more ? part + '.' : part;
  }
  return setting_named(std::move(name));
}

// Reads `name = value`. This form is tried first, since `local.x` and `role` are names too.
std::optional<Assignment> take_generic_set(Cursor& cursor) {
  Cursor ahead = cursor;
  Assignment assignment{take_setting_name(ahead)};
  if (ahead.take('=') || ahead.take("to")) {
    assignment.value = take_values(ahead, assignment.name.text);
  } else if (!ahead.take("from current")) {
    return std::nullopt;
  }
  cursor = ahead;
  return assignment;
}

struct Phrase {
  std::string_view words;
  std::string_view setting;
  std::string_view value;  // Empty if it follows the words.
};

constexpr Phrase kSpecialSets[] = {
    {"time zone", "timezone"},
    {"session authorization", "session_authorization"},
    {"role", "role"},
    {"schema", "search_path"},
    {"names", "client_encoding"},
    {"xml option", "xmloption"},
    {"transaction isolation level", "transaction_isolation"},
};

constexpr Phrase kCharacteristics[] = {
    {"isolation level serializable", "default_transaction_isolation", "serializable"},
    {"isolation level repeatable read", "default_transaction_isolation", "repeatable read"},
    {"isolation level read committed", "default_transaction_isolation", "read committed"},
    {"isolation level read uncommitted", "default_transaction_isolation", "read uncommitted"},
    {"read only", "default_transaction_read_only", "on"},
    {"read write", "default_transaction_read_only", "off"},
    {"deferrable", "default_transaction_deferrable", "on"},
    {"not deferrable", "default_transaction_deferrable", "off"},
};

template <std::size_t N>
const Phrase* take_phrase(Cursor& cursor, const Phrase (&phrases)[N]) {
  for (const Phrase& phrase : phrases) {
    if (cursor.take(phrase.words)) return &phrase;
  }
  return nullptr;
}

Assignment take_special_set(Cursor& cursor) {
  const Phrase* phrase = take_phrase(cursor, kSpecialSets);
  if (phrase == nullptr) return {};
  Assignment assignment{literal(std::string(phrase->setting))};
  const bool resets =
      phrase->words == "time zone" ? cursor.take("local") : phrase->words == "names";
  if (resets && cursor.at_end()) {
    assignment.value = default_value();
    return assignment;
  }
  // These forms accept fewer kinds of value than `name = value`. One that they refuse is unknown.
  const bool string = cursor.token().kind == Token::Kind::kString;
  const bool allowed = phrase->words == "schema"
                           ? string
                           : phrase->words != "names" || string || cursor.token().is("default");
  if (allowed && (phrase->words != "role" || !cursor.token().is("default")) &&
      (phrase->words != "schema" || cursor.peek().kind == Token::Kind::kEnd)) {
    assignment.value = take_values(cursor, phrase->setting);
  }
  return assignment;
}

bool take_type(Cursor& cursor, std::string_view types) {
  if (cursor.take("pg_catalog") && !cursor.take('.')) return false;
  return cursor.take_any(types) || (is_among("varchar", types) && cursor.take("character varying"));
}

// One token, perhaps cast to one of `types`, that makes up a whole argument.
std::optional<Token> take_simple_argument(Cursor& cursor, std::string_view types) {
  const bool cast = cursor.take("cast");
  if (cast && !cursor.take('(')) return std::nullopt;
  const Token token = cursor.token();
  cursor.advance();
  while (cursor.take_if(cursor.token().kind == Token::Kind::kCast)) {
    if (!take_type(cursor, types)) return std::nullopt;
  }
  if (cast && !(cursor.take("as") && take_type(cursor, types) && cursor.take(')'))) {
    return std::nullopt;
  }
  if (!cursor.token().is(',') && !cursor.token().is(')')) return std::nullopt;
  return token;
}

Operand take_text_argument(Cursor& cursor) {
  const auto token = take_simple_argument(cursor, "text varchar");
  if (!token) return {};
  if (token->is("null")) return default_value();
  if (token->kind == Token::Kind::kParameter) {
    const int number = parse_integer<std::int32_t>(token->text.substr(1)).value_or(0);
    return number > 0 ? Operand{Operand::Kind::kParameter, {}, number} : Operand{};
  }
  if (token->kind != Token::Kind::kString) return {};
  Decoded decoded = decode(*token, cursor.dialect());
  return decoded.exact ? literal(std::move(decoded.text)) : Operand{};
}

enum class Flag : std::uint8_t { kExpression, kTrue, kFalse, kParameter };

Flag take_flag_argument(Cursor& cursor) {
  const auto token = take_simple_argument(cursor, "bool boolean");
  if (!token) return Flag::kExpression;
  if (token->kind == Token::Kind::kParameter) return Flag::kParameter;
  if (token->kind == Token::Kind::kString) {
    const std::string text = decode(*token, cursor.dialect()).text;
    if (is_among(text, "t true on")) return Flag::kTrue;
    return is_among(text, "f false off") ? Flag::kFalse : Flag::kExpression;
  }
  if (token->is("true")) return Flag::kTrue;
  return token->is("false") ? Flag::kFalse : Flag::kExpression;
}

bool take_set_config_call(Cursor& cursor) {
  if (cursor.take("pg_catalog") && !cursor.take('.')) return false;
  if (cursor.take_name() != "set_config" || !cursor.take('(')) return false;
  for (int argument = 0; argument < 2; ++argument) {
    if (take_text_argument(cursor).kind == Operand::Kind::kUnknown || !cursor.take(','))
      return false;
  }
  return take_flag_argument(cursor) != Flag::kExpression && cursor.take(')');
}

}  // namespace

bool is_plain_name(const std::string& name) {
  const auto plain = [](char c) { return (c >= 'a' && c <= 'z') || is_digit(c) || c == '_'; };
  return !name.empty() && !is_digit(name[0]) && std::all_of(name.begin(), name.end(), plain) &&
         keyword_named(name).reservation <= Reservation::kSyntax;
}

Operand setting_named(std::string name) {
  fold_case(name);
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || is_digit(c) || !is_ascii(c) || c == '_' || c == '.' ||
           c == '$' || c == '-';
  };
  if (name.empty() || !std::all_of(name.begin(), name.end(), allowed)) return {};
  return literal(std::move(name));
}

bool is_custom_setting(const Operand& name) {
  return name.kind == Operand::Kind::kLiteral && name.text.find('.') != std::string::npos;
}

Effects effects_of(const Assignment& assignment) {
  const Effects seed = assignment.name.text == "seed" ? effect::kSeed : 0;
  if (assignment.local) return seed | effect::kLocalSettings;
  const bool hidden = assignment.name.kind == Operand::Kind::kUnknown;
  return seed | (hidden ? effect::kAnySetting : effect::kSettings);
}

Effects read_set(Cursor& cursor, Command& command) {
  auto assignment = take_generic_set(cursor);
  bool local = false;
  if (!assignment) {
    const Token second = cursor.peek();
    local = cursor.take("local");
    if (!local && !second.is("authorization") && !second.is("characteristics")) {
      cursor.take("session");
    }
    assignment = take_generic_set(cursor);
  }
  if (!assignment && cursor.take_any("transaction constraints")) return effect::kLocalSettings;
  command.verb = Verb::kSet;
  if (!assignment && cursor.take("session characteristics as transaction")) {
    while (const Phrase* mode = take_phrase(cursor, kCharacteristics)) {
      command.assignments.push_back(
          {literal(std::string(mode->setting)), literal(std::string(mode->value)), local});
      cursor.take(',');
    }
    if (cursor.at_end() && !command.assignments.empty()) return 0;
  }
  command.assignments.push_back(assignment ? std::move(*assignment) : take_special_set(cursor));
  command.assignments.back().local = local;
  return 0;
}

Effects read_reset(Cursor& cursor, Command& command) {
  if (cursor.take("all")) {
    command.verb = Verb::kResetAll;
    return effect::kSettings;
  }
  command.verb = Verb::kSet;
  command.says_reset = true;
  Cursor special = cursor;
  Operand name = take_setting_name(cursor);
  if (!cursor.at_end()) {
    const Phrase* phrase = take_phrase(special, kSpecialSets);
    name =
        phrase != nullptr && special.at_end() ? literal(std::string(phrase->setting)) : Operand{};
  }
  command.assignments.push_back({std::move(name), default_value()});
  return 0;
}

Operand text_argument(Cursor cursor) { return take_text_argument(cursor); }

bool is_true_argument(Cursor cursor) { return take_flag_argument(cursor) == Flag::kTrue; }

bool is_false_argument(Cursor cursor) { return take_flag_argument(cursor) == Flag::kFalse; }

void match_set_config(Cursor cursor, Command& command) {
  if (!cursor.take("select")) return;
  std::vector<std::string> columns;
  for (bool more = true; more; more = cursor.take(',')) {
    if (!take_set_config_call(cursor)) return;
    const bool labelled = cursor.take("as");
    const bool quoted = cursor.token().kind == Token::Kind::kQuoted;
    const std::string column = cursor.take_name();
    if (labelled ? column.empty() : !quoted && !column.empty() && !is_plain_name(column)) return;
    columns.push_back(column.empty() ? "set_config" : column);
  }
  if (!cursor.at_end()) return;
  command.verb = Verb::kSetConfig;
  command.columns = std::move(columns);
}

}  // namespace pgbraid::sql
