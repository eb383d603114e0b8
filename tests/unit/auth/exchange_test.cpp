#include <gtest/gtest.h>

#include "pgbraid/auth/challenger.h"
#include "pgbraid/auth/crypto.h"
#include "pgbraid/auth/responder.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::auth {
namespace {

using namespace std::string_view_literals;
using Method = Challenger::Method;

constexpr auto kOkBody = "\0\0\0\0"sv;
constexpr auto kSaslBody = "\0\0\0\12SCRAM-SHA-256\0\0"sv;

std::string scram_secret(const std::string& password, const std::string& salt = "salt") {
  const ScramVerifier verifier = derive_keys({password, salt, 8}).verifier;
  return "SCRAM-SHA-256$8:" + to_base64(salt) + "$" + to_base64(verifier.stored_key) + ":" +
         to_base64(verifier.server_key);
}

// Hands the one message in `in` to `side`.
template <typename Side>
Result<Step> deliver(Side& side, Buffer& in, Buffer& out) {
  auto step = side.on_message(wire::peek_frame(in.view()).body(), out);
  in.clear();
  return step == Step::kKeys ? side.on_keys(derive_keys(side.derivation()), out) : step;
}

// Runs both sides against each other; gives what the challenger learnt.
Result<Credentials> converse(Challenger::Terms terms, Responder responder) {
  Buffer down;
  Buffer up;
  Challenger challenger(std::move(terms), down);
  for (Result<Step> step = Step::kMessage; !down.empty();) {
    if (step = deliver(responder, down, up); !step) return fail("client: " + step.error());
    if (up.empty()) break;
    if (step = deliver(challenger, up, down); !step) return fail(step.error());
  }
  EXPECT_EQ(responder.on_message(kOkBody, up), Step::kDone);
  EXPECT_FALSE(challenger.on_message("pw\0"sv, down));
  return challenger.proven();
}

Result<Credentials> log_in(Method method, const std::string& secret, const Credentials& with) {
  return converse({method, "ann", secret, 8}, Responder("ann", with));
}

TEST(TwoSecrets, EachMethodChecksWhatTheManualSays) {
  const auto md5 = [](const char* password) { return md5_of(password, "ann"); };
  // For plain, md5 and SCRAM in turn: whether the first password works, and the second.
  const std::tuple<std::string, std::string, std::string_view> cases[] = {
      {"one", "two", "++ ++ ++ "},
      {"one", scram_secret("two"), "++ ++ ++ "},
      {scram_secret("one"), "two", "++ ++ ++ "},
      {md5("one"), md5("two"), "++ ++ -- "},
      {md5("one"), "two", "++ ++ -+ "},
      {scram_secret("one"), scram_secret("two"), "++ ++ ++ "},
      {scram_secret("one"), scram_secret("two", "other"), "++ +- +- "},
      {md5("one"), scram_secret("two"), "++ +- -+ "},
      {scram_secret("one"), md5("two"), "++ +- +- "}};
  for (const auto& [first, second, expected] : cases) {
    std::string admitted;
    for (const Method method : {Method::kPlain, Method::kMd5, Method::kScram}) {
      const Challenger::Terms terms{method, "ann", first, 8, "", second};
      for (const std::string password : {"one", "two"}) {
        const auto proven = converse(terms, Responder("ann", {password}));
        admitted += proven ? '+' : '-';
        EXPECT_TRUE(!proven || proven->of_second_secret == (password == "two"));
      }
      admitted += ' ';
      EXPECT_FALSE(converse(terms, Responder("ann", {"three"})));
    }
    EXPECT_EQ(admitted, expected) << first << " or " << second;
    EXPECT_EQ(checks_both(first, second), expected.starts_with("++ ++"));
  }
}

TEST(Secret, KindIsToldByItsWholeForm) {
  using enum SecretKind;
  const std::string scram = scram_secret("pw");
  const std::pair<std::string, SecretKind> cases[] = {
      {"", kNone},
      {"md5", kPlain},
      {"md5" + std::string(32, 'g'), kPlain},
      {"md5" + std::string(32, 'f'), kMd5},
      {scram, kScram},
      {scram.substr(0, scram.size() - 4), kPlain},
  };
  for (const auto& [secret, kind] : cases) EXPECT_EQ(kind_of(secret), kind) << secret;
  EXPECT_EQ(md5_of("a", "bc"), "md5900150983cd24fb0d6963f7d28e17f72");  // RFC 1321.
}

TEST(Exchange, EachMethodChecksEachSecretItCan) {
  for (const Method method : {Method::kPlain, Method::kMd5, Method::kScram}) {
    for (const auto& secret : {std::string("pw"), md5_of("pw", "ann"), scram_secret("pw")}) {
      const bool possible = method != Method::kScram || kind_of(secret) != SecretKind::kMd5;
      EXPECT_EQ(log_in(method, secret, {"pw"}).has_value(), possible) << secret;
      const auto wrong = log_in(method, secret, {"wrong"});
      ASSERT_FALSE(wrong);
      EXPECT_TRUE(wrong.error().ends_with(" authentication failed")) << wrong.error();
      EXPECT_TRUE(secret == "pw" || !log_in(method, secret, {secret})) << "a hash is no password";
    }
  }
}

TEST(Exchange, AnUnknownUserFailsLikeAWrongPassword) {
  for (const Method method : {Method::kPlain, Method::kMd5, Method::kScram}) {
    EXPECT_EQ(log_in(method, "", {"guess"}), log_in(method, "pw", {"guess"}));
  }
  const auto salt_shown = [](const char* user, const char* secret) {
    Buffer down;
    Buffer up;
    Challenger challenger({Method::kScram, user, secret}, down);
    Responder responder(user, {"guess"});
    EXPECT_TRUE(deliver(responder, down, up) && deliver(challenger, up, down));
    return std::string(down.view().substr(down.view().find(",s=")));
  };
  EXPECT_EQ(salt_shown("ann", ""), salt_shown("ann", "pw"));
  EXPECT_NE(salt_shown("ann", ""), salt_shown("bob", ""));
}

TEST(Exchange, AnEmptySecretNeverAuthenticates) {
  for (const auto& secret : {std::string(), md5_of("", "ann")}) {
    EXPECT_FALSE(log_in(Method::kMd5, secret, {.md5 = md5_of("", "ann")}));
    Buffer out;
    EXPECT_FALSE(Challenger({Method::kPlain, "ann", secret}, out).on_message("\0"sv, out));
  }
  const Credentials empty{.scram = derive_keys({"", salt_for("ann"), 8})};
  EXPECT_EQ(log_in(Method::kScram, "", empty), fail("SASL authentication failed"));
}

TEST(Exchange, AProofPassesThroughToTheSameSecretOnly) {
  const Credentials learnt = log_in(Method::kScram, scram_secret("pw"), {"pw"}).value();
  EXPECT_EQ(learnt.password, "");
  EXPECT_TRUE(log_in(Method::kScram, scram_secret("pw"), learnt));
  EXPECT_FALSE(log_in(Method::kScram, scram_secret("pw", "other"), learnt));
  EXPECT_EQ(log_in(Method::kPlain, "pw", learnt), fail("client: wrong password type"));
  EXPECT_EQ(log_in(Method::kPlain, scram_secret("pw"), {"pw"}).value().password, "pw");
}

TEST(Exchange, BindsToTheCertificate) {
  const auto bound = [](const char* ours, const char* seen) {
    return converse({Method::kScram, "ann", "pw", 8, ours}, Responder("ann", {"pw"}, seen));
  };
  EXPECT_TRUE(bound("cert", "cert") && bound("cert", "") && bound("", "cert"));
  EXPECT_EQ(bound("cert", "other"), fail("SCRAM channel binding check failed"));
}

TEST(Responder, OnceScramBeginsNothingElseIsAccepted) {
  for (const auto body : {kOkBody, kSaslBody, "\0\0\0\3"sv, "\0\0\0\14v="sv, "\0\0"sv}) {
    for (const bool proved : {false, true}) {
      Buffer down;
      Buffer up;
      Challenger challenger({Method::kScram, "ann", "pw", 8}, down);
      Responder responder("ann", {"pw"});
      ASSERT_TRUE(deliver(responder, down, up));
      ASSERT_TRUE(!proved || (deliver(challenger, up, down) && deliver(responder, down, up)));
      EXPECT_FALSE(responder.on_message(body, up));
      EXPECT_FALSE(responder.on_message(kOkBody, up));
    }
  }
}

TEST(Responder, RefusesWhatItCannotAnswer) {
  for (const auto body : {""sv, "\0\0\0\5abc"sv, "\0\0\0\7"sv, "\0\0\0\13r=x"sv, "\0\0\0\0x"sv,
                          "\0\0\0\12SCRAM-SHA-256"sv, "\0\0\0\12SCRAM-SHA-256-PLUS\0\0"sv}) {
    Buffer out;
    EXPECT_FALSE(Responder("ann", {"pw"}).on_message(body, out));
    EXPECT_TRUE(out.empty());
  }
  const auto costly =
      converse({Method::kScram, "ann", "pw", kMaxIterations + 1}, Responder("ann", {"pw"}));
  ASSERT_FALSE(costly);
  EXPECT_NE(costly.error().find("over the limit"), std::string::npos);
}

TEST(Challenger, RefusesEveryCutOfTheFirstMessage) {
  constexpr auto kBody = "SCRAM-SHA-256\0\0\0\0\11n,,n=,r=a"sv;
  for (std::size_t cut = 0; cut <= kBody.size(); ++cut) {
    Buffer out;
    Challenger challenger({Method::kScram, "ann", "pw"}, out);
    EXPECT_EQ(challenger.on_message(kBody.substr(0, cut), out).has_value(), cut == kBody.size());
    EXPECT_FALSE(challenger.on_message(kBody, out));
  }
}

}  // namespace
}  // namespace pgbraid::auth
