#include "pgbraid/app/command_line.h"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <uv.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "pgbraid/admin/version.h"
#include "pgbraid/config/load.h"

namespace pgbraid::app {
namespace {

constexpr std::string_view kHelp = R"(pgbraid is a connection pooler for PostgreSQL.

Usage:
  pgbraid [OPTION]... FILE.ini            serve what a PgBouncer-style file describes
  pgbraid [OPTION]... postgresql://...    pool one database on 127.0.0.1:6432
  pgbraid check FILE.ini|URL              validate the files, then try each database
  pgbraid plan OLD.ini NEW.ini < TENANTS  list the tenants that would change shard
  pgbraid tenant-sql FILE.ini DATABASE    print the SQL that installs pgbraid.tenant()

Options:
  -d, --daemon     run in the background; needs the setting pidfile
  -q, --quiet      do not log to stderr
  -u, --user NAME  run as this user
  -v, --verbose    log more; may be repeated
  -V, --version    show the version and exit
  -h, --help       show this help and exit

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
  return with_operands(std::move(invocation), std::move(words));
}

}  // namespace pgbraid::app
