// The examples of the README and the manual, read from their pages. Those of tenants.md and
// sharding.md that need several tenants or servers are with the tests of those topics.
#include <algorithm>
#include <filesystem>
#include <regex>
#include <set>

#include "ldap_support.h"
#include "manual_support.h"
#include "process_support.h"

namespace pgbraid::test::manual {
namespace {

namespace fs = std::filesystem;

std::string in_repository(std::string_view path) {
  return fmt::format("{}/{}", PGBRAID_SOURCE_DIR, path);
}

Strings pages() {
  Strings names{"README", "SECURITY"};
  for (const auto& entry : fs::directory_iterator(in_repository("docs"))) {
    if (entry.path().extension() == ".md") names.push_back(entry.path().stem());
  }
  return names;
}

std::string page_text(std::string_view page) { return read_file(manual_path(page)); }

// From a heading to the next.
std::string section(std::string_view page, const std::string& heading) {
  const std::string text = page_text(page);
  const auto start = text.find("# " + heading + "\n");
  if (start == std::string::npos) throw std::runtime_error("no section " + heading);
  return text.substr(start, text.find("\n#", start) - start);
}

// The first group of each match. No match spans two lines.
Strings captures(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  Strings found;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    for (std::sregex_iterator at(line.begin(), line.end(), expression), end; at != end; ++at)
      found.push_back((*at)[1]);
  }
  return found;
}

// As captures(), for a test that would pass idly if the text were reworded.
Strings required(const std::string& text, const std::string& pattern) {
  Strings found = captures(text, pattern);
  if (found.empty()) throw std::runtime_error("nothing matches " + pattern + " in\n" + text);
  return found;
}

Strings code_spans(const std::string& text) { return captures(text, "`([^`]+)`"); }

// What is written as code in the first column of the text's tables.
Strings first_column(const std::string& text) {
  return code_spans(fmt::to_string(fmt::join(required(text, R"(^\| (`[^|]+)\|)"), "\n")));
}

// The text of every file below these directories of the repository.
std::string sources(const Strings& directories) {
  std::string text;
  for (const std::string& directory : directories) {
    for (const auto& entry : fs::recursive_directory_iterator(in_repository(directory))) {
      if (entry.is_regular_file()) text += read_file(entry.path());
    }
  }
  return text;
}

// A reader's shell, in a checkout that has been built and installed. Ports and system paths in what
// is typed are exchanged for the test's own, and `sudo` is left out.
class Terminal {
 public:
  explicit Terminal(int server_port = Postgres::shared().port()) : server_port_(server_port) {
    fs::create_directory(path("build"));
    fs::create_directory(path("config"));
    fs::create_symlink(fs::absolute(Pooler::program()), path("build/pgbraid"));
    write("config/pgbraid.ini", read_file(in_repository("config/pgbraid.ini")));
    write("config/userlist.txt", read_file(in_repository("config/userlist.txt")));
  }

  [[nodiscard]] int port() const { return launch_.port.number(); }
  [[nodiscard]] int metrics_port() const { return metrics_.number(); }
  [[nodiscard]] std::string path(std::string_view name) const { return launch_.directory / name; }
  [[nodiscard]] std::string log() const { return launch_.log(); }

  void write(std::string_view name, const std::string& text) const {
    write_file(path(name), localised(text));
  }
  void append(std::string_view name, const std::string& text) const {
    write_file(path(name), read_file(path(name)) + text + "\n");
  }

  [[nodiscard]] Outcome attempt(const std::string& script) const { return run(command(script)); }
  // Gives the output; throws unless every command succeeds.
  [[nodiscard]] std::string type(const std::string& script) const {
    return must_run(command(script));
  }
  // For a script whose last line serves. Returns once it does.
  void serve(const std::string& script) {
    Command shell = command(script);
    std::string& text = shell.arguments.back();
    text.insert(text.rfind('\n', text.size() - 2) + 1, "exec ");
    launch_.start(shell);
  }

 private:
  [[nodiscard]] std::string localised(const std::string& text) const {
    const std::map<std::string, std::string> ours = {
        {"6432", std::to_string(port())},
        {"9127", std::to_string(metrics_port())},
        {"5432", std::to_string(server_port_)},
        {"@db/", fmt::format("@127.0.0.1:{}/", server_port_)},
        {"/tmp", launch_.directory.path()},
        {"/run/pgbraid", launch_.directory.path()},
        {"/etc/pgbraid", path("config")},
        {"/etc/pgbouncer", path("config")},
        {"/usr/bin/", path("build/")},
        {"sudo -u pgbraid ", ""},
        {"sudo -u postgres ", ""}};
    // One pass, as a replacement may itself hold one of the keys.
    std::string out;
    for (std::string_view rest = text; !rest.empty();) {
      const auto found = std::ranges::find_if(
          ours, [&](const auto& exchange) { return rest.starts_with(exchange.first); });
      out += found == ours.end() ? rest.substr(0, 1) : found->second;
      rest.remove_prefix(found == ours.end() ? 1 : found->first.size());
    }
    return out;
  }

  [[nodiscard]] Command command(const std::string& script) const {
    const std::string programs = fs::path(Postgres::program("psql")).parent_path();
    return {{"env", "--chdir", path(""), "bash", "-ec", localised(script)},
            {fmt::format("PATH={}:{}:{}", path("build"), programs, environment("PATH")),
             "HOME=" + path(""), "PSQLRC=/dev/null", fmt::format("PGBRAID_LISTEN_PORT={}", port()),
             fmt::format("PGBRAID_METRICS_PORT={}", metrics_port()),
             "PGBRAID_UNIX_SOCKET_DIR=" + launch_.directory.path(),
             "PGBRAID_WORKERS=" + environment("PGBRAID_TEST_WORKERS", "1")}};
  }

  int server_port_;
  Port metrics_;
  Launch launch_;
};

std::string setting(Libpq& console, const std::string& name, const std::string& column = "value") {
  return console.table("SHOW CONFIG").where("key", name).at(0).at(column);
}

// A server that asks `app` for the README's password.
class Readme : public testing::Test {
 protected:
  Readme() {
    set_password(server_, "app", "secret");
    server_.sql("CREATE DATABASE app OWNER app");
  }

  void expect_served() const {
    const std::string output = terminal_.type(manual_block("README", "SELECT current_user"));
    EXPECT_PRED2(contains, output, " app\n(1 row)");
    EXPECT_PRED2(contains, output, "| transaction |");
    EXPECT_PRED2(contains, http_get(terminal_.metrics_port(), "/").body, "<title>pgbraid");
    EXPECT_PRED2(contains, http_get(terminal_.metrics_port(), "/metrics").body, "database=\"app\"");
  }

  Postgres server_{{.hba = "host all app 127.0.0.1/32 scram-sha-256\n"}};
  Terminal terminal_{server_.port()};
};

TEST_F(Readme, AUrlPoolsItsDatabase) {
  terminal_.serve(manual_block("README", "build/pgbraid postgresql://"));
  expect_served();
  Libpq console(conninfo(terminal_.port(), "password=secret dbname=pgbouncer"));
  EXPECT_EQ(setting(console, "max_client_conn"),
            required(page_text("README"), R"(Up to (\d+) clients)").front());
  EXPECT_EQ(setting(console, "listen_port", "default"), "6432");
}

TEST_F(Readme, TheShippedFilesServeOnceTheUserlistsOwnQueryHasFilledIt) {
  const std::string userlist = read_file(terminal_.path("config/userlist.txt"));
  terminal_.append("config/userlist.txt", server_.sql(required(userlist, "(SELECT .*;)").front()));
  terminal_.append("config/pgbraid.ini", "[pgbouncer]\nadmin_users = app");
  terminal_.serve(manual_block("README", "build/pgbraid check"));
  EXPECT_PRED2(contains, terminal_.log(), "the server answers");
  EXPECT_FALSE(contains(terminal_.log(), "nobody can log in"));
  expect_served();
}

TEST_F(Readme, CheckSaysHowToMendAUrl) {
  const auto [status, report] = terminal_.attempt("pgbraid check postgresql://app:wrong@db/app");
  EXPECT_EQ(status, 1);
  EXPECT_PRED2(contains, report, "correct the password in the URL");
}

TEST(Manual, TheShippedFilesSayThatNobodyCanLogInButTheConsoleIsOpen) {
  Terminal terminal;
  terminal.serve("build/pgbraid config/pgbraid.ini");
  EXPECT_PRED2(contains, terminal.log(), "WARNING nobody can log in");
  EXPECT_EQ(terminal.type(manual_block("console", "-h /tmp")), "RELOAD\n");
  EXPECT_PRED2(contains, terminal.type(manual_block("console", "-h /run/pgbraid")), "| yes");
}

TEST(Manual, TheShippedFilesCommentedLinesLoad) {
  Terminal terminal;
  std::string ini = read_file(in_repository("config/pgbraid.ini"));
  for (const std::string& line : required(ini, "^;([^ ].*)"))
    ini = replaced(ini, fmt::format(";{}", line), line);
  terminal.write("config/pgbraid.ini",
                 replaced(ini, "host=db1,db2", "host=127.0.0.1,127.0.0.1 port=5432"));
  terminal.append("config/userlist.txt", R"("postgres" "secret")");
  terminal.serve("build/pgbraid config/pgbraid.ini");
  EXPECT_PRED2(contains,
               terminal.type("PGPASSWORD=secret " + required(ini, "(psql .*)").front() +
                             " -c 'SHOW DATABASES'"),
               "\n app ");
}

TEST(Manual, AFirstMistakeIsToldItsRemedyAndNoPasswordIsShown) {
  const Terminal terminal;
  terminal.write("bare.ini", "[pgbouncer]\nlogfile = absent/log\n");
  terminal.write("size.ini", "[pgbouncer]\npool_size = 5\n");
  const std::tuple<const char*, int, const char*> cases[] = {
      {"help", 0, "Usage:"},
      {"chek bare.ini", 1, "unknown command chek"},
      {"bare.ini -u", 1, "takes one user's name"},
      {"'user=app password=hunter2'", 1, "write the database as postgresql://"},
      {"check postgresql+psycopg://app:hunter2@db/app", 1, "write the database as postgresql://"},
      {"plan bare.ini postgresql://app:hunter2@db/app", 1, "plan takes"},
      {"check app:hunter2@db:5432/app", 1, "write the database as postgresql://"},
      {"version", 1, "use --version"},
      {"check size.ini", 1, "did you mean \"default_pool_size\""},
      {"check bare.ini", 0, "[databases] is empty"},
      {"check bare.ini", 0, "logfile: the directory absent does not exist"}};
  for (const auto& [arguments, expected, says] : cases) {
    const auto [status, output] = terminal.attempt(fmt::format("pgbraid {}", arguments));
    EXPECT_EQ(status, expected) << arguments;
    EXPECT_PRED2(contains, output, says);
    EXPECT_FALSE(contains(output, "hunter2")) << output;
  }
}

// PgBouncer's file, in the directory that stands for /etc/pgbouncer.
void write_old_files(const Terminal& terminal) {
  terminal.write("config/pgbouncer.ini",
                 "[databases]\ntest = host=127.0.0.1 port=5432\n[pgbouncer]\n"
                 "listen_addr = 127.0.0.1\nauth_file = /etc/pgbouncer/userlist.txt\n");
  terminal.append("config/userlist.txt", R"("app" "secret")");
}

TEST(Manual, MigrationRunsOnTheOldFiles) {
  Terminal terminal;
  write_old_files(terminal);
  terminal.serve(manual_block("migration", "pgbraid check"));
  EXPECT_PRED2(contains, terminal.log(), "logged in as app");
  EXPECT_EQ(Libpq(conninfo(terminal.port(), "password=secret")).sql("SELECT 1"), "1");
}

TEST(Manual, MigrationsOverrideServesAndIgnoredSettingsAreLogged) {
  Terminal terminal;
  write_old_files(terminal);
  const std::string files = section("migration", "Files");
  const Strings ignored = first_column(files.substr(files.find("| Setting |")));
  for (const std::string& name : ignored) terminal.append("config/pgbouncer.ini", name + " = 4096");

  const std::string drop_in = manual_block("migration", "[Service]");
  const std::string unit = read_file(in_repository("config/package/pgbraid.service"));
  for (const std::string& key : required(drop_in, R"(^(\w+=))")) EXPECT_PRED2(contains, unit, key);
  EXPECT_EQ(required(drop_in, R"(^ExecStart=(\S+))"), required(unit, R"(^ExecStart=(\S+))"));
  terminal.serve(required(drop_in, "^ExecStart=(.+)").front());
  for (const std::string& name : ignored) EXPECT_PRED2(contains, terminal.log(), name + " has no");
}

TEST(Manual, ThePackagesConfigurationIsChecked) {
  const Terminal terminal;
  terminal.append("config/userlist.txt", R"("app" "secret")");
  const std::string check =
      required(manual_block("operations", "pgbraid check"), "(.* check .*)")[0];
  EXPECT_PRED2(contains, terminal.type(check), "logged in as app");
}

TEST(Manual, ARollingRestartKeepsTheOldClientAndItsCancels) {
  const Port port;
  const TempDir sockets;
  const std::string first =
      replaced(manual_block("operations", "so_reuseport"), "/run/pgbraid", sockets.path());
  const std::string second = replaced(replaced(first, "peer_id = 1", "peer_id = 2"),
                                      "dir = " + sockets / "1", "dir = " + sockets / "2");
  const auto on_port = [&](const std::string& ini) {
    return fmt::format("listen_port = {}\n{}", port.number(),
                       replaced(ini, "host=", fmt::format("port={} host=", port.number())));
  };
  for (const char* id : {"1", "2"}) fs::create_directory(sockets / id);
  Launch before;
  Launch after;
  before.configure(on_port(first));
  after.configure(on_port(second));

  Process& old = before.start();
  {
    Client lingering(port.number());
    lingering.send(msg::query("SELECT pg_sleep(60)"));
    Postgres::shared().await_backends("wait_event = 'PgSleep'", 1);
    after.start();
    old.signal(SIGTERM);
    await("the old listener to close", [&] { return contains(before.log(), "shutting down"); });
    EXPECT_EQ(Client(port.number()).sql("SELECT 1"), "1");
    lingering.cancel();
    EXPECT_EQ(lingering.read_until().code(), "57014");
  }
  EXPECT_EQ(old.wait(), 0);
}

TEST(Manual, PlanListsWhoMovesToANewShard) {
  const Terminal terminal;
  const std::string ini = "[pgbouncer]\n" + manual_block("sharding", "bigco_eu");
  terminal.write("old.ini", ini);
  terminal.write("new.ini", replaced(ini, "shards=s0,s1", "shards=s0,s1,s2"));
  const std::string plan =
      terminal.type("seq -f 't%g' 50 >tenants.txt\n" + manual_block("sharding", "pgbraid plan"));
  for (const std::string& move : required(plan, R"((\bt\d+\b.*))"))
    EXPECT_TRUE(move.ends_with("s2")) << plan;
}

TEST(Manual, EachKindOfSecretLogsIn) {
  Postgres& server = Postgres::shared();
  server.sql("CREATE USER carol");
  std::string userlist = manual_block("authentication", "a plain password");
  userlist = replaced(userlist, "md5<32 hex digits>", set_password(server, "bob", "b", "md5"));
  userlist = replaced(userlist, "SCRAM-SHA-256$4096:<salt>$<StoredKey>:<ServerKey>",
                      set_password(server, "carol", "c"));
  expect_logins(Pooler({.settings = {{"auth_type", "md5"}}, .userlist = userlist}),
                {{"user=alice password='a plain password'", "ok:alice"},
                 {"user=bob password=b", "ok:bob"},
                 {"user=carol password=c", "ok:carol"},
                 {"user=carol password=b", "SASL authentication failed"}});
}

TEST(Manual, TheHbaFileKeepsTheConsoleOffTheNetwork) {
  const std::string rules = manual_block("authentication", "reject");
  Pooler pooler({.settings = {{"auth_type", "hba"}, {"auth_hba_file", "{dir}/hba"}},
                 .userlist = userlist_of({{"postgres", "pw"}}),
                 .files = {{"hba", replaced(rules, "10.0.0.0/8", "127.0.0.0/8")}}});
  const std::string admin = "user=postgres password=pw ";
  expect_logins(pooler, {{admin, "ok:postgres"}, {"user=postgres password=x", "failed"}});
  expect_logins(pooler,
                {{admin + "dbname=pgbouncer", "rejected"},
                 {admin + "dbname=pgbouncer host=" + pooler.directory().path(), "ok:PgBouncer"}},
                "SHOW VERSION");
}

TEST(Manual, BothLdapExamplesCheckThePassword) {
  const Slapd slapd(
      "suffix dc=example,dc=com\nrootdn cn=reader,dc=example,dc=com\nrootpw secret",
      "dn: dc=example,dc=com\nobjectClass: organization\nobjectClass: dcObject\no: example\n"
      "\ndn: uid=app,dc=example,dc=com\nobjectClass: person\nobjectClass: uidObject\n"
      "cn: app\nsn: app\nuserPassword: pw\n");
  const std::string block = manual_block("authentication", "auth_ldap_options");
  for (std::string options : required(block, "^auth_ldap_options = (.*)")) {
    options =
        replaced(options, "//ldap.example.com", fmt::format("//127.0.0.1:{}", slapd.tls_port()));
    options =
        replaced(options, "=ldap.example.com", fmt::format("=127.0.0.1 ldapport={}", slapd.port()));
    ASSERT_PRED2(contains, options, "127.0.0.1");
    expect_logins(Pooler(slapd.asked_by(options)),
                  {{"password=pw", "ok:app"}, {"password=x", "LDAP authentication failed"}});
  }
}

TEST(Manual, TheConsolesPageAndItsHelpHaveTheSameCommands) {
  Terminal terminal;
  terminal.append("config/pgbraid.ini", "[pgbouncer]\nadmin_users = admin");
  terminal.append("config/userlist.txt", R"("admin" "secret")");
  terminal.serve("pgbraid config/pgbraid.ini");
  const std::string show = "export PGPASSWORD=secret\n" + manual_block("console", "-U admin");
  EXPECT_PRED2(contains, terminal.type(show), "cl_waiting");

  const std::string help = terminal.type(replaced(show, "POOLS", "HELP"));
  const std::string word = R"(\b([A-Z_]{3,})\b)";
  const Strings offered = required(help.substr(help.find("SHOW")), word);
  const std::string page = page_text("console");
  for (const std::string& name : offered) EXPECT_PRED2(contains, page, name);
  for (const std::string& command : first_column(page)) {
    for (const std::string& name : required(command, word)) EXPECT_PRED2(contains, help, name);
  }
}

TEST(Manual, EachShowHasTheColumnsThatItsRowNames) {
  Pooler pooler;
  for (const std::string& row : required(section("console", "Looking"), R"(^(\| `(?!SHOW).*))")) {
    for (const std::string& name : first_column(row)) {
      const Strings columns = pooler.console("SHOW " + name).columns;
      EXPECT_FALSE(columns.empty()) << name;
      for (const std::string& column : captures(row, "`([a-z0-9_]+)`")) {
        if (column == "stats_period") continue;  // A setting.
        EXPECT_EQ(std::ranges::count(columns, column), 1) << column << " in " << name;
      }
    }
  }
}

// "a{b,c}" gives "ab" and "ac".
Strings expanded(const std::string& name) {
  const auto open = name.find('{');
  if (open == std::string::npos) return {name};
  const auto close = name.find('}');
  Strings names;
  for (const std::string& part : required(name.substr(open, close - open), R"((\w+))"))
    names.push_back(name.substr(0, open) + part + name.substr(close + 1));
  return names;
}

TEST(Manual, TheMetricsPortHasEachPathAndMetric) {
  Terminal terminal;
  terminal.write("watched.ini",
                 manual_block("monitoring", "metrics_port") +
                     "listen_addr = 127.0.0.1\nauth_type = any\npool_mode = transaction\n"
                     "[databases]\ns0 = host=127.0.0.1 port=5432 dbname=test user=app "
                     "replica_reads=1\ntest = shards=s0 tenant_from=user\n");
  terminal.serve("env -u PGBRAID_METRICS_PORT pgbraid watched.ini");
  Client client(terminal.port());
  client.sql("SELECT 1");
  for (const std::string& path : first_column(section("monitoring", "Monitoring")))
    EXPECT_EQ(http_get(terminal.metrics_port(), path).status, 200) << path;

  const std::string metrics = http_get(terminal.metrics_port(), "/metrics").body;
  for (const std::string& written : first_column(section("monitoring", "Metrics"))) {
    for (std::string name : expanded(written.starts_with('_') ? "pgbraid" + written : written)) {
      name += ' ';
      name = replaced(name, "* ", "");
      EXPECT_TRUE(contains(metrics, "# HELP " + name)) << name;
    }
  }
}

// The rest is about what cannot run here: the build, the package, systemd and Docker.

TEST(Manual, EveryLinkLeadsToAFileAndAHeading) {
  const std::regex punctuation("[^a-z0-9_ -]");
  for (const std::string& page : pages()) {
    const fs::path path = manual_path(page);
    for (const std::string& link : captures(read_file(path), R"(\]\((?!https?:)([^)]+)\))")) {
      const auto mark = link.find('#');
      const fs::path target = mark == 0 ? path : path.parent_path() / link.substr(0, mark);
      EXPECT_TRUE(fs::exists(target)) << page << ": " << link;
      if (mark == std::string::npos) continue;
      std::set<std::string> anchors;
      for (std::string heading : captures(read_file(target), "^#+ (.*)")) {
        for (char& c : heading) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
        anchors.insert(replaced(std::regex_replace(heading, punctuation, ""), " ", "-"));
      }
      EXPECT_TRUE(anchors.contains(link.substr(mark + 1))) << page << ": " << link;
    }
  }
  for (const std::string& page : pages()) {
    EXPECT_TRUE(page == "README" || contains(page_text("README"), page + ".md)")) << page;
  }
}

TEST(Manual, EveryPathAndScriptOptionExists) {
  for (const std::string& page : pages()) {
    SCOPED_TRACE(page);
    std::string code = fmt::format("{}\n", fmt::join(code_spans(page_text(page)), "\n"));
    for (const ManualBlock& block : manual_blocks(page)) code += block.text;
    for (const std::string& path :
         captures(code, R"((?:^| )((?:config|docker|docs|include|scripts|src|tests)/[\w./-]*))")) {
      EXPECT_TRUE(fs::exists(in_repository(path))) << path;
    }
    for (const std::string& line : captures(code, R"((scripts/\w+ --[^#]*))")) {
      const std::string script = line.substr(0, line.find(' '));
      // The benchmark adds the dashes to some of its options in a loop.
      const bool bench = script == "scripts/bench";
      const std::string text = read_file(in_repository(bench ? "tests/bench/options.py" : script));
      for (const std::string& option : required(line, " (--[a-z-]+)"))
        EXPECT_TRUE(contains(text, option.substr(bench ? 2 : 0))) << script << " " << option;
    }
  }
}

TEST(Manual, DockersFilesAndVariablesExist) {
  const std::string compose = read_file(in_repository("docker/compose.yaml"));
  for (const std::string& path : required(compose, R"(- (\.[^:]+):)"))
    EXPECT_TRUE(fs::exists(in_repository("docker/" + path))) << path;
  for (const std::string& line :
       required(read_file(in_repository("docker/Dockerfile")), R"(^COPY (.+) \S+$)")) {
    for (const std::string& path : required(line, R"((\S+))"))
      EXPECT_TRUE(fs::exists(in_repository(path))) << path;
  }
  const std::string docker = section("operations", "Docker");
  EXPECT_PRED2(contains, compose, "${" + required(docker, R"(^(\w+)=\.\.\. docker)").front());

  const Terminal terminal;
  std::string variables;
  for (const std::string& name : required(compose + docker, R"((PGBRAID_\w+))"))
    variables += name + "=1 ";
  const std::string report = terminal.type(variables + "pgbraid check config/pgbraid.ini");
  EXPECT_FALSE(contains(report, "is ignored")) << report;
}

TEST(Manual, TheManPageHasTheOptionsOfTheHelp) {
  const std::string man = replaced(read_file(in_repository("config/package/pgbraid.1")), "\\", "");
  const std::string option = R"([ "](--[a-z]+))";
  EXPECT_EQ(required(man, option), required(must_run({{Pooler::program(), "--help"}}), option));
}

// A renamed setting, column or metric leaves a word that neither we nor PostgreSQL know.
TEST(Manual, EveryNameIsOneOfOursOrOfPostgres) {
  const std::string known = sources({"src", "include", "config", "cmake", "scripts"}) +
                            Postgres::shared().sql(
                                "SELECT name FROM pg_settings UNION SELECT proname FROM pg_proc "
                                "UNION SELECT attname FROM pg_attribute "
                                "UNION SELECT relname FROM pg_class");
  const std::set<std::string> foreign = {"pam_unix", "pg_receivewal", "pg_stat_statements",
                                         "total_requests"};
  for (const char* page :
       {"README", "SECURITY", "authentication", "console", "migration", "monitoring", "operations",
        "reliability", "sessions", "sharding", "tenants"}) {
    const Strings names = captures(page_text(page), R"(`([a-z]+(?:_[a-z0-9]+)+)[`( =])");
    for (const std::string& name : std::set(names.begin(), names.end())) {
      // The metrics' own test knows their prefix.
      if (name.starts_with("pgbraid_") || foreign.contains(name)) continue;
      EXPECT_TRUE(contains(known, name)) << page << ": " << name;
    }
  }
}

// An example is read if some test asks for it by its page and a part of its text.
TEST(Manual, EveryExampleIsReadByATest) {
  const Strings calls =
      required(sources({"tests/integration"}), R"re(manual_(?:block|options)\(("\w+", "[^"]+)")re");
  const std::regex needs_the_machine("(^|\n)(scripts/|sudo [ac]|(\\S+ )?docker |ninja )");
  for (const std::string& page : pages()) {
    std::set<std::string> read;
    const std::string start = fmt::format(R"("{}", ")", page);
    for (const std::string& call : calls) {
      if (call.starts_with(start)) read.insert(manual_block(page, call.substr(start.size())));
    }
    for (const auto& [language, text] : manual_blocks(page)) {
      const bool runnable = language == "ini" || language == "sql" || language.empty() ||
                            (language == "sh" && !std::regex_search(text, needs_the_machine));
      // Those two pages are for whoever changes the code.
      if (!runnable || page == "architecture" || page == "testing") continue;
      EXPECT_TRUE(read.contains(text)) << "no test runs this example of " << page << ":\n" << text;
    }
  }
}

}  // namespace
}  // namespace pgbraid::test::manual
