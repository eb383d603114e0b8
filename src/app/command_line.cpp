#include "pgbraid/app/command_line.h"

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <uv.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "pgbraid/admin/version.h"
#include "pgbraid/base/text.h"
#include "pgbraid/config/load.h"

namespace pgbraid::app {
namespace {

constexpr std::string_view kHelp = R"(pgbraid is a connection pooler for PostgreSQL.

Usage:
  pgbraid [OPTION]... FILE.ini            serve what a PgBouncer-style file describes
  pgbraid [OPTION]... postgresql://...    pool one database on 127.0.0.1:6432
  pgbraid check FILE.ini|URL              validate the files, then try each database
  pgbraid plan OLD.ini NEW.ini < TENANTS  list the tenants that would change shard
  pgbraid move FILE.ini DB TENANT SHARD   move a tenant to another shard while it works
  pgbraid move FILE.ini DB < PLAN         move every tenant that plan has listed
  pgbraid tenant-sql FILE.ini DATABASE    print the SQL that installs pgbraid.tenant()

Options:
  -d, --daemon     run in the background; needs the setting pidfile
  -q, --quiet      do not log to stderr
  -u, --user NAME  run as this user
  -v, --verbose    log more; may be repeated
  -V, --version    show the version and exit
  -h, --help       show this help and exit

Options of move:
  --dry-run        check, show sizes, and change nothing
  --abort          undo a move that has not cut over
  --purge          delete the old rows that a finished move has left
  --max-pause MS   the longest pause of the tenant; 250 by default
  --stop-at STEP   suspend the command before that step, to rehearse a failure

With a URL, clients log in with its user and password; PGPASSWORD can give the password.
PGBRAID_<SETTING> overrides any setting, as in PGBRAID_LISTEN_PORT=6433.
)";

Invocation printing(std::string text) {
  return {.verb = Invocation::Verb::kPrint, .text = std::move(text)};
}

// Whether the word is a driver's URL, a mistyped URL or libpq's keywords. If that were taken for a
// file's name, its password would be logged.
bool is_foreign_dsn(std::string_view word) {
  const auto holds = [&](std::string_view part) { return word.find(part) != word.npos; };
  const bool has_password = word.find('@', word.find(':')) != word.npos;
  return !config::is_url(word) &&
         (holds("://") || has_password || holds("password=") || word.starts_with("host="));
}

bool could_be_command(std::string_view word) {
  return word.find_first_not_of("abcdefghijklmnopqrstuvwxyz") == std::string_view::npos;
}

// The options of `pgbraid move`.
class MoveFlags {
 public:
  explicit MoveFlags(CLI::App& parser)
      : dry_run_(parser.add_flag("--dry-run")),
        abort_(parser.add_flag("--abort")),
        purge_(parser.add_flag("--purge")),
        max_pause_(parser.add_option("--max-pause")),
        stop_at_(parser.add_option("--stop-at")) {}

  [[nodiscard]] bool given() const {
    return actions() + max_pause_->count() + stop_at_->count() > 0;
  }

  [[nodiscard]] Result<move::Options> options() const {
    move::Options options;
    if (actions() > 1) return fail("give only one of --dry-run, --abort and --purge");
    if (*dry_run_) options.action = move::Action::kDryRun;
    if (*abort_) options.action = move::Action::kAbort;
    if (*purge_) options.action = move::Action::kPurge;
    if (*stop_at_) options.stop_at = stop_at_->results().back();
    if (*stop_at_ && std::ranges::count(move::kSteps, options.stop_at) == 0)
      return fail(fmt::format("--stop-at takes one of {}", fmt::join(move::kSteps, ", ")));
    if (!*max_pause_) return options;
    const auto limit = parse_integer<int>(max_pause_->results().back());
    if (!limit || *limit < 10 || *limit > 60'000)
      return fail("--max-pause takes milliseconds, from 10 to 60000");
    options.max_pause = std::chrono::milliseconds(*limit);
    return options;
  }

 private:
  [[nodiscard]] std::size_t actions() const {
    return dry_run_->count() + abort_->count() + purge_->count();
  }

  const CLI::Option* dry_run_;
  const CLI::Option* abort_;
  const CLI::Option* purge_;
  const CLI::Option* max_pause_;
  const CLI::Option* stop_at_;
};

// A tenant's name may look like anything but a long option.
Result<Invocation> with_move_operands(Invocation invocation, const std::vector<std::string>& words,
                                      const MoveFlags& flags) {
  for (const std::string& word : words) {
    if (word.starts_with("--")) return fail("unknown option " + word.substr(0, word.find('=')));
  }
  if (words.size() < 3 || words.size() > 5 || config::is_url(words[1]) || is_foreign_dsn(words[1]))
    return fail("move takes a configuration file, a database, and a tenant and its new shard");
  const auto options = flags.options();
  if (!options) return fail(options.error());
  invocation.verb = Invocation::Verb::kMove;
  invocation.source = words[1];
  invocation.move = {.database = words[2], .options = *options};
  if (words.size() == 5) invocation.move.order = {words[3], words[4]};
  if (words.size() == 4 && words[3] != "-") invocation.move.plan = words[3];
  return invocation;
}

Result<Invocation> with_operands(Invocation invocation, std::vector<std::string> words) {
  for (const std::string& word : words) {
    if (word.starts_with('-')) return fail("unknown option " + word.substr(0, word.find('=')));
    if (is_foreign_dsn(word))
      return fail("write the database as postgresql://user:password@host/database");
  }
  if (words.empty()) return fail("name a configuration file or a postgresql:// URL");
  if (words.front() == "help") return printing(std::string(kHelp));
  if (words.front() == "version") return fail("unknown command version; use --version");
  if (words.front() == "check") {
    if (words.size() != 2) return fail("check takes one configuration file or URL");
    invocation.verb = Invocation::Verb::kCheck;
    invocation.source = words[1];
  } else if (words.front() == "tenant-sql") {
    if (words.size() != 3) return fail("tenant-sql takes a configuration file and a database");
    invocation.verb = Invocation::Verb::kTenantSql;
    invocation.source = words[1];
    invocation.database = words[2];
  } else if (words.front() == "plan") {
    if (words.size() != 3 || config::is_url(words[1]) || config::is_url(words[2]))
      return fail("plan takes the old and the new configuration file");
    invocation.verb = Invocation::Verb::kPlan;
    invocation.source = words[1];
    invocation.new_source = words[2];
  } else {
    if (words.size() > 1 && could_be_command(words[0]))
      return fail(fmt::format("unknown command {}; `pgbraid --help` lists them", words[0]));
    if (words.size() != 1) return fail("name only one configuration file or URL");
    invocation.source = words[0];
  }
  return invocation;
}

}  // namespace

Result<Invocation> parse_command_line(int argc, const char* const* argv) {
  Invocation invocation;
  CLI::App parser;
  parser.allow_extras();
  parser.add_flag("-d,--daemon", invocation.daemon);
  parser.add_flag("-q,--quiet", invocation.quiet);
  parser.add_flag("-v,--verbose", invocation.verbose);
  parser.add_option("-u,--user", invocation.user);
  const CLI::Option* version = parser.add_flag("-V,--version");
  const CLI::Option* reboot = parser.add_flag("-R,--reboot");
  const MoveFlags move_flags(parser);
  try {
    parser.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return printing(std::string(kHelp));
  } catch (const CLI::ArgumentMismatch& error) {
    return fail(std::string_view(error.what()).starts_with("--user")
                    ? "-u, --user takes one user's name"
                    : error.what());
  } catch (const CLI::ParseError& error) {
    return fail(error.what());
  }
  if (version->count() > 0) {
    return printing(fmt::format("{}\nlibuv {}\ntls: {}\nsystemd: yes\n", admin::kVersion,
                                uv_version_string(), OpenSSL_version(OPENSSL_VERSION)));
  }
  if (reboot->count() > 0) {
    return fail(
        "-R is not supported; for a restart with no gap, run a second process with "
        "so_reuseport = 1 and send SIGTERM to the first");
  }
  std::vector<std::string> words = parser.remaining();
  std::erase(words, "--");
  if (!words.empty() && words.front() == "move")
    return with_move_operands(std::move(invocation), words, move_flags);
  if (move_flags.given()) return fail("that option is only for the command move");
  return with_operands(std::move(invocation), std::move(words));
}

}  // namespace pgbraid::app
