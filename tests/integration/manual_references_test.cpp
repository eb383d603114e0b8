// What the manual refers to exists. That is all that can be checked of what cannot run here: the
// build, the package, systemd and Docker.
#include <set>

#include "manual_terminal.h"

namespace pgbraid::test::manual {
namespace {

Strings pages() {
  Strings names{"README", "SECURITY"};
  for (const auto& entry : fs::directory_iterator(in_repository("docs"))) {
    if (entry.path().extension() == ".md") names.push_back(entry.path().stem());
  }
  return names;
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
        "reliability", "sessions", "sharding", "tenants", "tokens"}) {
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
  const Strings calls = required(sources({"tests/integration"}),
                                 R"re(manual_(?:block|options)\(("[\w-]+", "[^"]+)")re");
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
