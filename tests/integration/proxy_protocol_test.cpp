// Clients that come through a load balancer, which names them in a PROXY header.
#include "login_support.h"
#include "manual_pages.h"

namespace pgbraid::test::proxied {
namespace {

constexpr const char* kHeader = "PROXY TCP4 192.0.2.7 192.0.2.1 40000 6432\r\n";

// Only the real client's address lets alice in.
PoolerOptions believing(const std::string& networks) {
  return {.settings = {{"proxy_protocol_from", networks},
                       {"auth_type", "hba"},
                       {"auth_hba_file", "{dir}/hba"}},
          .files = {{"hba",
                     "host all alice 192.0.2.0/24 trust\nhost all alice 2001:db8::/32 trust\n"
                     "host all postgres,app 127.0.0.0/8 trust\n"}}};
}

Reply log_in_after(const Pooler& pooler, std::string_view header, const std::string& user) {
  Client client = Client::unstarted(pooler.port());
  client.send(header);
  return client.start({.user = user});
}

TEST(ProxyProtocol, BehindHaproxyRulesLogsAndTheConsoleSeeTheRealClient) {
  Authority authority;
  const std::string stem = authority.issue("pooler", "IP:127.0.0.1");
  PoolerOptions options = believing("127.0.0.0/8");
  options.settings.insert({{"client_tls_sslmode", "allow"},
                           {"client_tls_cert_file", stem + ".crt"},
                           {"client_tls_key_file", stem + ".key"}});
  Pooler pooler(options);

  // set-src stands in for a client on another machine.
  const std::pair<const char*, const char*> routes[] = {{"send-proxy", "192.0.2.7"},
                                                        {"send-proxy-v2", "192.0.2.8"},
                                                        {"send-proxy-v2", "2001:db8::9"}};
  const Port ports[std::size(routes)];
  std::string configuration =
      "global\n maxconn 50\n nbthread 1\ndefaults\n mode tcp\n timeout connect 15s\n"
      " timeout client 60s\n timeout server 60s\n";
  for (std::size_t i = 0; i < std::size(routes); ++i) {
    configuration += fmt::format(
        "listen route{}\n bind 127.0.0.1:{}\n tcp-request connection set-src ipv{}({})\n"
        " server pooler 127.0.0.1:{} {} check\n",
        i, ports[i].number(), contains(routes[i].second, ":") ? 6 : 4, routes[i].second,
        pooler.port(), routes[i].first);
  }
  write_file(pooler.directory() / "haproxy.cfg", configuration);
  const Process haproxy({{"/usr/sbin/haproxy", "-db", "-f", pooler.directory() / "haproxy.cfg"}},
                        pooler.directory() / "haproxy.log");

  for (std::size_t i = 0; i < std::size(routes); ++i) {
    const int port = ports[i].number();
    const std::string address = routes[i].second;
    await("HAProxy", [&] { return Socket::connect(port).open(); });
    EXPECT_EQ(Libpq(conninfo(port, "user=alice sslmode=require")).sql("SELECT 1"), "1");
    EXPECT_PRED2(contains, Libpq(conninfo(port, "user=app")).error(), "no authentication method");

    Client client(port, {.user = "alice"});
    EXPECT_FALSE(pooler.console("SHOW CLIENTS").where("addr", address).empty()) << address;
    pooler.await_log(contains(address, ":") ? "alice@[" + address + "]:"
                                            : "alice@" + address + ":");
    client.send(msg::query("SELECT pg_sleep(60)"));
    Postgres::shared().await_backends("wait_event = 'PgSleep'", 1);
    client.cancel();
    EXPECT_EQ(client.read_until().code(), "57014");
  }
  EXPECT_FALSE(contains(pooler.log(), "PROXY protocol header"));
}

TEST(ProxyProtocol, IsBelievedOnlyFromListedAddressesAndOnlyOnce) {
  const std::string example = manual_block("authentication", "proxy_protocol_from");
  Pooler pooler(believing(manual::required(example, "= (.*)").front()));
  EXPECT_PRED2(contains, log_in_after(pooler, kHeader, "alice").error(),
               "not in proxy_protocol_from");
  EXPECT_EQ(log_in_after(pooler, "", "app").error(), "");

  pooler.console("SET proxy_protocol_from = '127.0.0.1'");
  EXPECT_EQ(log_in_after(pooler, kHeader, "alice").error(), "");
  EXPECT_EQ(log_in_after(pooler, "", "app").error(), "");
  EXPECT_EQ(log_in_after(pooler, "PROXY UNKNOWN\r\n", "app").error(), "");
  EXPECT_PRED2(contains,
               log_in_after(pooler, "PROXY UNKNOWN\r\n" + std::string(kHeader), "alice").error(),
               "invalid length of startup packet");
  EXPECT_PRED2(contains, log_in_after(pooler, "PROXY TCP4 db1 db2 1 2\r\n", "app").error(),
               "invalid PROXY protocol header: an address");
}

}  // namespace
}  // namespace pgbraid::test::proxied
