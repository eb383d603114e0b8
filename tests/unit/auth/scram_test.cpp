#include "pgbraid/auth/scram.h"

#include <gtest/gtest.h>

#include "pgbraid/auth/crypto.h"
#include "pgbraid/auth/derivation.h"

namespace pgbraid::auth {
namespace {

// The example of RFC 7677.
constexpr auto kClientNonce = "rOprNGfwEbeRWgbNEkqO";
constexpr auto kServerNonce = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
constexpr std::string_view kClientFirst = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO";
constexpr std::string_view kServerFirst =
    "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
constexpr std::string_view kClientFinal =
    "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,"
    "p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
constexpr std::string_view kServerFinal = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

ScramKeys pencil() {
  return derive_keys({"pencil", from_base64("W22ZaJ0SNY7soEsUEjb6gQ==").value_or(""), 4096});
}

std::optional<ScramServer::Proven> serve(std::string_view final) {
  ScramServer server("", kServerNonce);
  EXPECT_EQ(server.read_first(kScram, kClientFirst, pencil().verifier.salt, 4096), kServerFirst);
  return server.read_final(final) ? server.verify(pencil().verifier) : std::nullopt;
}

TEST(Scram, TheClientFollowsTheRfc) {
  ScramClient client("", false, kClientNonce);
  EXPECT_EQ(client.first("user"), kClientFirst);
  EXPECT_FALSE(client.read_final("v="));
  EXPECT_EQ(client.read_challenge(kServerFirst).value().iterations, 4096);
  EXPECT_EQ(client.prove(pencil()), kClientFinal);
  EXPECT_TRUE(client.read_final(kServerFinal));
  for (std::size_t cut = 0; cut < kServerFinal.size(); ++cut) {
    EXPECT_FALSE(client.read_final(kServerFinal.substr(0, cut)));
  }
}

TEST(Scram, TheServerFollowsTheRfcAndLearnsTheClientKey) {
  const auto proven = serve(kClientFinal).value_or(ScramServer::Proven{});
  EXPECT_EQ(proven.server_final, kServerFinal);
  EXPECT_EQ(proven.keys, pencil());
}

TEST(Scram, NoCutOrChangedProofPasses) {
  for (std::size_t at = 0; at < kClientFinal.size(); ++at) {
    std::string changed(kClientFinal);
    changed[at] ^= 1;
    EXPECT_FALSE(serve(changed) || serve(kClientFinal.substr(0, at))) << at;
  }
}

TEST(Scram, TheServerRefusesBadOpenings) {
  const std::tuple<const char*, std::string_view, std::string_view> cases[] = {
      {"", kScram, ""},
      {"", kScram, "n,,n="},
      {"", kScram, "n,,r=abc"},
      {"", kScram, "n,,n=,r="},
      {"", kScram, "n,,n=,r=a\nb"},
      {"", kScram, "n,a=admin,n=,r=abc"},
      {"", kScram, "n,,m=must,n=,r=abc"},
      {"", "PLAIN", "n,,n=,r=abc"},
      {"", kScramPlus, "p=tls-server-end-point,,n=,r=abc"},
      {"hash", kScram, "y,,n=,r=abc"},
      {"hash", kScram, "p=tls-server-end-point,,n=,r=abc"},
      {"hash", kScramPlus, "n,,n=,r=abc"},
      {"hash", kScramPlus, "p=tls-unique,,n=,r=abc"},
  };
  for (const auto& [binding, mechanism, message] : cases) {
    EXPECT_FALSE(ScramServer(binding).read_first(mechanism, message, "salt", 1)) << message;
  }
  EXPECT_TRUE(ScramServer("").read_first(kScram, "y,,n=,r=abc,x=optional", "salt", 1));
}

TEST(Scram, TheClientRefusesBadChallenges) {
  for (const char* message :
       {"", "r=ab", "r=ab,s=YQ==", "r=a,s=YQ==,i=1", "r=bb,s=YQ==,i=1", "r=ab,s=,i=1",
        "r=ab,s=YQ,i=1", "r=ab,s=YQ==,i=0", "r=ab,s=YQ==,i=-1", "r=ab,s=YQ==,i=1x",
        "r=ab,s=YQ==,i=4294967297", "m=x,r=ab,s=YQ==,i=1"}) {
    EXPECT_FALSE(ScramClient("", false, "a").read_challenge(message)) << message;
  }
  EXPECT_TRUE(ScramClient("", false, "a").read_challenge("r=ab,s=YQ==,i=1"));
}

TEST(Derivation, PreparesPasswordsAsPostgresDoes) {
  const std::pair<std::string, std::string> cases[] = {
      {"I\u00adX", "IX"},       {"\u2168", "IX"},
      {"a\u00a0b", "a b"},      {"\u00ad", "\u00ad"},
      {"\u00aa\a", "\u00aa\a"}, {"\xe9t\xe9", "\xe9t\xe9"},
      {"a\xf0", "a\xf0"},       {"\u00aa\U0001F600", "\u00aa\U0001F600"},
      {"e\u0341", "e\u0341"},   {"a\u2135", "a\u05d0"},
      {"\U0002F874", "\u5f53"},
  };
  for (const auto& [password, prepared] : cases) EXPECT_EQ(saslprep(password), prepared);
}

TEST(Derivation, CachesResultsButNotWrongGuesses) {
  const ScramKeys keys = derive_keys({"right", "cache", 2});
  EXPECT_EQ(cached_keys({"right", "cache", 2}), keys);
  EXPECT_FALSE(cached_keys({"right", "cache", 3}) || cached_keys({"ight", "cacher", 2}));
  const Derivation guess{"wrong", "cache", 2, keys.verifier.stored_key};
  EXPECT_NE(derive_keys(guess), keys);
  EXPECT_FALSE(cached_keys(guess));
}

TEST(Derivation, TheCacheForgetsWhatIsNotUsed) {
  const Derivation unused{"unused", "s", 1};
  const Derivation used{"used", "s", 1};
  ASSERT_NE(derive_keys(unused), derive_keys(used));
  for (int i = 0; i < 33'000; ++i) {
    std::ignore = derive_keys({std::to_string(i), "s", 1});
    ASSERT_TRUE(i % 1000 != 0 || cached_keys(used));
  }
  EXPECT_FALSE(cached_keys(unused));
}

}  // namespace
}  // namespace pgbraid::auth
