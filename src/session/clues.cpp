#include "pgbraid/session/clues.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "pgbraid/sql/lexer.h"
#include "pgbraid/sql/words.h"

namespace pgbraid::session {
namespace {

constexpr std::size_t kMostClues = 32;
constexpr std::size_t kMostNamesSurveyed = 64;
constexpr std::size_t kLongestStringRead = std::size_t{16} << 10;
constexpr std::size_t kLongestClue = 128;

bool is_name_byte(char c) { return sql::is_word_byte(c) || c == '.'; }

void add_clue(std::vector<std::string>& clues, std::string_view clue) {
  if (clues.size() < kMostClues && clue.size() <= kLongestClue &&
      std::ranges::find(clues, clue) == clues.end())
    clues.emplace_back(clue);
}

bool introduces_name(std::string_view word) {
  return word == "set" || word == "session" || word == "set_config";
}

bool may_be_setting(std::string_view word, const Defaults& defaults) {
  if (!is_custom(word)) return defaults.access(word) != Access::kUnlisted;
  return !sql::is_digit(word.front()) && word.front() != '.' && word.back() != '.';
}

bool assigns_computed_name(const catalog::Verdict& verdict, Arguments arguments) {
  if (verdict.reaches_hidden_setting && (verdict.effects & sql::effect::kAnySetting) != 0)
    return true;
  for (const sql::Command& command : verdict.analysis.commands) {
    for (const sql::Assignment& assignment : command.assignments) {
      if (!assignment.local && !arguments.resolve(assignment.name).literal()) return true;
    }
  }
  return false;
}

// DDL from elsewhere shows only with the next snapshot, so until then time stands in for it.
Digest state_of_catalog(const catalog::Verdict& verdict, const Context& context) {
  const auto second = context.now.time_since_epoch() / std::chrono::seconds(1);
  return chain(
      Digest{context.snapshot_version(), context.catalog_changes},
      Digest{verdict.kind == catalog::Class::kUnknown ? static_cast<std::uint64_t>(second) : 0, 0});
}

}  // namespace

void Clues::note(const catalog::Verdict& verdict, std::string_view text, const Arguments& arguments,
                 sql::Dialect dialect, const Defaults& defaults, Context& context) {
  const bool computes = assigns_computed_name(verdict, arguments);
  if (computes) computes_names = chain(computes_names.value_or(Digest{}), verdict.shape);
  const bool surveys =
      defaults.support().has(Feature::kCatalog) &&
      context.survey.claim_survey(verdict.shape, state_of_catalog(verdict, context), context.now);
  if (surveys || computes) {
    const auto plain = sql::plain_names(text, dialect, kMostNamesSurveyed);
    if (surveys) survey = survey.value_or("") + absl::StrJoin(plain, " ") + " ";
    // A trigger may build a name from that of its table.
    for (std::size_t i = 0; computes && i < std::min(plain.size(), kMostClues / 4); ++i)
      add_clue(words, plain[i]);
  }
  for (const std::string_view value : arguments.values()) read_string(value, computes, defaults);
  if (text.find_first_of("'$") == std::string_view::npos) return;
  sql::Lexer lexer(text, dialect);
  for (sql::Token token = lexer.next(); token.kind != sql::Token::Kind::kEnd;
       token = lexer.next()) {
    if (token.kind == sql::Token::Kind::kString)
      read_string(sql::decode(token, dialect).text, computes, defaults);
  }
}

// A word counts if it is the whole string, or follows SET. With `every_word`, as for a JSON object
// whose keys are names, they all do.
void Clues::read_string(std::string_view string, bool every_word, const Defaults& defaults) {
  const std::string lower = lower_case(string.substr(0, kLongestStringRead));
  mentions_locks |=
      lower.find("advis") != std::string::npos || lower.find("_lock") != std::string::npos;
  std::string_view before;
  for (auto at = lower.begin();
       (at = std::find_if(at, lower.end(), is_name_byte)) != lower.end();) {
    const std::string_view word(at, std::find_if_not(at, lower.end(), is_name_byte));
    at += static_cast<std::ptrdiff_t>(word.size());
    const bool alone = every_word || word.size() == lower.size();
    if ((alone || introduces_name(before)) && may_be_setting(word, defaults)) add_clue(names, word);
    if (alone) add_clue(words, word);
    before = word;
  }
}

std::vector<std::string> Clues::guesses(const CodeSurvey& known) const {
  std::vector<std::string> all = names;
  for (const std::string& prefix : known.prefixes()) {
    for (const std::string& word : words) all.push_back(prefix + word);
  }
  return all;
}

}  // namespace pgbraid::session
