#include "loading.h"

namespace pgbraid::config {
namespace {

Result<SnapshotPtr> with_hba(const std::string& rules) {
  return load_text("[pgbouncer]\nauth_type = hba\nauth_hba_file = etc/hba\nauth_ident_file = ident",
                   {{"etc/hba", rules},
                    {"etc/staff", "ann, bob # two\ncy"},
                    {"ident", "m root all\nm \"a b\" \"all\""}});
}

TEST(Userlist, ReadsEveryLine) {
  const auto snapshot = loaded("auth_file = u", {{"u",
                                                  "\xEF\xBB\xBF\"a\" \"1\" \"\"\r\n# note\r\n; "
                                                  "note\n\n \"b\"\"c\"\t\"x\"\"y\"\n\"e\" \"\""}});
  EXPECT_TRUE(snapshot->userlist ==
              (NameMap<std::string>{{"a", "1"}, {"b\"c", "x\"y"}, {"e", ""}}));
  expect_holds(loaded("auth_file = u")->notes.at(0), "does not exist");
}

TEST(Userlist, ABadLineIsSkippedWithANote) {
  for (const char* line :
       {"a hunter2", R"("a" hunter2)", R"("a" "hunter2)", R"("" "hunter2")", R"("a")"}) {
    const auto snapshot =
        loaded("auth_file = u", {{"u", std::string("\n") + line + "\n\"b\" \"2\""}});
    EXPECT_TRUE(snapshot->userlist == (NameMap<std::string>{{"b", "2"}})) << line;
    expect_note(*snapshot, "u:2: the line is skipped");
  }
}

TEST(Userlist, TextGluedToASecretIsNoPartOfIt) {
  const auto snapshot = loaded("auth_file = u", {{"u", R"("a" "x"hunter2")"}});
  EXPECT_TRUE(snapshot->userlist == (NameMap<std::string>{{"a", "x"}}));
  expect_note(*snapshot, "u:1: the secret ends");
}

TEST(Userlist, MayBeUnreadableOnlyIfTheMethodNeedsNone) {
  const auto with_method = [](const std::string& method) {
    Sources sources;
    sources.read = [&](const std::string& path) -> Result<std::optional<std::string>> {
      if (path == "u") return fail("Permission denied");
      return "[pgbouncer]\nauth_file = u\nauth_type = " + method;
    };
    return load("ini", sources);
  };
  expect_note(*must(with_method("any")), "auth_file: Permission denied");
  expect_refusal(with_method("md5"), "auth_file: Permission denied");
}

TEST(Hba, TheFirstMatchDecides) {
  const auto snapshot = must(with_hba(R"(local all all peer map=m
host all bad 10.1.2.3/15 reject # comment
hostssl sameuser all 10.0.0.0 255.0.0.0 cert
hostnossl "all", shop @staff 10.0.0.0/8 md5
host replication all all scram-sha-256
HOST all all fe80::/10 ldap ldapserver=x ldapsuffix=",dc=a b"
)"));
  using enum ConnectionFacts::Transport;
  const std::pair<ConnectionFacts, int> cases[] = {{{kUnix, "", "d", "u"}, 1},
                                                   {{kTls, "10.0.9.9", "bad", "bad"}, 2},
                                                   {{kTcp, "::ffff:10.1.0.1", "d", "bad"}, 2},
                                                   {{kTls, "10.2.0.0", "bad", "bad"}, 3},
                                                   {{kTcp, "10.2.0.0", "u", "u"}, 0},
                                                   {{kTcp, "10.2.0.0", "all", "cy"}, 4},
                                                   {{kTcp, "10.2.0.0", "shop", "bob"}, 4},
                                                   {{kTcp, "10.2.0.0", "d", "bob"}, 0},
                                                   {{kTls, "10.2.0.0", "shop", "bob"}, 0},
                                                   {{kTcp, "fe80::1", "d", "u", true}, 5},
                                                   {{kTcp, "fe80::1%lo", "replication", "u"}, 6},
                                                   {{kUnix, "", "d", "u", true}, 0},
                                                   {{kTcp, "junk", "d", "u", true}, 0}};
  for (const auto& [facts, line] : cases) {
    const HbaRule* rule = match_hba(snapshot->hba, facts);
    EXPECT_EQ(rule == nullptr ? 0 : rule->line, line) << facts.address << ' ' << facts.user;
  }
  EXPECT_EQ(snapshot->hba[5].ldap_options, R"(ldapserver=x ldapsuffix=",dc=a b")");
}

TEST(Hba, ALineWeCannotReadIsSkippedWithANote) {
  for (const char* line :
       {"hots all all all md5", "host all all", "host all all md5", "host all +staff all trust",
        "host samerole all all md5", "host all all samenet md5", "host all all 10.0.0.0/33 md5",
        "host all all 10.0.0.1 md5", "local all all gss", "local all all ident # not reject",
        "local all @none md5", "hostssl all all all md5 clientcert=verify-ca",
        "local all all peer map=n", "local \"all all md5",
        "local all all ldap ldapbindpasswd=x hunter2"}) {
    SCOPED_TRACE(line);
    const auto snapshot = must(with_hba(std::string("# first\n") + line + "\nlocal all all md5"));
    expect_note(*snapshot, "etc/hba:2: the line is skipped");
    ASSERT_EQ(snapshot->hba.size(), 1U);
    EXPECT_EQ(snapshot->hba[0].line, 3);
  }
}

TEST(Hba, ARejectRuleWeCannotReadFailsTheLoad) {
  for (const char* line : {"host all +staff all reject", "host ALL all all reject",
                           "host all /^a all REJECT", "host all all samenet reject#why",
                           "local all @none reject", "local \"all all reject", "  reject"}) {
    SCOPED_TRACE(line);
    expect_refusal(with_hba(std::string("# first\n") + line), "etc/hba:2: a reject rule");
  }
  expect_refusal(with_hba("local all all ldap"), "etc/hba:1: ldap needs options");
}

TEST(Hba, APatternIsANameAndTheRestOfItsListHolds) {
  for (const char* line : {"local all ann,/^a peer", "local ALL,shop all peer"}) {
    const auto snapshot = must(with_hba(line));
    expect_note(*snapshot, "etc/hba:1: ");
    EXPECT_NE(match_hba(snapshot->hba, {ConnectionFacts::Transport::kUnix, "", "shop", "ann"}),
              nullptr);
    EXPECT_EQ(match_hba(snapshot->hba, {ConnectionFacts::Transport::kUnix, "", "other", "abe"}),
              nullptr);
  }
}

TEST(Hba, ARuleWhoseMethodCannotWorkStillMatches) {
  for (const char* line : {"host all all all peer", "local all all cert"}) {
    const auto snapshot = must(with_hba(line));
    EXPECT_EQ(snapshot->hba.size(), 1U);
    expect_note(*snapshot, "etc/hba:1: this rule lets nobody in");
  }
}

TEST(Ident, ALineWeCannotReadIsSkippedWithANote) {
  const auto snapshot = loaded("auth_type = hba\nauth_hba_file = h\nauth_ident_file = i",
                               {{"h", ""}, {"i", "m /^(.*)$ \\1\nm root ann"}});
  EXPECT_EQ(snapshot->ident.size(), 1U);
  expect_note(*snapshot, "i:1: the line is skipped");
}

TEST(Ident, MapsSystemUsers) {
  const auto lines = must(with_hba(""))->ident;
  EXPECT_TRUE(ident_allows(lines, "m", "root", "anyone"));
  EXPECT_TRUE(ident_allows(lines, "m", "a b", "all"));
  EXPECT_TRUE(ident_allows(lines, "", "ann", "ann"));
  EXPECT_FALSE(ident_allows(lines, "m", "a b", "anyone"));
  EXPECT_FALSE(ident_allows(lines, "m", "ann", "ann"));
  EXPECT_FALSE(ident_allows(lines, "", "root", "ann"));
}

}  // namespace
}  // namespace pgbraid::config
