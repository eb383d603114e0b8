#include <openssl/ssl.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <thread>

#include "token_support.h"
#include "upgrade_support.h"

namespace pgbraid::test::token_login {

constexpr const char* kWhoAmI = "SELECT concat(pgbraid.tenant(), current_setting('app.tenant_id'))";

// An https server on loopback that gives one document. Without one, it accepts and says nothing.
class KeyServer {
 public:
  KeyServer() {
    std::ignore = std::signal(SIGPIPE, SIG_IGN);
    const std::string stem = authority_.issue("keys", "IP:127.0.0.1");
    SSL_CTX_use_certificate_chain_file(context_.get(), (stem + ".crt").c_str());
    SSL_CTX_use_PrivateKey_file(context_.get(), (stem + ".key").c_str(), SSL_FILETYPE_PEM);
    port_.listen();
    thread_ = std::jthread([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) serve(port_.accept(Millis(10)));
    });
  }

  [[nodiscard]] std::string url() const {
    return fmt::format("https://127.0.0.1:{}/jwks.json", port_.number());
  }
  [[nodiscard]] std::string certificate() const { return authority_.certificate(); }
  [[nodiscard]] int connections() const { return connections_; }
  void publish(std::string document) {
    const std::lock_guard lock(mutex_);
    document_ = std::move(document);
  }

 private:
  void serve(Socket socket) {
    if (!socket.open()) return;
    const std::lock_guard lock(mutex_);
    ++connections_;
    if (document_.empty()) return silent_.push_back(std::move(socket));
    const std::unique_ptr<SSL, decltype(&SSL_free)> tls(SSL_new(context_.get()), SSL_free);
    SSL_set_fd(tls.get(), socket.descriptor());
    std::array<char, 4096> request{};
    for (int read = 0; read <= 0;) {
      read = SSL_get_error(tls.get(), SSL_accept(tls.get())) == SSL_ERROR_NONE
                 ? SSL_read(tls.get(), request.data(), request.size())
                 : -1;
      if (read <= 0 && SSL_get_error(tls.get(), read) != SSL_ERROR_WANT_READ) return;
    }
    const std::string response =
        fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{}", document_.size(), document_);
    SSL_write(tls.get(), response.data(), static_cast<int>(response.size()));
    SSL_shutdown(tls.get());
  }

  Authority authority_;
  std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context_{SSL_CTX_new(TLS_server_method()),
                                                             SSL_CTX_free};
  Port port_;
  std::atomic<int> connections_ = 0;
  std::mutex mutex_;
  std::string document_;
  std::vector<Socket> silent_;
  std::jthread thread_;
};

std::string bearer(const std::string& authorization) {
  const std::string message = "n,,\1auth=" + authorization + "\1\1";
  return msg::frame('p', std::string("OAUTHBEARER\0", 12) +
                             msg::int32(static_cast<std::int32_t>(message.size())) + message);
}

TEST_F(Tokens, ALoginsTokenNamesItsTenantAndStaysSecret) {
  Pooler pooler(options({{"auth_type", "jwt"}, {"verbose", "2"}}));
  install(pooler);
  const std::string good = token("1");
  expect_logins(pooler,
                {{"password=" + good, "ok:11"},
                 {"options=-capp.tenant_id=2 password=" + good, "ok:11"},
                 {"options=-cpgbraid.token=x password=" + good, "startup parameter"},
                 {"replication=database password=" + good, "replication"},
                 {"dbname=pgbouncer user=postgres password=" + good, "authentication failed"},
                 {"password=" + token("1", -1), "expired"},
                 {"password=" + issuer_.sign(claims()), "claim \"org\" is missing"},
                 {"password=" + Issuer().sign(claims()), "signature"},
                 {"password=secret", "malformed"}},
                kWhoAmI);

  Client client = log_in(pooler, good);
  const std::string seal = client.sql("SHOW pgbraid.seal");
  client.sql("BEGIN; SET app.tenant_id = '2'");
  EXPECT_EQ(client.sql(kItems), "item 1");
  EXPECT_EQ(pooler.console("SHOW CLIENTS").where("tenant", "1").size(), 1U);
  client.sql("COMMIT");
  for (const char* reset : {"RESET ALL", "DISCARD ALL", "SET pgbraid.seal = ''"}) {
    client.sql(reset);
    EXPECT_EQ(client.sql(kWhoAmI), "11") << reset;
  }
  EXPECT_EQ(as(client, "2", kWhoAmI), "22");
  EXPECT_EQ(client.sql(kWhoAmI), "11");
  EXPECT_EQ(log_in(pooler, token("[3,2]")).sql(kItems), "item 2,item 3");
  EXPECT_EQ(pooler.console("SHOW TENANTS").where("tenant", "3").size(), 1U);

  std::string shown = pooler.log() + pooler.get("/metrics").body + Postgres::shared().log();
  for (const char* list : {"CLIENTS", "SERVERS", "CONFIG", "DATABASES", "TENANTS"}) {
    for (const auto& row : pooler.console(std::string("SHOW ") + list).rows)
      for (const auto& [column, value] : row) shown += value;
  }
  for (const std::string& secret :
       {good.substr(good.rfind('.')), seal.substr(0, 32), std::string(32, '7')})
    EXPECT_FALSE(contains(shown, secret)) << secret;
}

TEST_F(Tokens, ATokenIsGoodOnlyForItsOwnUserUnlessTheLineForcesOne) {
  PoolerOptions files = options({{"auth_type", "jwt"}});
  files.database = "";
  const Pooler pooler(files);
  const std::string bobs = " password=" + issuer_.sign(claims(R"("sub":"bob")"));
  expect_logins(pooler, {{"user=bob" + bobs, "ok:bob"},
                         {"user=postgres" + bobs, "neither the token's sub"},
                         {"password=" + issuer_.sign(claims(R"("role":"app")")), "ok:app"}});
}

TEST_F(Tokens, OauthTakesABearerTokenOrNamesTheIssuer) {
  PoolerOptions files = options({{"auth_type", "hba"}, {"auth_hba_file", "{dir}/hba"}});
  files.files["hba"] =
      "host pgbouncer all all trust\nhost all bob all jwt\nhost all all all oauth scope=openid\n";
  const Pooler pooler(files);
  install(pooler);
  EXPECT_EQ(log_in(pooler, token("1"), {"bob"}).sql(kItems), "item 1");
  const auto offering = [&pooler](const std::string& message) {
    Client client = Client::unstarted(pooler.port());
    EXPECT_TRUE(contains(client.start().messages.back().body, "OAUTHBEARER"));
    client.send(message);
    return client;
  };
  Client client = offering(bearer("Bearer " + token("2")));
  client.read_until();
  EXPECT_EQ(client.sql(kItems), "item 2");
  EXPECT_TRUE(
      contains(offering(bearer("Bearer " + token("2", -1))).read_until().error(), "expired"));
  EXPECT_TRUE(contains(offering(bearer("Basic x")).read_until().error(), "no bearer token"));
  EXPECT_TRUE(contains(offering(msg::frame('p', "x")).read_until().error(), "malformed"));

  Client asking = offering(bearer(""));
  EXPECT_EQ(asking.read().body.substr(4),
            R"({"status":"invalid_token","openid-configuration":)"
            R"("https://id.example.com/.well-known/openid-configuration","scope":"openid"})");
  asking.send(msg::frame('p', "\1"));
  EXPECT_EQ(asking.read_until().code(), "28000");
  EXPECT_FALSE(contains(pooler.log(), "has no token"));
}

// The PROXY header gives the connection an address that is not loopback.
TEST_F(Tokens, ATokenInTheClearIsRefusedFromElsewhere) {
  PoolerOptions files = options({{"auth_type", "hba"},
                                 {"auth_hba_file", "{dir}/hba"},
                                 {"proxy_protocol_from", "127.0.0.1/32"}});
  files.files["hba"] = "host all app all jwt\nhost all all all trust\n";
  const Pooler pooler(files);
  const auto from_afar = [&pooler] {
    Client client = Client::unstarted(pooler.port());
    client.send("PROXY TCP4 192.0.2.1 192.0.2.2 1000 6432\r\n");
    return client;
  };
  EXPECT_TRUE(contains(from_afar().start().error(), "needs TLS"));
  Client client = from_afar();
  client.start({"bob"});
  EXPECT_TRUE(contains(client.query(set_local("1")).error(), "needs TLS"));
}

TEST_F(Tokens, ExpiryEndsASessionBetweenTransactions) {
  PoolerOptions files = options({{"auth_type", "jwt"}, {"default_pool_size", "3"}});
  files.database += " pool_size=3";
  files.more += "[users]\nbob = pool_mode=session\n";
  const Pooler pooler(files);
  install(pooler);
  log_in(pooler, token("1")).sql(kItems);
  const std::string brief = token("1", 3);
  Client idle = log_in(pooler, brief);
  std::array working{log_in(pooler, brief), log_in(pooler, brief, {"bob"})};
  for (Client& client : working) client.sql("BEGIN");
  EXPECT_TRUE(contains(idle.read_until().error(), "token has expired"));
  for (Client& client : working) {
    EXPECT_EQ(client.sql(kItems), "item 1");
    EXPECT_EQ(client.query("COMMIT").code(), "");
    EXPECT_EQ(client.read_until().code(), "28000");
  }
}

TEST_F(Tokens, TheSealsKeyRotatesWithNoError) {
  PoolerOptions files = options({{"auth_type", "jwt"}});
  files.database += " pool_size=2";
  files.more += "[users]\nbob = pool_mode=session\n";
  Pooler pooler(files);
  install(pooler);
  std::array clients{log_in(pooler, token("1")), log_in(pooler, token("1"), {"bob"})};
  const auto expect_served = [&] {
    for (Client& client : clients) EXPECT_EQ(client.sql(kItems), "item 1");
    EXPECT_EQ(as(clients[0], "2", kItems), "item 2");
  };
  expect_served();
  clients[1].sql("DISCARD ALL");
  expect_served();
  pooler.options().files["seal.key"] = std::string(64, '8');
  pooler.rewrite();
  Postgres::shared().sql(tenant_sql(pooler));
  expect_served();
  pooler.reload();
  expect_served();
  Postgres::shared().sql(
      "UPDATE pgbraid.seal_keys SET valid_until = now() WHERE valid_until > now()");
  expect_served();
  Postgres::shared().sql("UPDATE pgbraid.seal_keys SET valid_until = now()");
  EXPECT_EQ(clients[0].query(kItems).code(), "42501");
}

TEST_F(Tokens, AnUpgradeKeepsEachClientsTokens) {
  Upgradable running(options({{"auth_type", "jwt"}}));
  install(running.pooler);
  Client client = log_in(running.pooler, token("1"));
  client.exchange(msg::parse("as3", set_local("3")) + msg::sync());
  client.sql("BEGIN");
  client.sql(set_local("2"));
  running.upgrade();
  EXPECT_EQ(client.sql(kItems), "item 2");
  client.sql("COMMIT");
  EXPECT_EQ(client.sql(kItems), "item 1");
  EXPECT_EQ(client.exchange(msg::run("as3") + msg::extended(kItems) + msg::sync()).rows(),
            "item 3");
}

TEST_F(Tokens, AFilesKeysRotateWithNoReload) {
  const Pooler pooler(options({{"auth_type", "jwt"}}));
  install(pooler);
  const std::string old = token("1");
  Client client = log_in(pooler, old);
  write_file(pooler.directory() / "keys", "-----BEGIN PUBLIC KEY-----\nhalf");
  expect_logins(pooler, {{"password=" + Issuer().sign(claims()), "signature"}});
  pooler.await_log("last keys stay");
  expect_logins(pooler, {{"password=" + token("2"), "ok:"}});

  issuer_ = Issuer("EdDSA", "new");
  write_file(pooler.directory() / "keys", issuer_.jwks());
  EXPECT_EQ(as(client, "2", kItems), "item 2");
  expect_logins(pooler, {{"password=" + old, "no key"}});
}

TEST_F(Tokens, AKeyServerIsFollowedAndNeverWaitedOnByOthers) {
  KeyServer server;
  issuer_ = Issuer("RS256", "one");
  server.publish(issuer_.jwks());
  PoolerOptions files = options({{"auth_type", "jwt"}, {"auth_jwt_keys", server.url()}});
  files.environment = {"no_proxy=*"};
  Pooler(files).await_log("certificate");

  files.environment.push_back("SSL_CERT_FILE=" + server.certificate());
  Pooler pooler(files);
  install(pooler);
  Client client = log_in(pooler, token("1"));
  issuer_ = Issuer("ES256", "two");
  server.publish(issuer_.jwks());
  EXPECT_EQ(log_in(pooler, token("2")).sql(kItems), "item 2");

  server.publish("");
  const int before = server.connections();
  Client stranger = Client::unstarted(pooler.port());
  stranger.start();
  stranger.send(msg::frame('p', Issuer("ES256", "three").sign(claims()) + '\0'));
  await("a fetch", [&] { return server.connections() > before; });
  pooler.reload();
  EXPECT_EQ(client.sql(kItems), "item 1");
  EXPECT_EQ(log_in(pooler, token("3")).sql(kItems), "item 3");
}

}  // namespace pgbraid::test::token_login
