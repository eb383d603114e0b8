// TLS toward clients and toward servers.
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <array>
#include <csignal>

#include "login_support.h"

namespace pgbraid::test {
namespace {

constexpr const char* kLoopback = "IP:127.0.0.1";
constexpr const char* kIsBackendEncrypted =
    "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

PoolerOptions serving_tls(Authority& authority, const std::string& mode) {
  const std::string stem = authority.issue("pooler", kLoopback);
  return {.settings = {{"client_tls_sslmode", mode},
                       {"client_tls_cert_file", stem + ".crt"},
                       {"client_tls_key_file", stem + ".key"},
                       {"client_tls_ca_file", authority.certificate()}}};
}

std::string showing(const std::string& stem) {
  return fmt::format("sslmode=require sslcert={0}.crt sslkey={0}.key ", stem);
}

std::string trusting(const Authority& authority) {
  return "sslmode=verify-full sslrootcert=" + authority.certificate();
}

std::string ssl_request() { return msg::int32(8) + msg::int32(wire::kSslRequestCode); }

TEST(ClientTls, EachModeAdmitsWhatItShould) {
  Authority authority;
  const std::string good = showing(authority.issue("someone"));
  Authority other;
  const std::string foreign = showing(other.issue("someone"));
  const std::tuple<const char*, std::string_view> cases[] = {
      // In the clear, with TLS, with a good certificate, with a foreign one.
      {"disable", "+---"}, {"allow", "++++"},     {"prefer", "++++"},
      {"require", "-+++"}, {"verify-ca", "--+-"}, {"verify-full", "--+-"}};
  for (const auto& [mode, expected] : cases) {
    const Pooler pooler(serving_tls(authority, mode));
    std::string admitted;
    for (const auto& keywords : {std::string(), trusting(authority), good, foreign}) {
      admitted += try_login(pooler, keywords) == "ok:app" ? '+' : '-';
    }
    EXPECT_EQ(admitted, expected) << mode;
    expect_logins(pooler, {{"host=" + pooler.directory().path(), "ok:app"},
                           {"", expected[0] == '-' ? "SSL required" : "ok:app"}});
  }
}

TEST(ClientTls, ACertificateNamesItsUser) {
  Authority authority;
  const std::string alice = showing(authority.issue("alice"));
  const std::string stranger = showing(authority.issue("stranger"));
  constexpr const char* kFailed = "certificate authentication failed";
  auto options = serving_tls(authority, "verify-full");
  options.settings["auth_type"] = "cert";
  expect_logins(Pooler(options), {{alice + "user=alice", "ok:alice"},
                                  {alice + "user=bob", kFailed},
                                  {stranger + "user=stranger", kFailed}});

  options.settings["client_tls_sslmode"] = "require";
  options.settings["auth_type"] = "hba";
  options.settings.insert({{"auth_hba_file", "{dir}/hba"}, {"auth_ident_file", "{dir}/ident"}});
  options.files = {{"hba", "hostssl all app all trust\nhostssl all all all cert map=m\n"},
                   {"ident", "m stranger bob\n"}};
  const Pooler pooler(options);
  expect_logins(pooler, {{stranger + "user=bob", "ok:bob"},
                         {alice + "user=alice", kFailed},
                         {"sslmode=require user=bob", kFailed},
                         {"sslmode=require", "ok:app"}});
  Authority other;
  EXPECT_FALSE(contains(try_login(pooler, showing(other.issue("stranger")) + "user=bob"), "ok:"));
}

TEST(ClientTls, ScramBindsToTheChannel) {
  Authority authority;
  auto options = serving_tls(authority, "require");
  options.settings["auth_type"] = "scram-sha-256";
  options.userlist = userlist_of({{"app", "right"}});
  expect_logins(Pooler(options),
                {{"sslmode=require channel_binding=require password=right", "ok:app"},
                 {"sslmode=require channel_binding=disable password=right", "ok:app"},
                 {"sslmode=require channel_binding=require password=no", "SASL authentication"}});
}

TEST(ClientTls, AReloadChangesTheCertificateAndDropsNobody) {
  Authority first;
  Authority second;
  Pooler pooler(serving_tls(first, "allow"));
  Libpq early(conninfo(pooler.port(), trusting(first)));
  pooler.options().settings = serving_tls(second, "allow").settings;
  pooler.reload();
  expect_logins(pooler, {{trusting(second), "ok:app"}, {trusting(first), "verify failed"}});

  write_file(pooler.options().settings["client_tls_key_file"], "no key");
  EXPECT_THROW(pooler.reload(), std::runtime_error);
  expect_logins(pooler, {{trusting(second), "ok:app"}});
  EXPECT_EQ(early.sql("SELECT 1"), "1");
}

TEST(ClientTls, BytesAheadOfTheHandshakeAreRefused) {
  Authority authority;
  const Pooler pooler(serving_tls(authority, "allow"));
  auto client = Client::unstarted(pooler.port());
  client.send(ssl_request() + msg::startup({{"user", "app"}, {"database", "test"}}));
  EXPECT_TRUE(contains(client.read_until().error(), "unencrypted data after SSL request"));
}

// Opens with a handshake, sends `bytes` through it, and gives the first byte of the answer.
char direct_tls_answer(int port, std::string_view alpn, const std::string& bytes) {
  const Socket socket = Socket::connect(port);
  const timeval patience{kPatience.count() / 1000, 0};
  setsockopt(socket.descriptor(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free);
  const std::unique_ptr<SSL, decltype(&SSL_free)> tls(SSL_new(context.get()), SSL_free);
  SSL_set_fd(tls.get(), socket.descriptor());
  SSL_set_alpn_protos(tls.get(), reinterpret_cast<const unsigned char*>(alpn.data()),
                      static_cast<unsigned>(alpn.size()));
  char answer = Message::kEnd;
  std::ignore = std::signal(SIGPIPE, SIG_IGN);  // OpenSSL writes without MSG_NOSIGNAL.
  if (SSL_connect(tls.get()) == 1) {
    SSL_write(tls.get(), bytes.data(), static_cast<int>(bytes.size()));
    SSL_read(tls.get(), &answer, 1);
  }
  return answer;
}

TEST(ClientTls, ADirectHandshakeNeedsAlpn) {
  Authority authority;
  const Pooler pooler(serving_tls(authority, "require"));
  const std::string hello = msg::startup({{"user", "app"}, {"database", "test"}});
  EXPECT_EQ(direct_tls_answer(pooler.port(), "\12postgresql", hello), 'R');
  EXPECT_EQ(direct_tls_answer(pooler.port(), "\12postgresql", ssl_request()), 'E');
  EXPECT_EQ(direct_tls_answer(pooler.port(), "", hello), Message::kEnd);
  EXPECT_NE(direct_tls_answer(pooler.port(), "\2h2", hello), 'R');
}

// app may connect either way, alice only with TLS, bob only without.
class ServerTls : public testing::Test {
 protected:
  explicit ServerTls(const std::string& first_rules = {}) {
    const std::string stem = authority_.issue("server", kLoopback);
    authority_.share();
    server_ = std::make_unique<Postgres>(PostgresOptions{
        fmt::format("ssl = on\nssl_cert_file = '{0}.crt'\nssl_key_file = '{0}.key'\n"
                    "ssl_ca_file = '{1}'",
                    stem, authority_.certificate()),
        first_rules + "hostnossl all alice all reject\nhostssl all bob all reject\n"});
  }

  PoolerOptions connecting(const std::string& mode) const {
    return {.settings = {{"server_tls_sslmode", mode},
                         {"server_tls_ca_file", authority_.certificate()}},
            .more = fmt::format("named = host=localhost port={} dbname=test", server_->port()),
            .server_port = server_->port()};
  }

  Authority authority_;
  std::unique_ptr<Postgres> server_;
};

TEST_F(ServerTls, EachModeConnectsAsItShould) {
  constexpr const char* kHba = "pg_hba.conf rejects";
  const std::array<const char*, 5> cases[] = {
      // app, alice, bob, and app to a host that the certificate does not name.
      {"disable", "ok:f", kHba, "ok:f", "ok:f"},
      {"allow", "ok:f", "ok:t", "ok:f", "ok:f"},
      {"prefer", "ok:t", "ok:t", "ok:f", "ok:t"},
      {"require", "ok:t", "ok:t", kHba, "ok:t"},
      {"verify-ca", "ok:t", "ok:t", kHba, "ok:t"},
      {"verify-full", "ok:t", "ok:t", kHba, "certificate"}};
  for (const auto& [mode, app, alice, bob, named] : cases) {
    SCOPED_TRACE(mode);
    expect_logins(Pooler(connecting(mode)),
                  {{"", app}, {"user=alice", alice}, {"user=bob", bob}, {"dbname=named", named}},
                  kIsBackendEncrypted);
  }
  const Authority other;
  auto options = connecting("verify-ca");
  options.settings["server_tls_ca_file"] = other.certificate();
  expect_logins(Pooler(options), {{"", "certificate"}});
}

TEST_F(ServerTls, ACancelTakesTheSameWay) {
  const Pooler pooler(connecting("verify-full"));
  auto client = pooler.connect();
  client.send(msg::query("SELECT pg_sleep(60)"));
  server_->await_backends("wait_event = 'PgSleep'", 1);
  client.cancel();
  EXPECT_EQ(client.read_until().code(), "57014");
}

class ServerTlsLogin : public ServerTls {
 protected:
  ServerTlsLogin() : ServerTls("hostssl all alice all cert\nhostssl all app all scram-sha-256\n") {}
};

// PostgreSQL refuses a client that could bind and does not, or that binds to something else.
TEST_F(ServerTlsLogin, ShowsACertificateAndBindsScram) {
  set_password(*server_, "app", "right");
  const std::string stem = authority_.issue("alice");
  auto options = connecting("verify-full");
  options.settings.insert(
      {{"server_tls_cert_file", stem + ".crt"}, {"server_tls_key_file", stem + ".key"}});
  options.userlist = userlist_of({{"app", "right"}, {"alice", ""}});
  expect_logins(Pooler(options), {{"", "ok:app"}, {"user=alice", "ok:alice"}});
}

TEST(ServerWithoutTls, IsUsedOnlyIfTheModeAllows) {
  expect_logins(Pooler({.settings = {{"server_tls_sslmode", "prefer"}}}), {{"", "ok:app"}});
  expect_logins(Pooler({.settings = {{"server_tls_sslmode", "require"}}}),
                {{"", "server refused SSL"}});
}

TEST(ServerWithoutTls, BytesAheadOfTheHandshakeEndTheConnection) {
  Port port;
  port.listen();
  const Pooler pooler(
      {.settings = {{"server_tls_sslmode", "require"}}, .server_port = port.number()});
  auto client = Client::unstarted(pooler.port());
  client.send(msg::startup({{"user", "app"}, {"database", "test"}}) + msg::query("SELECT 1"));
  Socket server = port.accept();
  ASSERT_EQ(server.receive(8), ssl_request());
  server.send("S" + msg::frame('R', msg::int32(0)) + msg::frame('Z', "I"));
  EXPECT_EQ(server.receive_rest(), "");
}

}  // namespace
}  // namespace pgbraid::test
