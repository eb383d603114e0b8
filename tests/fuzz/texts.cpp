// SQL, the console's language and the configuration files.

#include "fuzz.h"
#include "pgbraid/admin/console_protocol.h"
#include "pgbraid/auth/secret.h"
#include "pgbraid/catalog/contents.h"
#include "pgbraid/config/load.h"
#include "pgbraid/sql/lexer.h"
#include "pgbraid/sql/parameterize.h"
#include "pgbraid/sql/quote.h"
#include "pgbraid/sql/references.h"
#include "unit/exec/notation.h"

namespace pgbraid::fuzz {
namespace {

config::SnapshotPtr load_files(std::string_view ini, config::TextMap files) {
  const auto loaded = config::load_text(std::string(ini), std::move(files));
  check(loaded || !loaded.error().empty(), "a refusal gives its cause");
  return loaded.value_or(nullptr);
}

// Parameters take the place of literals, and every other token stays as it was.
void check_parameterized(std::string_view text, sql::Dialect dialect) {
  sql::Parameterized out;
  sql::parameterize(text, dialect, out);
  sql::Lexer before(text, dialect);
  sql::Lexer after(out.text, dialect);
  std::size_t count = 0;
  for (auto was = before.next(); was.kind != sql::Token::Kind::kEnd; was = before.next()) {
    const sql::Token is = after.next();
    if (is.text == was.text) continue;
    const std::string value(out.values.at(count));
    check(is.text == "$" + std::to_string(++count), "only parameters are added, in order");
    check(was.text == value || was.text == "'" + value + "'",
          "a parameter has its literal's value");
  }
  check(count == out.values.size() && out.types.size() == 4 * count, "every value is used");
}

}  // namespace

void sql_text(std::string_view input) {
  const unsigned choice = take_choice(input);
  const sql::Dialect dialect{choice % 2 == 0, static_cast<sql::Dialect::Encoding>(choice / 2 % 4)};
  sql::Lexer lexer(input, dialect);
  const char* end = input.data();
  for (auto token = lexer.next(); token.kind != sql::Token::Kind::kEnd; token = lexer.next()) {
    check(token.text.data() >= end && token.text.data() + token.text.size() > end,
          "tokens advance");
    end = token.text.data() + token.text.size();
    if (token.is_name() || token.kind == sql::Token::Kind::kString) (void)decode(token, dialect);
  }

  exec::test::TestContext context;
  context.snapshot_current = choice / 8 % 2 == 0;
  session::Classified memo;
  const catalog::Verdict& verdict = context.classify(memo, input, dialect);
  check(!verdict.batchable || verdict.kind == catalog::Class::kInert, "only the inert is batched");
  const sql::Analysis analysis = sql::analyze(input, dialect);
  std::size_t offset = 0;
  for (const sql::Command& command : analysis.commands) {
    check(command.end >= offset && command.end <= input.size(), "commands end in order");
    offset = command.end;
  }
  (void)session::with_saved_values(input, analysis.sequence_reads, {{{0, 1}, {16384, 1}}}, {},
                                   session::Draws::kNone);
  for (const auto language :
       {sql::RoutineLanguage::kSql, sql::RoutineLanguage::kPlpgsql, sql::RoutineLanguage::kOther}) {
    (void)sql::read_routine(input, language);
  }
  (void)sql::redefinitions_of(input, dialect);
  std::vector<catalog::Reference> references;
  (void)catalog::read_stored_expression(input, references);
  (void)sql::split_identifier_list(input);
  check_parameterized(input, dialect);

  const std::string quoted = sql::quote_identifier(input);
  check(quoted.size() == 2 || sql::Lexer(quoted, {}).next().text == quoted,
        "a quoted name is one token");
}

void console(std::string_view input) {
  using Step = admin::ConsoleProtocol::Step;
  const auto rights = take_choice(input) % 2 == 0 ? engine::Rights::kAdmin : engine::Rights::kStats;
  std::string bytes;
  while (!input.empty()) bytes += take_message(input);
  Buffer out;
  admin::ConsoleProtocol protocol({.rights = rights}, out);
  std::string_view in = bytes;
  for (Step step = Step::kHandled; step != Step::kNeedMore && step != Step::kClose;) {
    step = protocol.step(in, out);
    if (step != Step::kRun) continue;
    const admin::ConsoleCommand& command = protocol.command();
    check(!command.admin_only || rights == engine::Rights::kAdmin,
          "only an admin changes anything");
    admin::ReportInput sources;
    sources.snapshot.pools.resize(2);
    protocol.finish(command.report != nullptr ? command.report->render(sources) : admin::Table(),
                    out);
  }
  std::string replies(out.view());
  (void)exec::test::take_lines(replies);
  check(replies.empty(), "replies are whole messages");
}

// After a "|" comes a file that it may include.
void ini(std::string_view input) {
  const std::string text = take_field(input, '|');
  const auto snapshot = load_files(text, {{"more", std::string(input)}});
  if (snapshot) (void)config::show_config(snapshot->settings);
}

void userlist(std::string_view input) {
  load_files("[pgbouncer]\nauth_file = users\n", {{"users", std::string(input)}});
  (void)auth::read_verifier(input);
}

// After a "|" comes the ident file, which the rules may also include.
void hba(std::string_view input) {
  const std::string rules = take_field(input, '|');
  const auto snapshot =
      load_files("[pgbouncer]\nauth_type = hba\nauth_hba_file = hba\nauth_ident_file = more\n",
                 {{"hba", rules}, {"more", std::string(input)}});
  if (!snapshot) return;
  for (const char* address : {"127.0.0.1", "::1", "::ffff:10.0.0.1"}) {
    (void)match_hba(snapshot->hba,
                    {config::ConnectionFacts::Transport::kTls, address, "db", "ann"});
  }
}

}  // namespace pgbraid::fuzz
