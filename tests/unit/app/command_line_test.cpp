#include "pgbraid/app/command_line.h"

#include <gtest/gtest.h>

#include <vector>

namespace pgbraid::app {
namespace {

Result<Invocation> parse(std::vector<const char*> words) {
  words.insert(words.begin(), "pgbraid");
  return parse_command_line(static_cast<int>(words.size()), words.data());
}

TEST(CommandLine, TakesPgBouncersFlagsAnywhere) {
  const Invocation got = parse({"-dq", "-vv", "a.ini", "--verbose", "-u", "nobody"}).value();
  EXPECT_EQ(got.verb, Invocation::Verb::kServe);
  EXPECT_EQ(got.source, "a.ini");
  EXPECT_TRUE(got.daemon && got.quiet);
  EXPECT_EQ(got.verbose, 3);
  EXPECT_EQ(got.user, "nobody");
}

TEST(CommandLine, KnowsItsVerbs) {
  EXPECT_EQ(parse({"check", "a.ini"})->verb, Invocation::Verb::kCheck);
  EXPECT_EQ(parse({"plan", "a.ini", "b.ini"})->new_source, "b.ini");
  EXPECT_TRUE(parse({"-V"})->text.starts_with("PgBouncer 1."));
  EXPECT_NE(parse({"check", "--help"})->text.find("Usage:"), std::string::npos);
}

TEST(CommandLine, NamesAMistakeWithoutRepeatingAPassword) {
  const std::pair<std::vector<const char*>, const char*> cases[] = {
      {{}, "name a configuration file"},
      {{"--url=postgresql://u:secret@h/d"}, "unknown option --url"},
      {{"a.ini", "postgresql://u:secret@h/d"}, "only one"},
      {{"check"}, "check takes"},
      {{"plan", "a.ini"}, "plan takes"},
      {{"a.ini", "-u"}, "--user"},
      {{"-R", "a.ini"}, "so_reuseport"}};
  for (const auto& [words, expected] : cases) {
    const auto got = parse(words);
    ASSERT_FALSE(got) << expected;
    EXPECT_NE(got.error().find(expected), std::string::npos) << got.error();
    EXPECT_EQ(got.error().find("secret"), std::string::npos);
  }
}

}  // namespace
}  // namespace pgbraid::app
