// The pooler logging in to servers, real and scripted.
#include <atomic>
#include <thread>

#include "login_support.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::test {
namespace {

const PostgresOptions kDemandingServer{.hba =
                                           "host all app 127.0.0.1/32 password\n"
                                           "host all alice 127.0.0.1/32 md5\n"
                                           "host all bob 127.0.0.1/32 scram-sha-256\n"};

TEST(ServerLogin, AnswersEachMethodWithWhatItHas) {
  Postgres server(kDemandingServer);
  set_password(server, "app", "plain");
  set_password(server, "bob", "'' b\u00aa");
  const std::string md5 = set_password(server, "alice", "apple", "md5");
  const std::string at = fmt::format("host=127.0.0.1 port={} dbname=test", server.port());
  const Pooler pooler({.more = fmt::format("'a b' = {0} user=bob password=''' b\u00aa'\n"
                                           "plain_md5 = {0} user=alice password=apple\n"
                                           "wrong = {0} user=bob password=no\n"
                                           "hashed = {0} user=bob password={1}\n"
                                           "gone = {0} dbname=gone\n"
                                           "local = host={2} port={3} dbname=test user=bob\n",
                                           at, md5, server.directory().path(), server.port()),
                       .userlist = userlist_of({{"app", "plain"}, {"alice", md5}}),
                       .server_port = server.port()});
  expect_logins(pooler, {{"", "ok:app"},
                         {"user=alice", "ok:alice"},
                         {"dbname='a b'", "ok:bob"},
                         {"dbname=plain_md5", "ok:alice"},
                         {"dbname=local", "ok:bob"},
                         {"dbname=wrong", "password authentication failed for user \"bob\""},
                         {"dbname=hashed", "server login failed: wrong password type"},
                         {"dbname=gone", "database \"gone\" does not exist"}});
}

TEST(ServerLogin, PassesAClientsScramProofThrough) {
  Postgres server(kDemandingServer);
  const std::string secret = set_password(server, "bob", "berry");
  PoolerOptions options{.settings = {{"auth_type", "scram-sha-256"}, {"server_lifetime", "0"}},
                        .userlist = userlist_of({{"bob", secret}}),
                        .server_port = server.port()};
  {
    const Pooler pooler(options);
    Libpq client(conninfo(pooler.port(), "user=bob password=berry"));
    EXPECT_NE(client.sql("SELECT pg_backend_pid()"), client.sql("SELECT pg_backend_pid()"));
  }
  set_password(server, "bob", "berry");  // The same password, with a new salt.
  expect_logins(Pooler(options), {{"user=bob password=berry", "another SCRAM secret"}});

  options.settings["auth_user"] = "postgres";
  options.userlist = "";
  const Pooler pooler(options);
  expect_logins(pooler, {{"user=bob password=berry", "ok:bob"}});
  set_password(server, "bob", "cherry");
  expect_logins(pooler, {{"user=bob password=cherry", "ok:bob"}});
}

// Plays a server: reads each connection's startup packet, then hands it to a script.
class ScriptedServer {
 public:
  using Script = std::function<void(Socket&, std::int32_t version)>;

  explicit ScriptedServer(Script script) : script_(std::move(script)) {
    port_.listen();
    thread_ = std::jthread([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) serve(port_.accept(Millis(10)));
    });
  }

  // What a client of a pooler in front of this server is told.
  std::string outcome() const {
    const Pooler pooler({.settings = {{"server_tls_sslmode", "disable"}},
                         .database = "user=app password=pw",
                         .server_port = port_.number()});
    return try_login(pooler, "");
  }

  static std::string message_body(Socket& socket, std::size_t header_size = wire::kHeaderSize) {
    const auto header = socket.receive(header_size);
    if (!header) return {};
    return socket.receive(wire::read_int32(header->data() + header_size - 4) - 4).value_or("");
  }

 private:
  void serve(Socket socket) {
    if (!socket.open()) return;
    script_(socket, wire::Reader(message_body(socket, 4)).int32());
  }

  Script script_;
  Port port_;
  std::jthread thread_;
};

std::string auth_request(int code, const std::string& data = {}) {
  return msg::frame('R', msg::int32(code) + data);
}

std::string fatal_error(const std::string& code, const std::string& text) {
  return msg::frame('E', "C" + code + '\0' + "M" + text + std::string(2, '\0'));
}

const std::string kOfferScram = auth_request(10, "SCRAM-SHA-256" + std::string(2, '\0'));

TEST(ServerLogin, RefusesAServerThatBreaksTheProtocol) {
  const std::string welcome = auth_request(0) + msg::frame('Z', "I");
  const std::string downgrade = msg::frame('v', msg::int32(wire::kProtocol30) + msg::int32(0));
  const std::pair<std::string, const char*> cases[] = {
      {kOfferScram + welcome, "out of order"},
      {kOfferScram + auth_request(3), "out of order"},
      {auth_request(7), "unsupported authentication method 7"},
      {msg::frame('Z', "I"), "unexpected or malformed message"},
      {auth_request(0) + auth_request(3), "unexpected or malformed message"},
      {auth_request(0) + msg::frame('K', "pid"), "unexpected or malformed message"},
      {auth_request(0) + msg::frame('S', "name"), "unexpected or malformed message"},
      {downgrade + downgrade + welcome, "invalid protocol negotiation"},
      {"R" + msg::int32(1'000'000'000), "invalid message length"},
  };
  for (const auto& [bytes, cause] : cases) {
    const ScriptedServer server([&bytes = bytes](Socket& socket, std::int32_t /*version*/) {
      socket.send(bytes);
      socket.receive_rest();
    });
    const std::string outcome = server.outcome();
    EXPECT_TRUE(contains(outcome, cause)) << cause << "\ngave " << outcome;
  }
}

TEST(ServerLogin, RefusesAnEndlessKeyDerivation) {
  const ScriptedServer server([](Socket& socket, std::int32_t /*version*/) {
    socket.send(kOfferScram);
    const std::string first = ScriptedServer::message_body(socket);
    const std::string nonce = first.substr(first.rfind(',') + 1);
    socket.send(auth_request(11, nonce + "x,s=YQ==,i=2147483647"));
    socket.receive_rest();
  });
  EXPECT_TRUE(contains(server.outcome(), "iteration count 2147483647 is over the limit"));
}

TEST(ServerLogin, FallsBackWhenANewerProtocolIsRefusedOutright) {
  for (const std::string& refusal : {std::string(), fatal_error("0A000", "unsupported protocol")}) {
    std::atomic<int> refused = 0;
    const ScriptedServer server([&](Socket& socket, std::int32_t version) {
      const bool newer = version != wire::kProtocol30;
      if (newer) ++refused;
      socket.send(newer ? refusal : fatal_error("28P01", "asked for 3.0"));
    });
    EXPECT_TRUE(contains(server.outcome(), "asked for 3.0"));
    EXPECT_GT(refused, 0);
  }
}

}  // namespace
}  // namespace pgbraid::test
