#include "pgbraid/token/redactor.h"

#include <absl/container/inlined_vector.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "pgbraid/session/grant.h"
#include "pgbraid/sql/lexer.h"
#include "pgbraid/token/jwt.h"

namespace pgbraid::token {
namespace {

using Kind = sql::Operand::Kind;

// A prepared text keeps its token's keyed digest, in a comment after the empty string.
constexpr std::string_view kMarkStart = "''/*";
constexpr std::size_t kMarkSize = kMarkStart.size() + 32 + 2;

// A quick test that spares most messages a closer look.
bool mentions_pgbraid(std::string_view bytes) {
  constexpr std::string_view kRest = "braid";
  for (const char initial : {'b', 'B'}) {
    for (auto at = bytes.find(initial); at != bytes.npos; at = bytes.find(initial, at + 1)) {
      if (absl::StartsWithIgnoreCase({&bytes[at], bytes.size() - at}, {kRest.data(), kRest.size()}))
        return true;
    }
  }
  return false;
}

bool names_token(const sql::Assignment& assignment, session::Arguments& arguments) {
  const auto name = arguments.resolve(assignment.name);
  return name.literal() && name.text.size() == session::kTokenSetting.size() &&
         session::lower_case(name.text) == session::kTokenSetting;
}

// Nothing if it only empties the setting. A bound token points into the input.
std::optional<Redactor::Found> token_of(const sql::Assignment& assignment,
                                        session::Arguments& arguments) {
  if (!names_token(assignment, arguments)) return std::nullopt;
  const auto value = arguments.resolve(assignment.value);
  if (value.kind == Kind::kDefault || (value.literal() && value.text.empty())) return std::nullopt;
  if (!value.literal()) return fail("pgbraid.token must be given a string or a bound text value");
  if (!assignment.local && !assignment.may_be_local)
    return fail("a token lasts for one transaction: use SET LOCAL, or set_config with true");
  return value.text;
}

// `part` points into `in`.
void overwrite(Buffer& in, std::string_view part, std::string_view replacement) {
  char* const begin = in.data() + (part.data() - in.view().data());
  std::fill(std::ranges::copy(replacement, begin).out, begin + part.size(), ' ');
}

// Replaces each constant in the text that has this value, keeping the text's length.
void blank_constants(Buffer& in, std::string_view text, sql::Dialect dialect,
                     std::string_view value, std::string_view replacement) {
  sql::Lexer lexer(text, dialect);
  for (sql::Token word = lexer.next(); word.kind != sql::Token::Kind::kEnd; word = lexer.next()) {
    if ((word.kind == sql::Token::Kind::kString || word.kind == sql::Token::Kind::kQuoted) &&
        word.text.size() >= replacement.size() && sql::decode(word, dialect).text == value)
      overwrite(in, word.text, replacement);
  }
}

void write_length(char* at, std::size_t length) {
  for (int shift = 24; shift >= 0; shift -= 8) *at++ = static_cast<char>(length >> shift);
}

// Empties a bound value. All that precedes it moves up, so what follows it stays where it is.
void cut_value(Buffer& in, std::size_t message, std::string_view value) {
  char* const front = in.data();
  const auto before = static_cast<std::size_t>(value.data() - front);
  const auto length = static_cast<std::size_t>(wire::read_int32(front + message + 1));
  write_length(front + message + 1, length - value.size());
  write_length(front + before - sizeof(std::int32_t), 0);
  std::memmove(front + value.size(), front, before);
  in.consume(value.size());
}

bool redact_query(Buffer& in, std::string_view text, sql::Dialect dialect,
                  Redactor::Visitor visit) {
  session::Arguments none;
  for (const sql::Command& command : sql::analyze(text, dialect).commands) {
    for (const sql::Assignment& assignment : command.assignments) {
      const auto found = token_of(assignment, none);
      if (!found) continue;
      if (!visit(*found)) return false;
      if (*found) blank_constants(in, text, dialect, **found, "''");
    }
  }
  return true;
}

// The name, text and types of the statement that a Bind names. `earlier` are the offsets of the
// Parse messages ahead of it in the input.
std::optional<session::Parse> statement_named(std::string_view name, std::string_view input,
                                              std::span<const std::size_t> earlier,
                                              const Redactor::Place& place) {
  for (auto offset = earlier.rbegin(); offset != earlier.rend(); ++offset) {
    const auto parse = session::read_parse(wire::peek_frame(input.substr(*offset)).body());
    if (parse && session::significant(parse->name) == session::significant(name)) return parse;
  }
  const session::Statement* known =
      name.empty() && place.unnamed != nullptr ? place.unnamed : place.client.statement(name).get();
  if (known == nullptr) return std::nullopt;
  return session::Parse{name, known->text, known->types};
}

}  // namespace

bool Redactor::redact(Buffer& in, const Place& place, Visitor visit) {
  using namespace wire::front;
  absl::InlinedVector<std::size_t, 4> parses;
  for (std::size_t at = place.offset; at < in.size();) {
    const wire::Frame frame = wire::peek_frame(in.view().substr(at));
    if (!frame.whole() || frame.type == kSync || frame.type == kFunctionCall ||
        (frame.type == kFlush && place.ends_at_flush)) {
      break;
    }
    if (frame.type == kQuery) {
      const std::string_view text = session::read_query(frame.body()).value_or("");
      return !mentions_pgbraid(text) ||
             redact_query(in, text, place.client.report->dialect(), visit);
    }
    if (const auto parse =
            frame.type == kParse ? session::read_parse(frame.body()) : std::nullopt) {
      parses.push_back(at);
      if (mentions_pgbraid(parse->text)) redact_parse(in, parse->text, place);
    }
    std::size_t removed = 0;
    if (const auto bind = frame.type == kBind ? session::read_bind(frame.body()) : std::nullopt) {
      const auto parse = statement_named(bind->statement, in.view(), parses, place);
      if (parse && (mentions_pgbraid(parse->text) || mentions_pgbraid(bind->rest)) &&
          !redact_bind(in, frame, *bind, *parse, place, visit, removed))
        return false;
    }
    // A Bind that has shrunk is read again, as it may hold a second token.
    if (removed == 0) at += frame.size;
  }
  return true;
}

// The token counts only when the statement runs, which may be much later, and more than once.
void Redactor::redact_parse(Buffer& in, std::string_view text, const Place& place) {
  if (text.size() < kMarkSize) return;
  const sql::Dialect dialect = place.client.report->dialect();
  session::Arguments none;
  for (const sql::Command& command : sql::analyze(text, dialect).commands) {
    for (const sql::Assignment& assignment : command.assignments) {
      const std::string& token = assignment.value.text;
      if (!names_token(assignment, none) || token.size() < kMarkSize) continue;
      const Digest id = digest(token);
      std::string mark = fmt::format("{}{:016x}{:016x}*/", kMarkStart, id.high, id.low);
      blank_constants(in, text, dialect, token, mark);
      forget_closed_statements(place);
      // What is kept of a token that is too long still shows that it is.
      prepared_.try_emplace(std::move(mark), token.substr(0, kLongestToken + 1));
    }
  }
}

bool Redactor::redact_bind(Buffer& in, const wire::Frame& frame, const session::Bind& bind,
                           const session::Parse& parse, const Place& place, Visitor visit,
                           std::size_t& removed) const {
  session::Classified classified;
  const catalog::Verdict& verdict =
      place.context.classify(classified, parse.text, place.client.report->dialect());
  session::Arguments arguments(bind.rest, parse.types);
  for (const sql::Command& command : verdict.analysis.commands) {
    for (sql::Assignment assignment : command.assignments) {
      if (!names_token(assignment, arguments)) continue;
      const std::size_t mark = parse.text.find(kMarkStart);
      if (mark != std::string_view::npos && assignment.value.kind == Kind::kLiteral) {
        const auto kept = prepared_.find(std::string(parse.text.substr(mark, kMarkSize)));
        if (kept == prepared_.end())
          return visit(fail("the statement's token is gone: prepare it again"));
        assignment.value.text = kept->second;
      }
      const auto found = token_of(assignment, arguments);
      if (!found) continue;
      if (!visit(*found)) return false;
      const std::less<const char*> before;
      if (!*found || before((*found)->data(), bind.rest.data()) ||
          !before((*found)->data(), bind.rest.data() + bind.rest.size()))
        continue;
      removed = (*found)->size();
      cut_value(in, static_cast<std::size_t>(frame.bytes.data() - in.view().data()), **found);
      return true;
    }
  }
  return true;
}

void Redactor::forget_closed_statements(const Place& place) {
  constexpr std::size_t kSpareTokens = 8;
  if (prepared_.size() < 2 * place.client.statement_count() + kSpareTokens) return;
  decltype(prepared_) kept;
  const auto keep = [&](const session::Statement* statement) {
    const auto mark = statement != nullptr ? statement->text.find(kMarkStart) : std::string::npos;
    if (mark != std::string::npos)
      kept.insert(prepared_.extract(statement->text.substr(mark, kMarkSize)));
  };
  keep(place.unnamed);
  keep(place.client.unnamed.get());
  if (place.client.extras) {
    for (const auto& [name, statement] : place.client.extras->statements) keep(statement.get());
  }
  prepared_ = std::move(kept);
}

bool assigns_token(const catalog::Verdict& verdict, session::Arguments& arguments) {
  return std::ranges::any_of(verdict.analysis.commands, [&](const sql::Command& command) {
    return std::ranges::any_of(command.assignments, [&](const sql::Assignment& assignment) {
      return token_of(assignment, arguments).has_value();
    });
  });
}

}  // namespace pgbraid::token
