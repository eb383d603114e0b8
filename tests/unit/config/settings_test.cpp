#include <cstdlib>
#include <fstream>

#include "loading.h"
#include "pgbraid/config/text.h"

namespace pgbraid::config {
namespace {

using namespace std::chrono_literals;

std::string shown_value(const Snapshot& snapshot, std::string_view key) {
  for (const auto& row : show_config(snapshot.settings)) {
    if (row.key == key) return row.value;
  }
  return "no such row";
}

TEST(Settings, ReadsValuesAsPeopleWriteThem) {
  const TextPair cases[] = {
      {"pool_mode = Transaction ; why", "transaction"},
      {"POOL_MODE='statement'", "statement"},
      {"query_timeout = 250ms", "0.25"},
      {"query_timeout = 2 min", "120"},
      {"query_timeout = 1e2", "100"},
      {"query_timeout = 1e-20", "1e-09"},
      {"max_notify_backlog = 64kB", "65536"},
      {"syslog = ON", "1"},
      {"tcp_defer_accept = 45", "1"},
      {"batch_reads = off", "0"},
      {"batch_reads = always", "always"},
      {"unix_socket_mode = 0770", "504"},
      {"max_client_conn = 0x10", "16"},
      {"max_db_connections = -1", "0"},
      {"admin_users = a , b,", "a,b"},
      {"default_pool_size = -5", "0"},
      {"query_timeout = 1e30", "4294967296"},
      {"listen_addr = a b, c", "a,b,c"},
      {"ignore_startup_parameters = a\tB", "a,b"},
      {"client_tls13_ciphers = <empty>", ""},
      {"syslog_facility = unused", "unused"},
      {"ignore_startup_parameters = Options", "options"},
      {"server_reset_query = SELECT 'a:b' ; RESET ALL # x", "SELECT 'a:b' ; RESET ALL # x"},
      {"server_reset_query = " + std::string(60000, 'x'), std::string(60000, 'x')},
      {"server_check_query =", ""},
      {"auth_ldap_options = ldapbindpasswd=hunter2", "********"}};
  for (const auto& [line, value] : cases) {
    EXPECT_EQ(shown_value(*loaded(line), lower(trim(split(line, '=')[0]))), value) << line;
  }
}

TEST(Settings, EachKeyHasItsOwnFieldAndReadsWhatItPrints) {
  const auto defaults = show_config(default_settings());
  for (std::size_t i = 0; i < defaults.size(); ++i) {
    const std::string key(defaults[i].key);
    if (key == "conffile") continue;
    EXPECT_EQ(shown_value(*loaded(key + " = " + defaults[i].value), key), defaults[i].value);
    const auto changed = load_text("[pgbouncer]\n" + key + " = 7");
    if (!changed) continue;
    const auto rows = show_config((*changed)->settings);
    for (std::size_t j = 0; j < rows.size(); ++j) {
      if (j != i && rows[j].key != "conffile" && rows[j].value != defaults[j].value) {
        ADD_FAILURE() << key << " changes " << rows[j].key;
      }
    }
  }
}

TEST(Settings, ErrorsNameTheLineAndTheCause) {
  const TextPair cases[] = {
      {"\n; c\npool_mod = session",
       R"(pgbraid.ini:4: unknown setting "pool_mod"; did you mean "pool_mode"?)"},
      {"pool_mode = transacton", R"(did you mean "transaction"?)"},
      {"[database]", R"(did you mean "databases"?)"},
      {"[users", "no closing ]"},
      {"listen_port: 5", "expected key = value"},
      {"verbose", "pgbraid.ini:2: expected key = value"},
      {"listen_port = 70000", "from 0 to 65535"},
      {"max_client_conn =", "whole number"},
      {"max_client_conn = 99999999999", "whole number"},
      {"query_timeout = -1", "a time"},
      {"query_timeout = nan", "a time"},
      {"query_timeout = 1,5", "a time"},
      {"stats_period = 0.5", "at least 1s"},
      {"auth_type = peer", "not one of"},
      {"syslog_facility = x\nsyslog = 1", "not one of"},
      {"auth_type = cert", "pgbraid.ini:2: auth_type = cert needs"},
      {"auth_type = hba", "needs auth_hba_file"},
      {"client_tls_sslmode = require", "needs client_tls_cert_file"},
      {"auth_dbname = pgbouncer", "console"},
      {"%include nope", "no such file"},
      {"%include pgbraid.ini", "10 deep"},
      {"auth_query = " + std::string(70000, 'x'), "longer than 65536"},
      {std::string("a\0b", 3), "UTF-16"}};
  for (const auto& [ini, error] : cases) expect_refusal(load_text("[pgbouncer]\n" + ini), error);
  expect_refusal(load_text("[databases]"), "[pgbouncer] section is missing");
  expect_refusal(load_text("a = b"), "in no section");
}

TEST(Settings, MistakesThatPgBouncerServesWithLoadWithANote) {
  const struct {
    std::string line, value, note;
  } cases[] = {{"logfile = a ; b", "a ; b", "is part of the value"},
               {"admin_users = a,\u00A0b", "a,\u00A0b", "no-break space"},
               {"stats_users = 'a', 'b'", "'a','b'", "count as text"},
               {"unix_socket_mode = 770", "770", "leading 0"},
               {"stats_period = 0", "60", "log_stats = 0"},
               {"auth_dbname = x", "x", "not in [databases]"},
               {"server_tls_key_file = k", "k", "until server_tls_cert_file is set"},
               {"server_tls_cert_file = c", "c", "until server_tls_key_file is set"}};
  for (const auto& [line, value, note] : cases) {
    const auto snapshot = loaded(line);
    EXPECT_EQ(shown_value(*snapshot, split(line, '=')[0]), value);
    expect_note(*snapshot, "pgbraid.ini:2: ");
    expect_note(*snapshot, note);
  }
}

TEST(Settings, BlanksSeparateConsoleUsersToo) {
  const Names users = loaded("admin_users = ann bob, cy")->settings.admin_users;
  for (const char* user : {"ann", "bob", "cy", "ann bob"}) EXPECT_TRUE(lists_user(users, user));
  for (const char* user : {"an", "bob cy", "ANN", ""}) EXPECT_FALSE(lists_user(users, user));
}

TEST(Settings, IncludesAreTextualAndASecondHeaderResetsNothing) {
  const auto snapshot =
      loaded("verbose = 2\r\n%include more.ini\r\n  b = host=y\r\n[PgBouncer] ; again\r\n",
             {{"more.ini", "\xEF\xBB\xBFsyslog = 1\r[databases]\ra = host=x"}});
  EXPECT_EQ(snapshot->settings.verbose, 2);
  EXPECT_TRUE(snapshot->settings.syslog);
  EXPECT_EQ(snapshot->databases.size(), 2U);
  expect_refusal(load_text("[pgbouncer]\n%include more.ini", {{"more.ini", "\nx = 1"}}),
                 "more.ini:2:");
}

TEST(Settings, TheEnvironmentBeatsTheFile) {
  const TextMap files{{"f", "[pgbouncer]\nverbose = 1\npkt_buf = 1\npkt_buf = 2"}};
  const auto snapshot =
      must(load("f", memory_sources(files, {{"PGBRAID_VERBOSE", "3"}, {"PGBRAID_VERBOS", "4"}})));
  EXPECT_EQ(snapshot->settings.verbose, 3);
  ASSERT_EQ(snapshot->notes.size(), 2U);
  expect_holds(snapshot->notes[0], "f:3: pkt_buf has no effect");
  expect_holds(snapshot->notes[1], R"(did you mean "verbose"?)");
  expect_refusal(load("f", memory_sources(files, {{"PGBRAID_VERBOSE", "x"}})), "PGBRAID_VERBOSE: ");
}

TEST(Settings, SetChangesACopyAndReloadUndoesIt) {
  const auto first = loaded("listen_port = 1\n[users]\nu = query_timeout=1\n[databases]\na =");
  const auto sources = memory_sources(
      {{"pgbraid.ini", "[pgbouncer]\nlisten_port = 2\nunix_socket_dir = /x\n[databases]\na ="},
       {"users", R"("u" "p")"}});
  const auto set = must(with_setting(*first, "Query_Timeout", "3s", sources));
  EXPECT_EQ(set->settings.query_timeout, 3s);
  EXPECT_EQ(first->settings.query_timeout, 0s);
  EXPECT_NE(must(with_setting(*first, "auth_file", "users", sources))->secret("u"), nullptr);
  expect_refusal(with_setting(*first, "listen_port", "3", sources), "restart");
  expect_refusal(with_setting(*first, "auth_type", "cert", sources), "needs client_tls_sslmode");

  const auto fresh = must(reload(*set, sources));
  EXPECT_EQ(fresh->settings.query_timeout, 0s);
  EXPECT_EQ(fresh->settings.listen_port, 1);
  EXPECT_EQ(fresh->restart_needed, (Names{"listen_port", "unix_socket_dir"}));
  EXPECT_EQ(fresh->user("u"), nullptr);
  EXPECT_TRUE(*fresh->database("a") == *first->database("a"));
}

TEST(Settings, DebiansFileLoadsAsShippedAndWithEverythingOn) {
  const auto file = system_sources().read("/etc/pgbouncer/pgbouncer.ini");
  if (!file || !file->has_value())
    GTEST_SKIP() << "needs Debian's pgbouncer package, and the right to read its file";
  const std::string stock = file->value_or("");
  EXPECT_EQ(must(load_text(stock))->settings.listen_addr, Names{"localhost"});
  std::string all_on;
  for (auto line : split(stock, '\n')) {
    const bool setting = line.starts_with(';') && line.find_first_of("; ", 1) > 1 &&
                         line.find('=') != std::string::npos;
    all_on.append(line.substr(setting ? 1 : 0)) += '\n';
  }
  const auto snapshot = must(load_text(all_on));
  EXPECT_EQ(snapshot->database("nondefaultdb")->reserve_pool_size, 10);
  EXPECT_EQ(snapshot->settings.client_tls_ca_file, "");
}

TEST(Settings, TheShippedFilesLoad) {
  Sources sources;
  sources.read = [](const std::string& path) {
    return system_sources().read(PGBRAID_SOURCE_DIR "/" + path);
  };
  const auto snapshot = must(load("config/pgbraid.ini", sources));
  EXPECT_EQ(snapshot->settings.pool_mode, PoolMode::kTransaction);
  EXPECT_EQ(snapshot->notes, Names{});
  expect_refusal(load("config", sources), "Is a directory");
}

TEST(Settings, TheReferencePageIsCurrent) {
  const std::string path = PGBRAID_SOURCE_DIR "/docs/configuration.md";
  const Sources sources = system_sources();
  if (sources.environment.contains("PGBRAID_WRITE_DOCS")) std::ofstream(path) << reference_page();
  EXPECT_TRUE(sources.read(path).value() == reference_page())
      << "run this test with PGBRAID_WRITE_DOCS=1";
}

}  // namespace
}  // namespace pgbraid::config
