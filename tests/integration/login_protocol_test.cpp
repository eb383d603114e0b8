// What a client may and may not send before it has logged in.
#include "login_support.h"

namespace pgbraid::test {
namespace {

std::string opening_packet(std::int32_t code, const std::string& body = {}) {
  return msg::frame(0, msg::int32(code) + body).substr(1);
}

std::string sasl_opening(const std::string& mechanism, const std::string& text) {
  return msg::frame('p', mechanism + '\0' + msg::int32(static_cast<int>(text.size())) + text);
}

PoolerOptions asking_by(const std::string& method) {
  return {.settings = {{"auth_type", method}}, .userlist = userlist_of({{"app", "right"}})};
}

TEST(LoginProtocol, BadBytesGetOneErrorAndTheEnd) {
  const Pooler pooler(asking_by("scram-sha-256"));
  const std::string hello = msg::startup({{"user", "app"}, {"database", "test"}});
  const std::string first = sasl_opening("SCRAM-SHA-256", "n,,n=,r=abc");
  const std::pair<std::string, const char*> cases[] = {
      {"GET / HTTP/1.1\r\n\r\n", "invalid length of startup packet"},
      {msg::int32(4), "invalid length of startup packet"},
      {msg::int32(10'005), "invalid length of startup packet"},
      {opening_packet(wire::kCancelRequestCode, "pid"), "invalid length of startup packet"},
      {opening_packet(0x00020000, "x"), "unsupported frontend protocol 2.0"},
      {opening_packet(wire::kProtocol30, "user"), "invalid startup packet layout"},
      {msg::startup({{"database", "test"}}), "no username"},
      {msg::startup({{"user", "app"}, {"options", "-c oops"}}), "requires a name and a value"},
      {hello + hello, "expected password response"},
      {hello + msg::query("SELECT 1"), "expected password response"},
      {hello + "p" + msg::int32(3), "invalid length of password message"},
      {hello + "p" + msg::int32(1'000'000), "invalid length of password message"},
      {hello + msg::frame('p'), "malformed SASLInitialResponse"},
      {hello + msg::frame('p', std::string("right") + '\0'), "malformed SASLInitialResponse"},
      {hello + sasl_opening("SCRAM-SHA-256-PLUS", "n,,n=,r=abc"), "invalid SASL"},
      {hello + sasl_opening("SCRAM-SHA-256", "n,,n="), "malformed SCRAM"},
      {hello + first + first, "malformed SCRAM"},
      {hello + first + msg::frame('p', "c=biws,r=abc,p="), "malformed SCRAM"},
  };
  for (const auto& [bytes, cause] : cases) {
    auto client = Client::unstarted(pooler.port());
    client.send(bytes);
    const Reply reply = client.read_until();
    EXPECT_TRUE(reply.types().ends_with("E$") && contains(reply.error(), cause))
        << cause << "\ngave " << reply.text();
  }
  expect_logins(pooler, {{"password=right", "ok:app"}});
}

TEST(LoginProtocol, EncryptionIsDeclinedOnceEach) {
  const Pooler pooler;
  const std::string both =
      opening_packet(wire::kGssEncRequestCode) + opening_packet(wire::kSslRequestCode);
  auto client = Client::unstarted(pooler.port());
  client.send(both);
  EXPECT_EQ(client.socket().receive(2), "NN");
  EXPECT_EQ(client.start().status(), 'I');

  auto insistent = Client::unstarted(pooler.port());
  insistent.send(both + both);
  EXPECT_EQ(insistent.socket().receive(2), "NN");
  EXPECT_EQ(insistent.read_until().types(), "E$");
}

TEST(LoginProtocol, MayArriveInPiecesOrAllAtOnce) {
  const Pooler pooler(asking_by("plain"));
  const std::string hello = msg::startup({{"user", "app"}, {"database", "test"}});
  const std::string bytes =
      hello + msg::frame('p', std::string("right") + '\0') + msg::query("SELECT 7");
  for (const std::size_t piece : {std::size_t{1}, bytes.size()}) {
    auto client = Client::unstarted(pooler.port());
    for (std::size_t at = 0; at < bytes.size(); at += piece) client.send(bytes.substr(at, piece));
    EXPECT_EQ(client.read_until('Z', 2).rows(), "7");
  }
  auto client = Client::unstarted(pooler.port());
  client.send(hello + msg::frame('p', std::string(1, '\0')) + msg::query("SELECT 7"));
  EXPECT_EQ(client.read_until().types(), "RE$");
}

TEST(LoginProtocol, ASlowClientIsTimedOut) {
  auto options = asking_by("md5");
  options.settings["client_login_timeout"] = "0.2";
  const Pooler pooler(options);
  for (const std::string& bytes : {msg::int32(100), msg::startup({{"user", "app"}})}) {
    auto client = Client::unstarted(pooler.port());
    client.send(bytes);
    EXPECT_TRUE(contains(client.read_until().error(), "client_login_timeout"));
  }
}

TEST(LoginProtocol, StartupSettingsActAsOnADirectConnection) {
  const Pooler pooler({.settings = {{"ignore_startup_parameters", "Not_A_Setting"}}});
  Login login{.parameters = {{"work_mem", "7MB"},
                             {"options", R"(-c work_mem=9MB --search-path=a,\ b -cx.y=\\)"}}};
  constexpr auto kQuery =
      "SELECT current_setting(n) FROM unnest(ARRAY['work_mem', 'search_path', 'x.y']) n";
  const std::string direct = Client(Postgres::shared().port(), login).sql(kQuery);
  login.parameters["not_a_setting"] = "1";
  EXPECT_EQ(pooler.connect(login).sql(kQuery), direct);
  pooler.await_log("login attempt: db=test user=app tls=no replication=no");
}

}  // namespace
}  // namespace pgbraid::test
